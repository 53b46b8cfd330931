"""Splits inside one fold's training rows, which respect groups and time as the folds do."""

from collections.abc import Iterator

import numpy as np

from ..problem.folds import Split
from ..problem.labels import Labels, Rows

_PARTS = 5
_PERIODS = 8


def inner_splits(labels: Labels) -> Iterator[Split]:
    """Each row validates once, against rows of other groups and earlier times (perhaps none)."""
    parts = _parts(labels)
    if labels.time is None:
        for part in range(_PARTS):
            yield Split(np.flatnonzero(parts != part), np.flatnonzero(parts == part))
        return
    periods = _periods(labels, _PERIODS)
    for period in range(_PERIODS):
        earlier, now = periods < period, periods == period
        if labels.groups is None:
            yield Split(np.flatnonzero(earlier), np.flatnonzero(now))
            continue
        for part in range(_PARTS):
            inside = parts == part
            yield Split(np.flatnonzero(earlier & ~inside), np.flatnonzero(now & inside))


def inner_holdout(labels: Labels) -> Split:
    """About a fifth of the rows set aside: the latest, or whole groups. A side may be empty."""
    if labels.time is None:
        aside = _parts(labels) == 0
        return Split(np.flatnonzero(~aside), np.flatnonzero(aside))
    aside = _periods(labels, _PARTS) == _PARTS - 1
    rest = ~aside
    if labels.groups is not None:
        rest &= ~np.isin(labels.groups, labels.groups[aside])
    return Split(np.flatnonzero(rest), np.flatnonzero(aside))


def _parts(labels: Labels) -> Rows:
    generator = np.random.default_rng(0)
    if labels.groups is not None:
        distinct, group = np.unique(labels.groups, return_inverse=True)
        return generator.permutation(len(distinct))[group] % _PARTS
    order = generator.permutation(len(labels))
    if labels.y.ndim == 1 and labels.classes:
        order = order[np.argsort(labels.y[order], kind="stable")]
    parts = np.empty(len(labels), dtype=np.intp)
    parts[order] = np.arange(len(labels)) % _PARTS
    return parts


def _periods(labels: Labels, count: int) -> Rows:
    assert labels.time is not None
    edges = np.sort(labels.time)[np.arange(1, count) * len(labels) // count]
    return np.searchsorted(edges, labels.time, side="right")
