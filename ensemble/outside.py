"""Align and check predictions that were made outside Stackyard."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..model.blend_combiners import Array
from ..problem.errors import StackyardError, listed
from ..problem.folds import Folds
from ..problem.labels import Labels, Rows, Scores, Task
from ..problem.metrics import Metric
from ..problem.reading import read_table
from ..problem.schema import Schema
from ..problem.spelling import name_of
from ..problem.table import ReadOptions, Table, as_table
from .score_columns import check_probabilities, read_scores

FOLD_COLUMN = "fold"
_ROWS_CHECKED = 50_000
# Classes count as swapped when they are ordered the wrong way by this many standard errors, and
# by this many standard deviations (an AUC below about 0.4).
_SWAP_ERRORS, _SWAP_DEVIATIONS = 5.0, 0.35
_FEWEST_TO_JUDGE = 10
_NEARLY_PERFECT = 1e-3
_FAR_AHEAD = 0.4
_SOME_SKILL = 0.8


def read_predictions(path: Path, options: ReadOptions | None = None) -> Table:
    """A table file, or a NumPy array of rows by outputs."""
    if path.suffix.lower() != ".npy":
        return read_table(path, options or ReadOptions())
    try:
        array = np.load(path, allow_pickle=False)
    except OSError as error:
        raise StackyardError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, EOFError) as error:
        raise StackyardError(f"{path} is not an array of numbers, as numpy.save writes.") from error
    return as_table(array, str(path))


@dataclass(frozen=True, eq=False)
class RowKeys:
    """The rows that predictions are wanted for, and how a file may refer to them.

    `ids` are as text. Without them, a file has a row for each of `n_rows`, or of `needed`, or of
    the table that `source_rows` index.
    """

    n_rows: int
    ids: Array | None = None
    id_column: str | None = None
    needed: Rows | None = None
    source_rows: Rows | None = None

    @property
    def wanted(self) -> Rows:
        return np.arange(self.n_rows) if self.needed is None else self.needed

    def locate(self, table: Table) -> Rows:
        """For each wanted row, its position in the table."""
        column = id_column_in(table, self.id_column)
        if column is not None and self.ids is not None:
            return self._join(table, column, self.ids)
        wanted = self.wanted
        if len(table) == self.n_rows:
            return wanted
        if len(table) == len(wanted):
            return np.arange(len(wanted))
        if self.source_rows is not None and len(table) == self.source_rows.max() + 1:
            return self.source_rows[wanted]
        join = f", or add the column '{self.id_column}'" if self.ids is not None else ""
        raise StackyardError(
            f"{table.source} has {len(table):,} rows, and {self.n_rows:,} are expected. "
            f"Give one for each, in the same order{join}."
        )

    def _join(self, table: Table, column: str, ids: Array) -> Rows:
        wanted = ids[self.wanted]
        given = pd.Index(table.frame[column].to_numpy(object, na_value=""), dtype=object)
        if len(given) == len(wanted) and given.is_unique and np.array_equal(given, wanted):
            return np.arange(len(wanted))
        given = pd.Index(table.cells(column).convert(name_of, object), dtype=object)
        if given.has_duplicates:
            _refuse(table, column, "repeats", given[given.duplicated()].unique(), "Keep one each")
        if (index := pd.Index(wanted, dtype=object)).has_duplicates:
            raise StackyardError(
                f"The column '{column}' repeats {listed(index[index.duplicated()][:3])} in the "
                f"data, so {table.source} cannot be joined on it. Use an id that is unique."
            )
        positions: Rows = given.get_indexer(index)
        if (positions < 0).any():
            _refuse(table, column, "lacks", wanted[positions < 0], "Give a row for each")
        if len(given) > len(wanted) and len(extra := given[~given.isin(ids)]):
            _refuse(table, column, "has unknown", extra, "Remove those rows")
        return positions


def _refuse(table: Table, column: str, fault: str, ids: Any, fix: str) -> None:
    raise StackyardError(
        f"{table.source} {fault} ids in column '{column}' ({len(ids):,}, such as "
        f"{listed(ids[:3])}). {fix}."
    )


def id_column_in(table: Table, name: str | None) -> str | None:
    """The table's spelling of the id column, which may differ in case."""
    if name is None or name in table.positions:
        return name
    return next((own for own in table.positions if own.casefold() == name.casefold()), None)


def align_predictions(
    data: Any,
    schema: Schema,
    ids: Array | None,
    n_rows: int,
    *,
    source: str = "the predictions",
    folds: Folds | None = None,
    source_rows: Rows | None = None,
) -> Scores:
    """A table or an array as scores in the order of `ids`.

    With `folds` these are OOF predictions: only the scored rows are needed, the others become
    NaN, and a `fold` column must agree with the folds. A `Table` brings its own `source`.
    """
    table = as_table(data, source)
    needed = None if folds is None else folds.scored
    keys = RowKeys(n_rows, ids, schema.id_column, needed, source_rows=source_rows)
    positions = keys.locate(table)
    found = scores_at(table, schema, positions)
    check_probabilities(table.source, found, schema.task)
    if folds is not None and FOLD_COLUMN in table.positions:
        _check_folds(table.source, fold_numbers(table, FOLD_COLUMN)[positions], folds)
    scores = np.full((n_rows, found.shape[1]), np.nan, dtype=np.float32)
    scores[keys.wanted] = found.clip(0, 1) if schema.classes else found
    return scores


