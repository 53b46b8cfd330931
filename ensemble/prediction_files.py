"""Read the truth, OOF and test files of a blend, with their rows matched by id."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..model.blend_combiners import Array
from ..problem.encoding import Encoder
from ..problem.errors import StackyardError, listed
from ..problem.labels import Labels, Scores
from ..problem.roles import with_roles
from ..problem.schema import Schema
from ..problem.spec import ProblemSpec
from ..problem.spelling import name_of
from ..problem.table import ReadOptions, Table, require_columns
from .members import Members
from .outside import (
    FOLD_COLUMN,
    fold_columns,
    fold_numbers,
    read_predictions,
    same_partition,
    score_names,
    scores_at,
)
from .outside_blend import find_target
from .pairing import Pair
from .recipe import Recipe
from .resemblance import check_tests
from .row_keys import ROW_COLUMN, RowKeys, id_column_in
from .score_columns import looks_like_id, prediction_columns, read_scores
from .splitting import check_groups_whole

_MOST_FOLDS = 100


@dataclass(frozen=True, eq=False)
class Truth:
    """The rows of the truth file that can be scored. `columns` are all but its targets."""

    schema: Schema
    labels: Labels
    keys: RowKeys
    fold: Array | None
    columns: tuple[str, ...]
    notes: tuple[str, ...]

    @classmethod
    def read(cls, whole: Table, first_oof: Table, spec: ProblemSpec, recipe: Recipe) -> Self:
        require_columns(spec.named_columns, whole.positions, whole.source)
        columns = tuple(name for name in whole.positions if name not in spec.target)
        id_column = spec.id or _shared_id(whole, first_oof, spec)
        ignored = (*_copied(first_oof, columns, spec.target), id_column_in(first_oof, id_column))
        wide = len(prediction_columns(first_oof, spec.target, ignored)) > 2
        schema = Schema(find_target(whole, spec, recipe, wide), Encoder(()), id_column)
        labels, rows = schema.target.labels(whole)
        table, ids, notes = whole.take(rows), schema.ids(whole), list(whole.notes)
        if unlabelled := len(whole) - len(rows):
            notes.append(f"Left out {unlabelled:,} row(s) of {whole.source} without a target.")
        labels = with_roles(labels, table, spec.weight, spec.group, spec.time_column)
        fold = fold_numbers(table, spec.fold_column) if spec.fold_column else None
        validated = np.ones(len(rows), dtype=bool) if fold is None else fold >= 0
        keys = RowKeys(len(whole), ids, id_column)
        for column in fold_columns(first_oof)[:1]:
            unvalidated = keys.marked(first_oof, fold_numbers(first_oof, column) < 0)
            validated &= True if unvalidated is None else ~unvalidated[rows]
        if labels.time is not None:
            predicted = _has_prediction(first_oof, schema, keys, columns)[rows]
            validated &= labels.time >= labels.time[predicted].min(initial=labels.time.max())
        if not validated.any():
            raise StackyardError(f"No row of {first_oof.source} has both a fold and a target.")
        if not validated.all():
            notes.append(f"Left out {(~validated).sum():,} row(s) that no fold validated.")
            kept = np.flatnonzero(validated)
            labels, rows, fold = labels.take(kept), rows[kept], None if fold is None else fold[kept]
        return cls(schema, labels, replace(keys, needed=rows), fold, columns, tuple(notes))


def _copied(oof: Table, columns: tuple[str, ...], targets: tuple[str, ...]) -> tuple[str, ...]:
    """The truth file's columns predict nothing, unless it is itself the OOF file."""
    left = set(prediction_columns(oof, targets, columns))
    has_own = left - set(targets) or not set(columns) <= set(oof.positions)
    return columns if left and has_own else ()


def _has_prediction(oof: Table, schema: Schema, keys: RowKeys, columns: tuple[str, ...]) -> Array:
    """Folds by time leave the earliest rows out of an OOF file, or empty in it."""
    column = id_column_in(oof, schema.id_column)
    ignored = _copied(oof, columns, schema.targets)
    filled = np.isfinite(read_scores(oof, replace(schema, id_column=column), ignored)).all(axis=1)
    marked = keys.marked(oof, np.asarray(filled))
    return np.ones(keys.n_rows, dtype=bool) if marked is None else marked


def _shared_id(truth: Table, oof: Table, spec: ProblemSpec) -> str | None:
    """The column that both files have beside the predictions, else one that is named as an id."""
    names = [name for name in truth.positions if name not in (*spec.named_columns, FOLD_COLUMN)]
    if ROW_COLUMN in names and not truth.frame[ROW_COLUMN].is_unique:
        names.remove(ROW_COLUMN)
    shared = [name for name in names if id_column_in(oof, name) and len(oof.positions) > 1]
    named = [name for name in names if looks_like_id(name) and not name.startswith("Unnamed: ")]
    ordered = [*(name for name in shared if name in named), *shared, *named]
    unique = (name for name in ordered if truth.frame[name].is_unique)
    return next(unique, ordered[0] if shared and ordered[0] in named else None)


