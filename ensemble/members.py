"""Outside models' predictions in memory, as the candidates of a blend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from ..problem.errors import StackyardError, listed
from ..problem.labels import Scores, Task
from ..problem.metrics import Metric, Reads
from ..problem.schema import Schema
from ..problem.table import as_table
from .candidates import Candidate
from .outside import check_finite, score_names, scores_at
from .recipe import Recipe
from .score_columns import check_probabilities

# Leaves room for test scores beyond the out-of-fold range before they are clipped.
_HEADROOM = 0.1


def columns_by_model(data: Any, n_rows: int | None) -> dict[Any, Any]:
    """Each model's predictions by its name or position, without copying them."""
    if isinstance(data, pd.Series):
        data = data.to_frame()
    if isinstance(data, pd.DataFrame):
        if data.columns.has_duplicates:
            repeated = listed(data.columns[data.columns.duplicated()])
            raise StackyardError(f"More than one model is called {repeated}. Rename one.")
        names = data.columns.unique(level=0)
        columns = {name: data[name] for name in names}
    elif isinstance(data, Mapping):
        columns = dict(data)
    elif isinstance(data, list | tuple) and n_rows in (None, *map(_length, data[:1])):
        columns = dict(enumerate(data))
    elif (array := np.asarray(data)).ndim in (2, 3):
        models_first = array.ndim == 3 and n_rows in (None, array.shape[1])
        columns = dict(enumerate(array if models_first else array.swapaxes(0, 1)))
    else:
        raise StackyardError("Give the predictions as a column per model, or a dict by model.")
    if not columns:
        raise StackyardError("There are no predictions to combine.")
    for name, column in columns.items():
        n_rows = _length(column) if n_rows is None else n_rows
        if _length(column) != n_rows:
            raise StackyardError(
                f"Model '{name}' has {_length(column):,} rows, and {n_rows:,} are expected."
            )
    return columns


def _length(column: Any) -> int:
    return len(column) if hasattr(column, "__len__") else 1


def check_same_order(columns: Mapping[Any, Any], **others: Any) -> None:
    """Rows are matched by position, so one index in two orders leaves the pairing in doubt."""
    seen: dict[str, pd.Index] = {}
    models = {f"model '{name}'": column for name, column in columns.items()}
    for name, data in (others | models).items():
        if not isinstance(data, pd.Series | pd.DataFrame):
            continue
        own = data.index
        if any(own.equals(index) for index in seen.values()):
            continue
        for other, index in seen.items():
            if len(own) == len(index) and own.isin(index).all() and index.isin(own).all():
                raise StackyardError(
                    f"The index of {name} is that of {other} in another order. To match rows by "
                    "index, put one in the other's order, as in a.loc[b.index]. To match them by "
                    "position, pass .to_numpy()."
                )
        seen[name] = own


def _are_ranks(scores: Scores) -> bool:
    """Whole or tied ranks of these rows, or of a table that had some more."""
    if not scores.size or scores.max() <= 1 or scores.min() < 0 or (2 * scores % 1).any():
        return False
    length = max(len(scores), float(scores.max()))
    return bool(length <= 2 * len(scores) and abs(scores.mean() - length / 2) <= 1 + length / 20)


def _scores_of(column: Any, schema: Schema, source: str, like: Sequence[str] = ()) -> Scores:
    one_output = schema.task in (Task.BINARY, Task.REGRESSION)
    if one_output and np.ndim(column) == 1 and (array := np.asarray(column)).dtype.kind == "f":
        with np.errstate(over="ignore"):
            return array.astype(np.float32, copy=False)[:, None]
    table = as_table(column if isinstance(column, pd.DataFrame) else np.asarray(column), source)
    return scores_at(table, schema, np.arange(len(table)), like=like)