def scores_at(
    table: Table, schema: Schema, positions: Rows, ignored: tuple[str, ...] = ()
) -> Scores:
    own = replace(schema, id_column=id_column_in(table, schema.id_column))
    with np.errstate(over="ignore"):
        scores: Scores = read_scores(table, own, ignored)[positions].astype(np.float32)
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


def _check_folds(source: str, given: Array, folds: Folds) -> None:
    for repeat in {split.repeat for split in folds.splits}:
        own = np.full(folds.scored[-1] + 1, -1)
        for number, split in enumerate(folds.splits):
            if split.repeat == repeat:
                own[split.valid] = number
        if same_partition(given, own[folds.scored]):
            return
    raise StackyardError(
        f"The '{FOLD_COLUMN}' column of {source} shows other folds than the experiment's. "
        "Train that model on the folds that `stackyard folds` writes."
    )


def check_oof(
    source: str,
    oof: Scores,
    labels: Labels,
    folds: Folds,
    metric: Metric,
    rival: float | None = None,
) -> tuple[str, ...]:
    """Refuse swapped classes, and warn of a score too good to be out-of-fold.

    `rival` is the best score of the models that are known to be out-of-fold.
    """
    checker = OofChecker(labels, folds.scored, metric)
    checker.refuse_swapped(source, oof)
    warning = checker.too_good(source, checker.score(oof), rival)
    return () if warning is None else (warning,)


class OofChecker:
    """Checks any number of files against the same labels, on a sample of a large table."""

    def __init__(self, labels: Labels, scored: Rows, metric: Metric) -> None:
        if len(scored) > _ROWS_CHECKED:
            scored = np.sort(np.random.default_rng(0).choice(scored, _ROWS_CHECKED, replace=False))
        self._rows, self._labels, self._metric = scored, labels.take(scored), metric
        truth = self._labels.perfect_scores
        constant = np.broadcast_to(truth.mean(axis=0), truth.shape)
        self._perfect = self._blind_error = np.nan
        # A user's metric need not be defined on either.
        with suppress(StackyardError), warnings.catch_warnings(action="ignore"):
            self._perfect = metric.score(self._labels, truth)
            self._blind_error = self._error(metric.score(self._labels, constant))

    def score(self, oof: Scores) -> float:
        return self._metric.score(self._labels, oof[self._rows])

    def _error(self, score: float) -> float:
        return abs(score - self._perfect)

    def too_good(self, source: str, score: float, rival: float | None) -> str | None:
        error = self._error(score)
        rivals_error = np.nan if rival is None else self._error(rival)
        if error <= _NEARLY_PERFECT * self._blind_error:
            reason = "is all but perfect"
        elif error < _FAR_AHEAD * rivals_error and rivals_error < _SOME_SKILL * self._blind_error:
            reason = f"is far ahead of the other models ({rival:.5g} at best)"
        else:
            return None
        return (
            f"{source} may be too good to be out-of-fold: its {self._metric.name} of {score:.5g} "
            f"{reason}. Check that no row was predicted by a model that trained on it."
        )

    def too_good_among(self, scores: dict[str, float]) -> tuple[str, ...]:
        """Sets each of the better half beside the models behind it, so two leaks hide neither."""
        ranked = sorted(scores, key=lambda source: self._error(scores[source]))
        rivals: dict[str, float] = {}
        for n_ahead in range(1, len(ranked) // 2 + 1):
            last, rival = ranked[n_ahead - 1], scores[ranked[n_ahead]]
            if self._error(scores[last]) < _FAR_AHEAD * self._error(rival):
                rivals = dict.fromkeys(ranked[:n_ahead], rival) | rivals
        found = (self.too_good(name, scores[name], rivals.get(name)) for name in ranked)
        return tuple(warning for warning in found if warning)

    def refuse_swapped(self, source: str, oof: Scores) -> None:
        labels = self._labels
        if labels.task is Task.REGRESSION:
            return
        truth, scores = labels.perfect_scores.astype(float), oof[self._rows].astype(float)
        if labels.task is Task.BINARY:
            truth, scores = np.hstack([1 - truth, truth]), np.hstack([1 - scores, scores])
        counts = truth.sum(axis=0)[:, None]
        means = truth.T @ scores / counts.clip(1)
        variances = (truth.T @ scores**2 / counts.clip(1) - means**2).clip(1e-12)
        # On the rows of class a: how far column a leads column b, and a bound on its variance.
        lead = means.diagonal()[:, None] - means
        variance = 2 * (variances.diagonal()[:, None] + variances)
        noise = variance / counts.clip(1)
        bar = np.maximum(
            _SWAP_ERRORS * np.sqrt(noise + noise.T),
            _SWAP_DEVIATIONS * np.sqrt((variance + variance.T) / 2),
        )
        swapped = (lead + lead.T < -bar) & (np.minimum(counts, counts.T) >= _FEWEST_TO_JUDGE)
        if not swapped.any():
            return
        first, second = (labels.classes[index] for index in np.argwhere(swapped)[0])
        fix = f"Name each column for its class, as in proba_{second}."
        if labels.task is Task.BINARY:
            fix = f"Give the probability of '{second}', or name the other class in --positive."
        raise StackyardError(
            f"{source} seems to have the classes '{first}' and '{second}' swapped: it is far "
            f"worse than chance at telling them apart. {fix}"
        )
