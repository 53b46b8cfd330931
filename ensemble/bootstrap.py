"""95% intervals from resampling rows, groups or blocks of time."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from ..model.blend_combiners import Array
from ..problem.labels import Labels, Prediction, Rows
from ..problem.metrics import Metric, Reads
from .splitting import time_blocks

Interval: TypeAlias = tuple[float, float]

_FEWEST_DRAWS, _MOST_DRAWS = 200, 1000
_CELLS_IN_ALL_DRAWS = 2_000_000
# A larger table draws this many rows, and narrows the spread by the square-root law.
_ROWS_PER_DRAW = 20_000
_RAREST_PER_DRAW = 200


def interval(metric: Metric, labels: Labels, prediction: Prediction, seed: int = 0) -> Interval:
    return spread(resample(metric, labels, [prediction], seed)[0])


def paired_gain(
    metric: Metric, labels: Labels, a: Prediction, b: Prediction, seed: int = 0
) -> tuple[float, Interval]:
    """How much better `a` is than `b`: positive is better, whichever way the metric runs."""
    first, second = resample(metric, labels, [a, b], seed)
    return gain_between(metric, first, second)


def gain_between(metric: Metric, a: Array, b: Array) -> tuple[float, Interval]:
    gains = metric.loss(1.0) * (b - a) + 0.0
    return float(gains[0]), spread(gains)


def spread(values: Array) -> Interval:
    """The middle 95% of one row of `resample`, which always holds the score itself."""
    draws = values[1:][np.isfinite(values[1:])]
    if not len(draws):
        return np.nan, np.nan
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(min(low, values[0])), float(max(high, values[0]))


def resample(metric: Metric, labels: Labels, predictions: Sequence[Prediction], seed: int) -> Array:
    """For each prediction, its score and then its scores on the same resampled tables."""
    scores = np.array([metric.score(labels, p.scores, p.decisions) for p in predictions])
    units = _units(labels)
    share = _share_drawn(labels, units)
    cells = share * len(labels) * labels.n_outputs
    n_draws = int(np.clip(_CELLS_IN_ALL_DRAWS // cells, _FEWEST_DRAWS, _MOST_DRAWS))
    read = [p.decisions if metric.reads is Reads.DECISIONS else p.scores for p in predictions]
    bare = Labels(labels.task, labels.y, labels.classes, labels.weight)
    table = [scores]
    for rows in _draws(len(labels), units, share, n_draws, seed):
        drawn = bare.take(rows)
        values = np.array([metric.function(drawn, part.take(rows, axis=0)) for part in read])
        table.append(scores + (values - scores) * np.sqrt(share))
    return np.array(table).T


def _units(labels: Labels) -> Array | None:
    """What each row is drawn together with. Of groups and time blocks, the coarser."""
    options = []
    if labels.groups is not None:
        options.append(np.unique(labels.groups, return_inverse=True)[1])
    if labels.time is not None:
        options.append(time_blocks(labels.time, max(10, round(len(labels) ** (1 / 3)))))
    return min((units for units in options if units.any()), key=np.max, default=None)


def _share_drawn(labels: Labels, units: Array | None) -> float:
    share = _ROWS_PER_DRAW / len(labels)
    if labels.classes and labels.n_outputs == 1:
        share = max(share, _RAREST_PER_DRAW / max(np.bincount(labels.y, minlength=2).min(), 1))
    if units is not None:
        n_units = units.max() + 1
        share = max(np.ceil(share * n_units), 10) / n_units
    return float(min(share, 1.0))


def _draws(n: int, units: Array | None, share: float, n_draws: int, seed: int) -> Iterator[Rows]:
    random = np.random.default_rng(seed)
    if units is None:
        for _ in range(n_draws):
            yield random.integers(n, size=round(n * share))
        return
    order, sizes = np.argsort(units, kind="stable"), np.bincount(units)
    starts = sizes.cumsum() - sizes
    for _ in range(n_draws):
        drawn = random.integers(len(sizes), size=round(len(sizes) * share))
        ends = sizes[drawn].cumsum()
        yield order[
            np.arange(ends[-1]) + (starts[drawn] + sizes[drawn] - ends).repeat(sizes[drawn])
        ]
