"""Align and check predictions that were made outside Stackyard."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..model.blend_combiners import Array
from ..problem.errors import StackyardError
from ..problem.folds import Folds
from ..problem.labels import Rows, Scores
from ..problem.reading import read_table
from ..problem.schema import Schema
from ..problem.spelling import name_of
from ..problem.table import ReadOptions, Table, as_table
from .row_keys import RowKeys, id_column_in
from .score_columns import check_probabilities, prediction_columns, read_scores

FOLD_COLUMN = "fold"
_FOLD_NAME = re.compile(r"(?i)k?_?fold")
_PREDICTED_NUMBERS = re.compile(r"-?\d*\.\d{4}[-+\d.eE ]*")


def read_predictions(path: Path, options: ReadOptions | None = None) -> Table:
    """A table file, or a NumPy array of rows by outputs."""
    if path.suffix.lower() != ".npy":
        table = read_table(path, options or ReadOptions())
        if table.delimiter is not None and any(map(_PREDICTED_NUMBERS.fullmatch, table.positions)):
            raise StackyardError(
                f"{path} starts with predictions, not with a header. Add a line of column names, "
                "or save the array with numpy.save."
            )
        return table
    try:
        array = np.load(path, allow_pickle=False)
    except OSError as error:
        raise StackyardError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, EOFError) as error:
        raise StackyardError(f"{path} is not an array of numbers, as numpy.save writes.") from error
    return as_table(array, str(path))


def align_predictions(
    data: Any,
    schema: Schema,
    ids: Array | None,
    n_rows: int,
    *,
    source: str = "the predictions",
    folds: Folds | None = None,
    source_rows: Rows | None = None,
    like: Sequence[str] = (),
) -> Scores:
    """A table or an array as scores in the order of `ids`.

    With `folds` these are OOF predictions: only the scored rows are needed, the others become
    NaN, and a `fold` column must agree with the folds. A `Table` brings its own `source`.
    Test predictions are `like` the `score_names` of their OOF table.
    """
    table = as_table(data, source)
    needed = None if folds is None else folds.scored
    keys = RowKeys(n_rows, ids, schema.id_column, needed, source_rows=source_rows)
    positions = keys.locate(table)
    found = scores_at(table, schema, positions, like=like)
    check_probabilities(table.source, found, schema.task)
    if folds is not None:
        for column in fold_columns(table):
            _check_folds(table.source, column, fold_numbers(table, column)[positions], folds)
    scores = np.full((n_rows, found.shape[1]), np.nan, dtype=np.float32)
    scores[keys.wanted] = found.clip(0, 1) if schema.classes else found
    return scores


def score_names(table: Table, schema: Schema, ignored: tuple[str, ...] = ()) -> list[str]:
    """The names of the columns that hold predictions, in the order in which they are read."""
    id_column = id_column_in(table, schema.id_column)
    return [] if table.unnamed else prediction_columns(table, schema.targets, (id_column, *ignored))


def scores_at(
    table: Table,
    schema: Schema,
    positions: Rows,
    ignored: tuple[str, ...] = (),
    like: Sequence[str] = (),
) -> Scores:
    own = replace(schema, id_column=id_column_in(table, schema.id_column))
    with np.errstate(over="ignore"):
        scores: Scores = read_scores(table, own, ignored, like)[positions].astype(np.float32)
    check_finite(table.source, scores, positions)
    return scores


def check_finite(source: str, scores: Scores, positions: Rows | None = None) -> None:
    if not np.isfinite(scores).all():
        rows = np.flatnonzero(~np.isfinite(scores).all(axis=1))
        first = rows[0] if positions is None else positions[rows].min()
        raise StackyardError(
            f"{source} has an empty, NaN or infinite prediction in {len(rows):,} of its rows, "
            f"first in row {first + 1}. Give a number for every row."
        )


def fold_columns(table: Table) -> list[str]:
    """Such as `fold` and `kfold`, with Stackyard's own name first."""
    return sorted(filter(_FOLD_NAME.fullmatch, table.positions), key=FOLD_COLUMN.__ne__)


def fold_numbers(table: Table, column: str) -> Array:
    """Folds numbered in the order of their names; -1 where the cell is empty or -1."""
    names = table.cells(column).convert(name_of, object)
    codes, distinct = pd.factorize(names)
    order = sorted(set(distinct) - {"", "-1"}, key=lambda name: (len(name), name))
    number = {name: at for at, name in enumerate(order)}
    return np.asarray(np.array([number.get(name, -1) for name in distinct])[codes])


def same_partition(a: Array, b: Array) -> bool:
    """Whether two numberings put the same rows together."""
    pairs = np.unique((a + 1) * (b.max() + 2) + b + 1)
    return len(pairs) == len(np.unique(a)) == len(np.unique(b))


def _check_folds(source: str, column: str, given: Array, folds: Folds) -> None:
    for repeat in {split.repeat for split in folds.splits}:
        own = np.full(folds.scored[-1] + 1, -1)
        for number, split in enumerate(folds.splits):
            if split.repeat == repeat:
                own[split.valid] = number
        if same_partition(given, own[folds.scored]):
            return
    raise StackyardError(
        f"The '{column}' column of {source} shows other folds than the experiment's. "
        "Train that model on the folds that `stackyard folds` writes."
    )
