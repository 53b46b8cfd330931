"""Pair OOF files with their test files, and read both in the order of their rows' ids."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from ..model.blend_combiners import Array
from ..problem.encoding import Encoder
from ..problem.errors import StackyardError, listed
from ..problem.labels import Labels, Scores
from ..problem.roles import group_codes, group_names, weights_of
from ..problem.schema import Schema
from ..problem.spec import ProblemSpec
from ..problem.spelling import name_of
from ..problem.table import ReadOptions, Table, require_columns
from ..problem.timeline import Timeline
from .members import Members
from .outside import (
    FOLD_COLUMN,
    RowKeys,
    fold_numbers,
    id_column_in,
    read_predictions,
    same_partition,
    scores_at,
)
from .outside_blend import find_target
from .recipe import Recipe
from .score_columns import looks_like_id, prediction_columns

_SUFFIX = re.compile(
    r"(?i)(?:\.(?:csv|tsv|txt|parquet|pq|xlsx|jsonl|ndjson|npy|gz|bz2|xz|zst|zip))+$"
)
_TEST_WORDS = ("sub", "test", "submission", "pred", "preds")
_MOST_FOLDS = 100


@dataclass(frozen=True)
class Pair:
    name: str
    oof: Path
    test: Path | None


def _stem(path: Path) -> str:
    return _SUFFIX.sub("", path.name)


def pair_files(oof: Sequence[str | Path], tests: Sequence[Path], need_tests: bool) -> list[Pair]:
    if not oof:
        raise StackyardError("Name at least one OOF file.")
    if tests and len(tests) != len(oof):
        raise StackyardError(
            f"There are {len(oof)} OOF files and {len(tests)} test files. Give one for each."
        )
    given = [_split_pair(str(entry)) for entry in oof]
    paths = [path for path, _ in given]
    resolved, stems = [path.resolve() for path in paths], list(map(_stem, paths))
    pairs = []
    for at, (path, test) in enumerate(given):
        if not path.is_file():
            raise StackyardError(f"There is no file {path}.")
        if resolved.index(resolved[at]) < at:
            raise StackyardError(f"{path} is named twice. Name each OOF file once.")
        test = tests[at] if tests else test
        if test is None and need_tests:
            test = _find_test(path)
        pairs.append(Pair(stems[at] if stems.count(stems[at]) == 1 else str(path), path, test))
    return pairs


def _split_pair(entry: str) -> tuple[Path, Path | None]:
    """A name such as `oof_lr=0.1.csv` is one file."""
    for sign in re.finditer("=", entry):
        if Path(entry[: sign.start()]).is_file() and not Path(entry).is_file():
            return Path(entry[: sign.start()]), Path(entry[sign.end() :])
    return Path(entry), None


def _find_test(oof: Path) -> Path:
    stem = _stem(oof)
    before, found, after = stem.lower().rpartition("oof")
    beside = sorted(path for path in oof.parent.iterdir() if _SUFFIX.search(path.name))
    for word in _TEST_WORDS if found else ():
        matches = [path for path in beside if _stem(path).lower() == before + word + after]
        matches = [path for path in matches if path.suffix == oof.suffix] or matches
        if len(matches) > 1:
            raise StackyardError(f"{oof} could pair with {listed(matches)}. Write {oof}=FILE.")
        if matches:
            return matches[0]
    names = " or ".join(f"{before}{word}{after}" for word in _TEST_WORDS[:2])
    looked = f"there is no {names} beside it" if found else "its name does not hold 'oof'"
    raise StackyardError(
        f"Found no test predictions for {oof}: {looked}. Write the pair as {oof}=FILE."
    )


@dataclass(frozen=True, eq=False)
class Truth:
    """The labelled rows of the truth file. `roles` are its columns that predict nothing."""

    schema: Schema
    labels: Labels
    keys: RowKeys
    fold: Array | None
    roles: tuple[str, ...]
    notes: tuple[str, ...]

    @classmethod
    def read(cls, whole: Table, first_oof: Table, spec: ProblemSpec, recipe: Recipe) -> Self:
        require_columns(spec.named_columns, whole.positions, whole.source)
        roles = tuple(name for name in spec.named_columns if name not in spec.target)
        id_column = spec.id or _shared_id(whole, first_oof, spec)
        ignored = (*roles, id_column_in(first_oof, id_column))
        wide = len(prediction_columns(first_oof, spec.target, ignored)) > 2
        target = find_target(whole, spec, recipe, wide)
        labels, rows = target.labels(whole)
        table, notes = whole.take(rows), list(whole.notes)
        if unlabelled := len(whole) - len(rows):
            notes.append(f"Left out {unlabelled:,} row(s) of {whole.source} without a target.")
        if spec.weight:
            labels = replace(labels, weight=weights_of(table.cells(spec.weight)))
        if spec.group:
            names = group_names(table.cells(spec.group), "--group")
            labels = replace(labels, groups=group_codes(names))
        if spec.time_column:
            times = Timeline.read(table.cells(spec.time_column), None).times
            labels = replace(labels, time=np.unique(times, return_inverse=True)[1])
        fold = fold_numbers(table, spec.fold_column) if spec.fold_column else None
        schema = Schema(target, Encoder(()), id_column)
        keys = RowKeys(len(whole), schema.ids(whole), id_column, rows)
        matched = f"by '{id_column}'" if id_column else "by their order, since there is no id"
        notes.append(f"Task: {target.task}. Rows are matched {matched}.")
        return cls(schema, labels, keys, fold, roles, tuple(notes))


def _shared_id(truth: Table, oof: Table, spec: ProblemSpec) -> str | None:
    """The column that both files have beside the predictions, else one that is named as an id."""
    names = [name for name in truth.positions if name not in (*spec.named_columns, FOLD_COLUMN)]
    shared = [name for name in names if id_column_in(oof, name) and len(oof.positions) > 1]
    named = [name for name in names if looks_like_id(name) and not name.startswith("Unnamed: ")]
    ordered = [*(name for name in shared if name in named), *shared, *named]
    unique = (name for name in ordered if truth.frame[name].is_unique)
    return next(unique, ordered[0] if shared and ordered[0] in named else None)


def read_oof_files(
    pairs: Sequence[Pair], truth: Truth, options: ReadOptions
) -> tuple[dict[str, Scores], Array | None]:
    """Each file's scores on the labelled rows, and the folds if the files name them."""
    scores, keys = {}, truth.keys
    fold, fold_source = truth.fold, "--fold-column"
    for pair in pairs:
        table = read_predictions(pair.oof, options)
        if keys.ids is None:
            keys = _keys_from(table, keys)
        positions = keys.locate(table)
        scores[pair.name] = scores_at(table, truth.schema, positions, truth.roles)
        if FOLD_COLUMN in table.positions:
            own = fold_numbers(table, FOLD_COLUMN)[positions]
            if fold is None:
                fold, fold_source = own, table.source
            elif not same_partition(own, fold):
                raise StackyardError(
                    f"The '{FOLD_COLUMN}' column of {table.source} shows other folds than "
                    f"{fold_source}. Blend models that were trained on the same folds."
                )
    if fold is not None and not 2 <= (count := len(np.unique(fold))) <= _MOST_FOLDS:
        raise StackyardError(f"{fold_source} names {count} folds. It needs 2 to {_MOST_FOLDS}.")
    return scores, fold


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
    keys, leader, scores = None, None, {}
    for pair in pairs:
        assert pair.test is not None
        table = read_predictions(pair.test, options)
        keys = keys or RowKeys(len(table))
        if keys.ids is None:
            keys, leader = _keys_from(table, keys, *preferred), table
        schema = replace(members.schema, id_column=keys.id_column)
        found = scores_at(table, schema, keys.locate(table))
        scores[pair.name] = members.prepared(pair.name, found, table.source)
    assert leader is not None
    return TestPredictions(schema, leader, scores)
