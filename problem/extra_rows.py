"""`--extra-train`: rows that every fold trains on and none validates on."""

from dataclasses import replace

import numpy as np

from .errors import StackyardError
from .features import Features
from .hashing import row_hashes
from .labels import Labels, Rows
from .problem import EXTRA_ROW, Problem
from .roles import group_codes, group_names, weights_of
from .schema import Schema
from .spec import ProblemSpec
from .table import Table
from .timeline import Timeline


def labelled_rows(schema: Schema, table: Table) -> tuple[Table, Labels]:
    labels, rows = schema.labels(table)
    if not len(rows):
        raise StackyardError(f"No row of {table.source} has a target. Fill it in.")
    return (table if len(rows) == len(table) else table.take(rows)), labels


def stack_features(first: Features, second: Features) -> Features:
    sparse = None
    if first.sparse is not None:
        from scipy.sparse import vstack

        sparse = vstack([first.sparse, second.sparse], format="csr")
    return Features(
        np.concatenate([first.numbers, second.numbers]),
        np.concatenate([first.categories, second.categories]),
        first.levels,
        np.concatenate([first.texts, second.texts]),
        sparse,
    )


def add_extra_rows(
    problem: Problem, table: Table, given: Table, spec: ProblemSpec, timeline: Timeline | None
) -> Problem:
    """A fold does without the extra rows that share its validation groups or are not earlier."""
    extra, extra_labels = labelled_rows(problem.schema, given)
    start, count = len(table), len(extra)
    labels = _joined_labels(problem.labels, extra_labels, table, extra, spec)
    times = np.full(count, -np.inf)
    if timeline and spec.time_column in extra.positions:
        times = Timeline.read(extra.cells(spec.time_column), None).times
    if timeline:
        ranks = np.unique(np.concatenate([timeline.times, times]), return_inverse=True)[1]
        labels = replace(labels, time=ranks.astype(np.int64))

    def usable(unseen: Rows) -> Rows:
        allowed = np.ones(count, dtype=bool)
        if labels.groups is not None:
            allowed &= ~np.isin(labels.groups[start:], labels.groups[unseen])
        if timeline:
            allowed &= times < timeline.times[unseen].min() - timeline.gap
        return start + np.flatnonzero(allowed)

    folds = problem.folds
    additions = [usable(np.concatenate([split.valid, folds.holdout])) for split in folds.splits]
    splits = (
        replace(split, train=np.concatenate([split.train, rows]))
        for split, rows in zip(folds.splits, additions, strict=True)
    )
    notes = [*given.notes, f"{count:,} rows of {extra.source} only train."]
    if len(given) > count:
        notes.append(f"Dropped {len(given) - count:,} row(s) of {extra.source} without a target.")
    if withheld := count - min(map(len, additions)):
        notes.append(
            f"A fold does without up to {withheld:,} of them, to keep groups and time apart."
        )
    features = problem.schema.features(extra)
    ids = np.array([f"extra:{row}" for row in range(count)], dtype=object)
    return replace(
        problem,
        features=stack_features(problem.features, features),
        labels=labels,
        folds=replace(folds, splits=tuple(splits)),
        ids=None if problem.ids is None else np.concatenate([problem.ids, ids]),
        source_rows=np.concatenate([problem.source_rows, np.full(count, EXTRA_ROW)]),
        row_hashes=np.concatenate(
            [problem.row_hashes, row_hashes(problem.schema, extra, features)]
        ),
        notes=(*problem.notes, *notes),
    )


def _joined_labels(
    first: Labels, second: Labels, table: Table, extra: Table, spec: ProblemSpec
) -> Labels:
    """An extra row with no weight has the mean weight, and with no group is a group of its own."""
    weight = groups = None
    if first.weight is not None:
        given = spec.weight in extra.positions
        more = (
            weights_of(extra.cells(str(spec.weight)))
            if given
            else np.full(len(extra), first.weight.mean())
        )
        weight = np.concatenate([first.weight, more])
    if spec.group is not None:
        given = spec.group in extra.positions
        names = group_names(extra.cells(spec.group), "--group") if given else np.arange(len(extra))
        groups = group_codes(
            np.concatenate([group_names(table.cells(spec.group), "--group"), names])
        )
    return replace(first, y=np.concatenate([first.y, second.y]), weight=weight, groups=groups)
