"""All that a model must know about its table: how to read rows and how to write predictions."""

import json
import re
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .columns import Column
from .encoding import Encoder
from .features import Features
from .labels import REJECTED, Label, Labels, Prediction, Rows, Task
from .spelling import name_of, text_of
from .table import Table, as_table, require_columns
from .targets import Target

_LONGEST_INTEGER = 18


@dataclass(frozen=True)
class Schema:
    """Methods that take a table also take whatever `as_table` does."""

    target: Target
    encoder: Encoder
    id_column: str | None = None

    @property
    def task(self) -> Task:
        return self.target.task

    @property
    def targets(self) -> tuple[str, ...]:
        return self.target.names

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.target.classes

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.encoder.columns

    @cached_property
    def input_columns(self) -> tuple[str, ...]:
        """The id column, if there is one, and the features."""
        ids = [self.id_column] if self.id_column else []
        return tuple(dict.fromkeys([*ids, *(column.name for column in self.columns)]))

    @cached_property
    def probability_columns(self) -> tuple[str, ...]:
        """`proba_<class>` for each class, with underscores added if that name is taken."""
        taken = {self.id_column, *self.targets}
        names = []
        for label in self.classes:
            name = f"proba_{label}"
            while name in taken:
                name += "_"
            taken.add(name)
            names.append(name)
        return tuple(names)

    def class_in_name(self, name: str) -> int:
        """The class that a column such as "cat", "proba_cat" or "Species_cat" is for, or -1."""
        endings = filter(None, (name[start.end() :] for start in re.finditer(r"^|[\W_]", name)))
        return next((at for at in map(self.target.lookup.position, endings) if at >= 0), -1)

    def features(self, table: Any) -> Features:
        return self.encoder.features(table)

    def labels(self, table: Any) -> tuple[Labels, Rows]:
        """The labels of the rows that have one, and those rows."""
        table = as_table(table)
        require_columns(self.targets, table.positions, table.source)
        return self.target.labels(table)

    def ids(self, table: Any) -> NDArray[np.object_] | None:
        """Each row's id as text, if the table has the id column."""
        table = as_table(table)
        if self.id_column is None or self.id_column not in table.positions:
            return None
        return np.asarray(table.cells(self.id_column).convert(name_of, object))

    def prediction_frame(self, table: Any, prediction: Prediction) -> pd.DataFrame:
        """The id if the table has it, the target in the user's own labels, and probabilities."""
        table = as_table(table)
        frame: dict[str, Any] = {}
        if self.id_column is not None and self.id_column in table.positions:
            frame[self.id_column] = ids_as_given(table, self.id_column)
        decisions = prediction.decisions.reshape(len(prediction.scores), len(self.targets))
        for name, decided in zip(self.targets, decisions.T, strict=True):
            frame[name] = self._spelt(decided)
        scores = prediction.scores.astype(np.float64)
        if self.task is Task.BINARY:
            scores = np.hstack([1 - scores, scores])
        if self.task is not Task.REGRESSION:
            frame.update(zip(self.probability_columns, scores.T, strict=True))
        return pd.DataFrame(frame, copy=False)

    def _spelt(self, decisions: NDArray[Any]) -> Any:
        if self.task is Task.REGRESSION:
            return decisions.astype(np.float64)
        classes = (0, 1) if self.task is Task.MULTILABEL else self.classes
        decisions = decisions.astype(np.intp)
        if (decisions == REJECTED).any() or any(isinstance(label, str) for label in classes):
            return np.array([*classes, None], dtype=object)[decisions]
        return np.array(classes)[decisions]

    def example(self) -> pd.DataFrame:
        return self.encoder.example()

    def to_frame(self, features: Features) -> pd.DataFrame:
        return self.encoder.to_frame(features)

    def to_json(self) -> str:
        encoder = json.loads(self.encoder.to_json())
        return json.dumps(
            {"target": asdict(self.target), "encoder": encoder, "id_column": self.id_column}
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = json.loads(text)
        target = stored["target"]
        return cls(
            Target(
                Task(target["task"]),
                tuple(target["names"]),
                tuple(target["classes"]),
                target["decimal"],
            ),
            Encoder.from_json(json.dumps(stored["encoder"])),
            stored["id_column"],
        )


def ids_as_given(table: Table, name: str) -> Any:
    """Ids in their own type. Text from a file becomes integers if that changes none."""
    if table.delimiter is None:
        return table.frame[name].array.copy()
    ids = table.cells(name).convert(text_of, object)
    if all(i.isdecimal() and len(i) <= _LONGEST_INTEGER and str(int(i)) == i for i in ids):
        return ids.astype(np.int64)
    return ids
