"""Folds and the holdout. They depend on rows, labels and seed, never on features."""

import warnings
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import StackyardError
from .folds import Folds, Split
from .labels import Labels, Rows, Task
from .limits import MOST_SPLITS, check_memory
from .plugins import resolve_plugin
from .roles import group_codes
from .spec import ProblemSpec
from .timeline import Timeline

_FOLDS_BY_SIZE = ((2_000, 8, 2), (6_000, 8, 1))
"""Below so many rows: folds and repeats. A small table needs each row, and scores noisily."""
_USUAL_FOLDS = 5
# StratifiedGroupKFold places one group at a time, and so many groups balance by chance.
_MOST_STRATIFIED_GROUPS = 2_000


def make_folds(
    labels: Labels,
    spec: ProblemSpec,
    timeline: Timeline | None = None,
    assigned: NDArray[np.object_] | None = None,
) -> Folds:
    """`assigned` is the user's fold column."""
    rows, holdout = np.arange(len(labels)), np.empty(0, dtype=np.intp)
    if spec.holdout:
        held = (
            timeline.latest(rows, spec.holdout, labels.groups)
            if timeline
            else _hold_out(labels, spec)
        )
        rows, holdout = held.train, held.valid
    if assigned is not None:
        splits = _from_column(rows, assigned, str(spec.fold_column))
    elif spec.splitter is not None:
        splits = _from_splitter(rows, labels, spec.splitter)
    elif timeline:
        times = len(np.unique(timeline.times[rows]))
        splits = timeline.splits(
            rows, spec.folds or max(2, min(_USUAL_FOLDS, times - 1)), labels.groups
        )
    else:
        splits = _shuffled(rows, labels, spec)
    if assigned is not None or spec.splitter is not None:
        _check_own(splits, labels, timeline)
    forward = timeline is not None or all(s.train.max() < s.valid.min() for s in splits)
    return Folds(tuple(splits), holdout, forward)


def _strata(labels: Labels) -> NDArray[Any]:
    """What each fold should have its share of: classes, or each row's rarest label."""
    if labels.task is Task.MULTILABEL:
        rarest_first = labels.y[:, np.argsort(labels.y.sum(axis=0), kind="stable")]
        return np.where(rarest_first.any(axis=1), rarest_first.argmax(axis=1) + 1, 0)
    return np.zeros(len(labels), dtype=np.int64) if labels.task is Task.REGRESSION else labels.y


def _hold_out(labels: Labels, spec: ProblemSpec) -> Split:
    share = spec.holdout or 0
    random = np.random.RandomState(spec.seed)
    if labels.groups is not None:
        order = random.permutation(labels.groups.max() + 1)
        reached = np.cumsum(np.bincount(labels.groups)[order])
        held = np.isin(labels.groups, order[: np.abs(reached - share * len(labels)).argmin() + 1])
    else:
        # Evenly spaced rows of a list sorted by class. Unlike scikit-learn's stratified split,
        # this takes a class with one row, which stays in training.
        strata = _strata(labels)
        order = random.permutation(len(labels))
        order = order[np.argsort(group_codes(strata)[order], kind="stable")]
        held = np.zeros(len(labels), dtype=bool)
        held[order] = np.diff(np.round(np.arange(len(labels) + 1) * share)) > 0
        held &= np.isin(strata, strata[~held])
    if held.all() or not held.any():
        raise StackyardError(
            f"--holdout {share} leaves no rows on one side, of {len(labels)}. Pass another share."
        )
    return Split(np.flatnonzero(~held), np.flatnonzero(held))


