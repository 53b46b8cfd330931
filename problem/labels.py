"""The truth that models are fitted to, and the one shape that predictions take."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Scores: TypeAlias = NDArray[np.float32]
"""Rows by outputs. Binary: one column, the positive class's probability. Multiclass: one column
per class. Multilabel: one column per label. Regression: one column, the value."""

Rows: TypeAlias = NDArray[np.intp]
Label: TypeAlias = str | int | float | bool

REJECTED = -1
"""The decision for a row that a majority vote leaves without a class."""


class Task(StrEnum):
    BINARY = "binary"
    MULTICLASS = "multiclass"
    REGRESSION = "regression"
    MULTILABEL = "multilabel"


@dataclass(frozen=True, eq=False)
class Labels:
    """Targets, with what else decides how rows are weighed and resampled.

    `y` holds indices into `classes` (binary: negative, then positive), float64 values for
    regression, or a 0/1 column for each of `classes` for multilabel.
    """

    task: Task
    y: NDArray[Any]
    classes: tuple[Label, ...] = ()
    weight: NDArray[np.float64] | None = None
    groups: NDArray[np.int64] | None = None
    time: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_outputs(self) -> int:
        return len(self.classes) if self.task in (Task.MULTICLASS, Task.MULTILABEL) else 1

    @cached_property
    def perfect_scores(self) -> Scores:
        """The truth in the shape of a prediction."""
        if self.task is Task.MULTICLASS:
            return np.asarray(self.y[:, None] == np.arange(self.n_outputs), dtype=np.float32)
        return self.y.reshape(len(self), self.n_outputs).astype(np.float32)

    def take(self, rows: Rows) -> Self:
        return replace(
            self,
            y=self.y[rows],
            weight=None if self.weight is None else self.weight[rows],
            groups=None if self.groups is None else self.groups[rows],
            time=None if self.time is None else self.time[rows],
        )


@dataclass(frozen=True, eq=False)
class Prediction:
    """Scores, and the decisions taken on them in the shape of `Labels.y`."""

    scores: Scores
    decisions: NDArray[Any]


def decide(task: Task, scores: Scores) -> NDArray[Any]:
    """The plain decision: the likeliest class, or the value itself."""
    if task is Task.REGRESSION:
        return scores[:, 0]
    if task is Task.MULTICLASS:
        return np.asarray(scores.argmax(axis=1))
    positive = (scores > 0.5).astype(np.int64)
    return positive if task is Task.MULTILABEL else positive[:, 0]
