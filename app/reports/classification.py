"""How a classifier errs: ROC, precision and recall, calibration, and confusion."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from ..problem.labels import REJECTED, Labels, Prediction, Task
from ..problem.scoring import is_positive
from .charts import BLUE, COLOURS, GREY, chart
from .formats import clipped, counted, percent
from .page import Bar, Cell, Grid, Key, Panel, Shade

Array = NDArray[Any]

MOST_CURVES = 30
_POINTS_ON_A_CURVE = 120
_LARGEST_MATRIX = 10
_MOST_LISTED = 15
_BINS = 10


@dataclass(frozen=True, eq=False)
class Curve:
    """A point for each distinct score, from the highest down."""

    false_rate: Array
    recall: Array
    precision: Array

    @property
    def auc(self) -> float:
        return float(np.trapezoid(np.r_[0, self.recall], np.r_[0, self.false_rate]))

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.precision)


def curve_of(positive: Array, scores: Array, weight: Array) -> Curve | None:
    """None unless both positives and negatives have weight."""
    order = np.argsort(-scores)
    last_of_tie = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    hits, misses = (
        np.cumsum((weight * side)[order])[last_of_tie] for side in (positive, ~positive)
    )
    if not (hits[-1] and misses[-1]):
        return None
    return Curve(misses / misses[-1], hits / hits[-1], hits / (hits + misses).clip(1e-300))


def classification_panels(labels: Labels, prediction: Prediction) -> list[Panel]:
    weight = np.ones(len(labels)) if labels.weight is None else labels.weight / labels.weight.mean()
    panels = [*_curves(labels, prediction, weight), _calibration(labels, prediction, weight)]
    if labels.task is Task.MULTILABEL:
        chosen, true = prediction.decisions == 1, labels.y == 1
        totals = (weight @ (chosen & true), weight @ chosen, weight @ true)
        return [*panels, _by_class(labels, *totals, span=6)]
    size = len(labels.classes)
    decided = np.where(prediction.decisions == REJECTED, size, prediction.decisions)
    cells = np.bincount(labels.y * (size + 1) + decided, weight, size * (size + 1))
    counts = cells.reshape(size, size + 1)
    totals = (counts.diagonal(), counts.sum(axis=0)[:size], counts.sum(axis=1))
    confusion = _matrix if size <= _LARGEST_MATRIX else _commonest_mistakes
    return [*panels, confusion(labels, counts), _by_class(labels, *totals, span=3)]


def _curves(labels: Labels, prediction: Prediction, weight: Array) -> list[Panel]:
    binary, noun = labels.task is Task.BINARY, _noun(labels)
    outputs = [0]
    if not binary:
        sizes = labels.y.sum(axis=0) if labels.y.ndim == 2 else np.bincount(labels.y)
        outputs = sorted(np.argsort(-sizes, kind="stable")[:MOST_CURVES].tolist())
    curves = {
        clipped(labels.classes[1 if binary else at], 28): curve
        for at in outputs
        if (curve := curve_of(is_positive(labels, at), prediction.scores[:, at], weight))
    }
    if not curves:
        return []
    few = len(curves) <= len(COLOURS)
    colours = COLOURS if few else [BLUE + "55"]
    which = "" if binary else f" Each {noun} against the rest."
    if labels.n_outputs > len(outputs):
        which = f" The {len(outputs)} commonest of {counted(labels.n_outputs, noun)}, a line each."

    def panel(title: str, x: str, y: str, lines: list[Array], chance: Array, about: str) -> Panel:
        def draw(axes: Axes) -> None:
            axes.plot([0, 1], chance, color=GREY, lw=1, ls="--")
            axes.add_collection(LineCollection(lines, colors=colours, lw=1.6 if few else 0.9))
            axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))

        legend = list(map(Key, curves, COLOURS)) if few and not binary else []
        return Panel(title, about + which, chart=chart(draw, x, y, 2), legend=legend, span=2)

    mean = "" if binary else "Mean "
    auc = np.mean([curve.auc for curve in curves.values()])
    precision = np.mean([curve.average_precision for curve in curves.values()])
    base_rate = next(iter(curves.values())).precision[-1] if binary else np.nan
    dashed = f" Chance (dashed) is {percent(base_rate)}." if binary else ""
    return [
        panel(
            *("ROC", "False positive rate", "True positive rate"),
            [_thinned(np.r_[0, c.false_rate], np.r_[0, c.recall]) for c in curves.values()],
            np.array([0, 1]),
            f"{mean}AUC {auc:.4f}. Chance is dashed.",
        ),
        panel(
            *("Precision and recall", "Recall", "Precision"),
            [
                _thinned(np.r_[0, c.recall], np.r_[c.precision[0], c.precision])
                for c in curves.values()
            ],
            np.full(2, base_rate),
            f"{mean}average precision {precision:.4f}.".capitalize() + dashed,
        ),
    ]


def _thinned(x: Array, y: Array) -> Array:
    """Points at even distances along the line."""
    travelled = np.cumsum(np.abs(np.diff(x, prepend=x[0])) + np.abs(np.diff(y, prepend=y[0])))
    kept = np.searchsorted(travelled, np.linspace(0, travelled[-1], _POINTS_ON_A_CURVE))
    return np.column_stack([x, y]).take(np.unique(kept.clip(max=len(x) - 1)), axis=0)


def calibration_bins(stated: Array, happened: Array, weight: Array) -> tuple[Array, Array, Array]:
    """For each tenth of the scale in use: the mean stated, the rate, and effective rows."""
    bins = (stated * _BINS).astype(np.intp).clip(0, _BINS - 1)
    mass, squares, said, seen = (
        np.bincount(bins, weight * values) for values in (1, weight, stated, happened)
    )
    used = mass > 0
    return said[used] / mass[used], seen[used] / mass[used], mass[used] ** 2 / squares[used]


def _calibration(labels: Labels, prediction: Prediction, weight: Array) -> Panel:
    scores = prediction.scores
    if labels.task is Task.MULTICLASS:
        stated, happened = scores.max(axis=1), scores.argmax(axis=1) == labels.y
        x, y = "Probability of the likeliest class", "Share that were right"
    else:
        stated, happened = scores.ravel(), labels.y.ravel()
        weight = weight.repeat(labels.n_outputs)
        x, y = "Predicted probability", "Share that were positive"
    said, seen, n = calibration_bins(stated, happened, weight)
    # Wilson's interval, which stays honest in a bin of a few rows.
    centre = (seen * n + 1.92) / (n + 3.84)
    half = 1.96 * np.sqrt((seen * (1 - seen)).clip(0) * n + 0.96) / (n + 3.84)

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=GREY, lw=1, ls="--")
        axes.vlines(said, centre - half, centre + half, color=BLUE, lw=1, alpha=0.5)
        axes.plot(said, seen, "o-", color=BLUE, ms=4)
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))

    pooled = " All labels are pooled." if labels.task is Task.MULTILABEL else ""
    caption = f"On the dashed line, probabilities mean what they say. Bars: 95% intervals.{pooled}"
    return Panel("Calibration", caption, chart=chart(draw, x, y, 2), span=2)


def _matrix(labels: Labels, counts: Array) -> Panel:
    names = [clipped(label, 20) for label in labels.classes]
    numbered = len(names) > 3 and max(map(len, names)) > 3
    columns = [str(at + 1) for at in range(len(names))] if numbered else names
    columns = [*columns, "undecided"] if counts[:, -1].any() else columns
    rows: list[tuple[Cell, ...]] = [
        (
            f"{at + 1}. {name}" if numbered else name,
            *(Shade(f"{n:,.0f}", 0.9 * n / (row.sum() or 1)) for n in row[: len(columns)]),
        )
        for at, (name, row) in enumerate(zip(names, counts, strict=True))
    ]
    caption = "Rows are the truth and columns the model's decision. Shade is the share of the row."
    return Panel("Confusion", caption, Grid(("True class", *(f"^{c}" for c in columns)), rows))


def _commonest_mistakes(labels: Labels, counts: Array) -> Panel:
    names, wrong = [*map(clipped, labels.classes), "undecided"], counts.copy()
    np.fill_diagonal(wrong, 0)
    true, decided = np.nonzero(wrong)
    order = np.argsort(-wrong[true, decided], kind="stable")[:_MOST_LISTED]
    rows = [
        (names[row], names[column], f"{wrong[row, column]:,.0f}")
        for row, column in zip(true[order], decided[order], strict=True)
    ]
    caption = (
        f"The commonest mistakes among {len(labels.classes):,} classes. In all, "
        f"{percent(wrong.sum() / counts.sum())} of the decisions are wrong."
    )
    return Panel("Confusion", caption, Grid(("True class", "Taken for", ">Rows"), rows))


def _by_class(labels: Labels, hits: Array, chosen: Array, true: Array, span: int) -> Panel:
    noun, present = _noun(labels), np.flatnonzero(true)
    with np.errstate(invalid="ignore"):
        precision, recall, f1 = hits / chosen, hits / true, 2 * hits / (chosen + true)
    shown, caption = present, "At the model's own decisions."
    if len(present) > _MOST_LISTED:
        shown = present[np.argsort(f1[present], kind="stable")[:_MOST_LISTED]]
        caption += f" The {len(shown)} hardest of {counted(len(present), noun)}."
    rows = [
        (
            *(clipped(labels.classes[at], 32), f"{true[at]:,.0f}"),
            *(percent(precision[at]), percent(recall[at]), Bar(f"{f1[at]:.2f}", f1[at])),
        )
        for at in shown
    ]
    headers = (noun.capitalize(), ">Rows", ">Precision", ">Recall", "F1")
    return Panel(f"By {noun}", caption, Grid(headers, rows), span=span)


def _noun(labels: Labels) -> str:
    return "label" if labels.task is Task.MULTILABEL else "class"