@dataclass(frozen=True, eq=False)
class OofPredictions:
    """By file: scores on the labelled rows, and their columns. `fold` if the files name it."""

    scores: dict[str, Scores]
    columns: dict[str, list[str]]
    fold: Array | None
    note: str


def read_oof_files(pairs: Sequence[Pair], truth: Truth, options: ReadOptions) -> OofPredictions:
    scores, columns, matched, keys = {}, {}, {}, truth.keys
    fold, fold_source = truth.fold, "--fold-column"
    for pair in pairs:
        table = read_predictions(pair.oof, options)
        matched[table.source] = keys.column_in(table)
        if keys.ids is None and matched[table.source] is None:
            keys = _keys_from(table, keys)
        positions = keys.locate(table)
        for column in fold_columns(table)[:1]:
            own = fold_numbers(table, column)[positions]
            if fold is None and own.min() >= 0:
                fold, fold_source = own, table.source
            elif fold is None:
                raise StackyardError(
                    f"{table.source} has rows without a fold. To leave them out, name it first "
                    "and give it the id column or a row for each of the truth file."
                )
            elif not same_partition(own, fold):
                raise StackyardError(
                    f"The '{column}' column of {table.source} shows other folds than "
                    f"{fold_source}. Blend models that were trained on the same folds."
                )
        ignored = _copied(table, truth.columns, truth.schema.targets)
        scores[pair.name] = scores_at(table, truth.schema, positions, ignored)
        columns[pair.name] = score_names(table, truth.schema, ignored)
    if fold is not None:
        if not 2 <= (count := len(np.unique(fold))) <= _MOST_FOLDS:
            raise StackyardError(f"{fold_source} names {count} folds. It needs 2 to {_MOST_FOLDS}.")
        check_groups_whole(fold, truth.labels, fold_source)
    note = f"Task: {truth.schema.task}. Rows are matched {_how_matched(matched)}."
    return OofPredictions(scores, columns, fold, note)


def _how_matched(columns: dict[str, str | None]) -> str:
    joined = " or ".join(f"'{name}'" for name in dict.fromkeys(columns.values()) if name)
    if not joined:
        return "by their order in every file"
    by_order = [source for source, column in columns.items() if column is None]
    return f"by {joined}" + (f", but by their order in {listed(by_order)}" if by_order else "")


def _keys_from(table: Table, keys: RowKeys, *preferred: str | None) -> RowKeys:
    """The first file that has ids sets the order in which later files are read."""
    known = (id_column_in(table, name) for name in preferred)
    named = (name for name in table.positions if looks_like_id(name) and name != "Unnamed: 0")
    column = next(filter(None, known), None) or next(named, None)
    if column is None or len(table) != keys.n_rows:
        return keys
    ids = table.cells(column).convert(name_of, object)
    return replace(keys, ids=ids, id_column=column)


@dataclass(frozen=True, eq=False)
class TestPredictions:
    """`scores` are in the order of `table`, whose id column `schema` names."""

    schema: Schema
    table: Table
    scores: dict[str, Scores]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def read_test_files(
    pairs: Sequence[Pair], members: Members, sample: Table | None, options: ReadOptions
) -> TestPredictions:
    """Every file is checked before the search, also those that the blend will not use."""
    preferred = [members.schema.id_column]
    if sample is not None and len(sample.positions) > 1:
        first = next(iter(sample.positions))
        is_value = (
            first in members.schema.targets or members.schema.target.lookup.position(first) >= 0
        )
        preferred += [] if is_value else [first]
    keys, leader, scores, matched = None, None, {}, {}
    for pair in pairs:
        assert pair.test is not None
        table = read_predictions(pair.test, options)
        keys = keys or RowKeys(len(table))
        if keys.ids is None:
            keys, leader = _keys_from(table, keys, *preferred), table
        schema = replace(members.schema, id_column=keys.id_column)
        found = scores_at(table, schema, keys.locate(table), like=members.columns[pair.name])
        matched[table.source] = keys.column_in(table)
        scores[pair.name] = members.prepared(pair.name, found, table.source)
    assert leader is not None
    both = {str(pair.test): (members.oof[pair.name], scores[pair.name]) for pair in pairs}
    notes = () if all(matched.values()) else (f"Test rows are matched {_how_matched(matched)}.",)
    return TestPredictions(schema, leader, scores, notes, check_tests(both, schema.task))