@dataclass(frozen=True, eq=False)
class Members:
    """By key: the user's name for a model, its name in messages, and its OOF predictions.

    `ranges` are of the models whose scores were no probabilities, and were moved onto [0, 1].
    `ranked` gave raw ranks. `columns` are the names under which a model gave its outputs.
    """

    schema: Schema
    names: dict[str, Any]
    sources: dict[str, str]
    oof: dict[str, Scores]
    columns: Mapping[str, Sequence[str]]
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    ranked: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, columns: dict[Any, Any], schema: Schema, metric: Metric, recipe: Recipe) -> Self:
        names = {str(name): name for name in columns}
        sources = {key: f"Model '{key}'" for key in names}
        oof = {key: _scores_of(columns[name], schema, sources[key]) for key, name in names.items()}
        outputs = {
            key: score_names(as_table(columns[name][:0], sources[key]), schema)
            for key, name in names.items()
            if isinstance(columns[name], pd.DataFrame)
        }
        return cls.checked(schema, names, sources, oof, outputs, metric, recipe)

    @classmethod
    def checked(
        cls,
        schema: Schema,
        names: dict[str, Any],
        sources: dict[str, str],
        oof: dict[str, Scores],
        columns: Mapping[str, Sequence[str]],
        metric: Metric,
        recipe: Recipe,
    ) -> Self:
        """Margins and ranks are accepted where only the order of the scores is used."""
        by_order = metric.reads is Reads.RANKING or recipe.scale or recipe.method == "rank"
        any_scale = by_order and schema.task in (Task.BINARY, Task.MULTILABEL)
        members = cls(schema, names, sources, {}, columns)
        for key, scores in oof.items():
            # One pass over a column that is strided through a wide matrix, not one per check.
            compact = np.ascontiguousarray(scores)
            low, high = float(compact.min()), float(compact.max())
            finite = np.isfinite(high - low)
            in_range = not schema.classes or 0 <= low <= high <= 1
            if any_scale and finite and not in_range and _are_ranks(compact):
                members.ranked.append(key)
            elif any_scale and finite and not in_range:
                room = _HEADROOM * (high - low) or 1.0
                members.ranges[key] = (low - room, high + room)
            ready = finite and in_range and schema.task is not Task.MULTICLASS
            members.oof[key] = scores if ready else members.prepared(key, compact, sources[key])
        return members

    @property
    def notes(self) -> tuple[str, ...]:
        if not (scaled := [*self.ranges, *self.ranked]):
            return ()
        return (f"Not probabilities, so scaled onto 0 to 1: {listed(scaled)}.",)

    def candidates(self, n_splits: int) -> list[Candidate]:
        """Each is a family of its own, so none is dropped for its score."""
        unranked = np.full(n_splits, np.nan)
        return [
            Candidate(key, key, unranked, 0.0, False, partial(self.oof.__getitem__, key))
            for key in self.oof
        ]

    def prepared(self, key: str, scores: Scores, source: str) -> Scores:
        """One model's scores, checked and on the scale that the blend was fitted on."""
        check_finite(source, scores)
        if key in self.ranked and _are_ranks(scores):
            return ((scores - 0.5) / max(len(scores), float(scores.max()))).clip(0, 1)
        if key in self.ranges:
            low, high = self.ranges[key]
            return ((scores - low) / (high - low)).clip(0, 1)
        check_probabilities(source, scores, self.schema.task)
        rounded_over = (
            self.schema.classes and scores.size and not 0 <= scores.min() <= scores.max() <= 1
        )
        return scores.clip(0, 1) if rounded_over else scores

    def read_test(self, data: Any, keys: Sequence[str]) -> list[Scores]:
        """Models are found by name, or else by position among all that were blended."""
        columns = columns_by_model(data, None)
        named = {str(name): column for name, column in columns.items()}
        unnamed = [
            list(given) == list(range(len(given))) for given in (columns, self.names.values())
        ]
        if any(unnamed) and len(columns) == len(self.names):
            named = dict(zip(self.names, columns.values(), strict=True))
        elif unnamed[0]:
            raise StackyardError(
                f"The test predictions are of {len(columns)} models, and {len(self.names)} were "
                "blended. Give a column for each, in the same order."
            )
        if missing := [key for key in keys if key not in named]:
            raise StackyardError(f"The test predictions lack the models {listed(missing)}.")
        return [
            self.prepared(
                key, _scores_of(named[key], self.schema, source, self.columns.get(key, ())), source
            )
            for key in keys
            for source in [f"The test column of model '{key}'"]
        ]
