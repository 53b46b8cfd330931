"""Showing the target, whatever the task: as the colour of dots, or summed up over some rows."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from numpy.typing import NDArray

from ..problem.labels import Labels, Rows, Task
from .charts import BLUE, COLOURS, GREY
from .formats import brief, clipped, percent
from .page import Bar, Cell, Key
from .sampling import sample_rows

_MOST_DOTS = 2_000
_RAMP = ("#3b2a7a", "#2f6f9f", "#1fa187", "#8cc63f", "#f0b400")


@dataclass(frozen=True, eq=False)
class Dots:
    """Which rows to draw, in drawing order, and the colour of each."""

    rows: Rows
    colours: NDArray[np.float64]
    legend: list[Key]

    def draw(self, axes: Axes, x: NDArray[np.float64], y: NDArray[np.float64]) -> None:
        """`x` and `y` have a value for each of `rows`."""
        size, alpha = (7, 0.6) if len(x) > 300 else (16, 0.8)
        axes.scatter(x, y, size, self.colours, alpha=alpha, lw=0, rasterized=True)


def dots_by_target(labels: Labels | None, count: int) -> Dots:
    # Shuffled, or in a sorted file the last class would cover the others.
    rows = np.random.default_rng(0).permutation(sample_rows(count, _MOST_DOTS))
    if labels is None:
        return Dots(rows, to_rgba_array([BLUE]), [])
    groups, legend = _groups(labels)
    colours = to_rgba_array([key.colour for key in legend])[groups[rows]]
    return Dots(rows, colours, [Key("Target:", ""), *(legend[at] for at in np.unique(groups))])


def _groups(labels: Labels) -> tuple[Rows, list[Key]]:
    if labels.task is Task.REGRESSION:
        edges = np.quantile(labels.y, np.linspace(0, 1, len(_RAMP) + 1))
        spans = (f"{brief(low)} to {brief(high)}" for low, high in pairwise(edges))
        return np.searchsorted(edges[1:-1], labels.y), list(map(Key, spans, _RAMP))
    if labels.task is Task.MULTILABEL:
        at = int(labels.y.sum(axis=0).argmax())
        name = clipped(labels.classes[at])
        return labels.y[:, at], [Key(f"not {name}", COLOURS[0]), Key(name, COLOURS[1])]
    counts = np.bincount(labels.y, minlength=len(labels.classes))
    common = np.sort(np.argsort(-counts, kind="stable")[: len(COLOURS)])
    groups = np.full(len(counts), len(common))
    groups[common] = np.arange(len(common))
    legend = list(map(Key, (clipped(labels.classes[at]) for at in common), COLOURS))
    return groups[labels.y], [*legend, Key("other classes", GREY)]


def target_header(labels: Labels) -> str:
    if labels.task is Task.BINARY:
        return f"Rate of {clipped(labels.classes[1], 20)} (overall {percent(labels.y.mean())})"
    if labels.task is Task.REGRESSION:
        return f">Mean target (overall {brief(labels.y.mean())})"
    return "Commonest class" if labels.task is Task.MULTICLASS else "Commonest label"


def target_within(labels: Labels, rows: Rows) -> Cell:
    y = labels.y[rows]
    if labels.task is Task.BINARY:
        return Bar(percent(y.mean()), y.mean())
    if labels.task is Task.REGRESSION:
        return brief(y.mean())
    counts = y.sum(axis=0) if y.ndim == 2 else np.bincount(y)
    return f"{clipped(labels.classes[counts.argmax()], 30)} ({percent(counts.max() / len(y))})"
