"""Splitting a fold's labels into tasks that any library can fit, and joining the predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..problem.labels import Labels, Rows, Scores, Task
from .matrices import Indices
from .packing import Packed


@dataclass(frozen=True, eq=False)
class Heads(Packed):
    """Models predict the outputs in `columns`. The others never varied, and keep their `constant`.

    So no learner meets an absent class, a constant target, or more labels than it can take.
    """

    constant: Scores
    columns: Indices
    two_of_many: bool = False
    logarithmic: bool = False

    @classmethod
    def split(cls, labels: Labels, joint: bool, logarithmic: bool) -> tuple[Self, list[Labels]]:
        """`joint` keeps several labels in one model; `logarithmic` fits log(1 + y)."""
        constant = labels.take(np.zeros(1, dtype=np.intp)).perfect_scores[0]
        varying = np.flatnonzero((labels.y != labels.y[0]).reshape(len(labels), -1).any(axis=0))
        if not len(varying):
            return cls(constant, varying), []
        if labels.task is Task.MULTICLASS:
            present, y = np.unique(labels.y, return_inverse=True)
            task = Task.BINARY if len(present) == 2 else Task.MULTICLASS
            head = replace(labels, task=task, y=y, classes=tuple(range(len(present))))
            return cls(constant, present, two_of_many=task is Task.BINARY), [head]
        if labels.task is not Task.MULTILABEL:
            head = replace(labels, y=np.log1p(labels.y)) if logarithmic else labels
            return cls(constant, varying, logarithmic=logarithmic), [head]
        y = labels.y[:, varying].astype(np.int64)
        if joint and len(varying) > 1:
            return cls(constant, varying), [replace(labels, y=y, classes=tuple(varying.tolist()))]
        heads = [replace(labels, task=Task.BINARY, y=label, classes=(0, 1)) for label in y.T.copy()]
        return cls(constant, varying), heads

    @classmethod
    def prior(cls, labels: Labels) -> Self:
        """For rows that all look the same, where no model can do better than the mean."""
        mean = np.average(labels.perfect_scores, axis=0, weights=labels.weight)
        return cls(mean.astype(np.float32), np.empty(0, dtype=np.intp))

    def watched(self, labels: Labels) -> tuple[Rows, Labels]:
        """The rows whose class a joint model knows, and their labels in its terms."""
        rows, y = np.arange(len(labels)), labels.y
        if labels.task is Task.MULTICLASS:
            rows, y = rows[np.isin(y, self.columns)], np.searchsorted(self.columns, y)
        elif labels.task is Task.MULTILABEL:
            y = y[:, self.columns[0] if len(self.columns) == 1 else self.columns].astype(np.int64)
        return rows, replace(labels, y=np.log1p(y) if self.logarithmic else y).take(rows)

    def join(self, parts: Sequence[Scores], rows: int) -> Scores:
        if self.two_of_many:
            parts = [1 - parts[0], parts[0]]
        if self.logarithmic:
            parts = [np.expm1(np.clip(parts[0], 0, 80))]
        if len(parts) == 1 and len(self.columns) == len(self.constant):
            return parts[0]
        scores = np.tile(self.constant, (rows, 1))
        if parts:
            scores[:, self.columns] = np.hstack(parts)
        return scores