def _shuffled(rows: Rows, labels: Labels, spec: ProblemSpec) -> list[Split]:
    labels = labels.take(rows)
    units = len(rows) if labels.groups is None else len(np.unique(labels.groups))
    count, repeats = next(
        ((k, r) for below, k, r in _FOLDS_BY_SIZE if len(rows) < below), (_USUAL_FOLDS, 1)
    )
    repeats = spec.repeats or (1 if spec.folds else repeats)
    strata = _strata(labels)
    largest = int(np.bincount(strata).max())
    count = spec.folds or max(2, min(count, units, largest))
    if count > units:
        unit = "rows" if labels.groups is None else "groups"
        raise StackyardError(
            f"{count} folds need at least {count} {unit}, and there are {units}. "
            f"Pass fewer --folds, or more {unit}."
        )
    check_memory(len(rows) * count * repeats * rows.itemsize, f"Making {count * repeats} splits")
    from sklearn import model_selection

    stratify = labels.task is not Task.REGRESSION and largest >= count
    plain = model_selection.KFold if labels.groups is None else model_selection.GroupKFold
    kinds = [plain]
    if stratify and labels.groups is None:
        kinds = [model_selection.StratifiedKFold]
    elif stratify and units <= _MOST_STRATIFIED_GROUPS:
        kinds = [model_selection.StratifiedGroupKFold, plain]  # The first can leave a fold empty.
    random = np.random.RandomState(spec.seed)
    splits = []
    for repeat in range(repeats):
        for kind in kinds:
            with warnings.catch_warnings(action="ignore"):  # Rare classes get our own warning.
                pairs = list(
                    kind(count, shuffle=True, random_state=random).split(
                        rows, strata, labels.groups
                    )
                )
            if all(len(valid) for _, valid in pairs):
                break
        splits += [Split(rows[train], rows[valid], repeat) for train, valid in pairs]
    return splits


def _from_column(rows: Rows, assigned: NDArray[np.object_], column: str) -> list[Split]:
    """As in scikit-learn's PredefinedSplit, rows of fold -1 only train."""
    assigned = assigned[rows]
    names = sorted(set(assigned.tolist()) - {"-1"}, key=lambda name: (len(name), name))
    if not 2 <= len(names) <= MOST_SPLITS:
        raise StackyardError(
            f"--fold-column '{column}' names {len(names):,} folds. It needs 2 to {MOST_SPLITS:,}."
        )
    return [Split(rows[assigned != name], rows[assigned == name]) for name in names]


def _from_splitter(rows: Rows, labels: Labels, splitter: Any) -> list[Split]:
    """A scikit-learn splitter, a function that makes one, or pairs of train and validation rows."""
    splitter = resolve_plugin(splitter)
    labels = labels.take(rows)
    try:
        splitter = splitter() if callable(splitter) else splitter
        if hasattr(splitter, "split"):
            splitter = splitter.split(rows[:, None], labels.y, labels.groups)
        with warnings.catch_warnings(action="ignore"):
            splits = [
                Split(np.unique(rows[a]), np.unique(rows[b]))
                for a, b in islice(splitter, MOST_SPLITS + 1)
            ]
    except (TypeError, ValueError, IndexError) as error:
        raise StackyardError(f"--splitter could not split {len(rows)} rows: {error}") from error
    if not 2 <= len(splits) <= MOST_SPLITS:
        raise StackyardError(f"--splitter must give 2 to {MOST_SPLITS:,} splits.")
    # A new repeat starts where a row is validated again.
    seen, repeat = np.zeros(rows[-1] + 1, dtype=bool), 0
    for position, split in enumerate(splits):
        if seen[split.valid].any():
            seen[:], repeat = False, repeat + 1
        seen[split.valid] = True
        splits[position] = replace(split, repeat=repeat)
    return splits


def _check_own(splits: list[Split], labels: Labels, timeline: Timeline | None) -> None:
    for number, split in enumerate(splits, start=1):
        train, valid, groups = split.train, split.valid, labels.groups
        if not (len(train) and len(valid)):
            fault = "has no rows on one side"
        elif np.isin(valid, train).any():
            fault = "validates on rows that it trains on"
        elif groups is not None and np.isin(groups[valid], groups[train]).any():
            fault = "has a --group on both sides"
        elif timeline and timeline.times[train].max() >= timeline.times[valid].min():
            fault = "trains on rows that are not earlier, by --time-column, than those it validates"
        else:
            continue
        raise StackyardError(
            f"Split {number} of your own folds {fault}. Change --fold-column or --splitter."
        )
