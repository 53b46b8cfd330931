"""The profile's tables of columns, of the target, and of words."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from ..problem.columns import Kind
from ..problem.labels import Labels, Task
from .charts import BLUE, chart
from .colouring import target_header, target_within
from .formats import brief, clipped, counted, percent
from .page import Cell, Grid, Histogram, Panel, Section, Tagged, bars
from .sampling import rows_used
from .survey import Role, Survey, Variable

_MOST_COLUMNS = 150
_MOST_LISTED = 12
_MOST_TEXTS = 4
_BINS = 20
_MOST_CHARACTERS_READ = 500
# A script without spaces gives pairs of characters.
_WORD = re.compile(
    r"(?=([\u3040-\u30ff\u3400-\u9fff]{2}))|([^\W\d_\u3040-\u30ff\u3400-\u9fff]{3,})"
)


def columns_section(survey: Survey) -> Section:
    shown, lead = list(survey.variables), "Counted on every row."
    if len(shown) > _MOST_COLUMNS:
        shown.sort(key=lambda v: (v.role is Role.FEATURE, -survey.strengths.get(v.name, 1)))
        which = "most telling" if survey.strengths else "first"
        lead += f" Listed: the {_MOST_COLUMNS} {which} of {len(shown):,} columns."
        shown = shown[:_MOST_COLUMNS]
    common = ("Column", "Kind", ">Missing", ">Distinct", "Distribution")
    numbers = [(*_counts(v), *_statistics(v)) for v in shown if v.kind is Kind.NUMBER]
    others = [(*_counts(v), _typical(v)) for v in shown if v.kind is not Kind.NUMBER]
    statistics = (">Mean", ">Std", ">Min", ">25%", ">Median", ">75%", ">Max")
    panels = [
        Panel(title, caption, Grid(headers, rows), span=6)
        for title, caption, headers, rows in (
            ("Numbers", "Histograms leave out the outer 1%.", (*common, *statistics), numbers),
            ("Categories, dates and text", "", (*common, "Values"), others),
        )
        if rows
    ]
    return Section("Columns", lead, panels)


def _counts(variable: Variable) -> tuple[Cell, ...]:
    missing = variable.missing
    return (
        Tagged(clipped(variable.name, 60), "" if variable.role is Role.FEATURE else variable.role),
        "id" if variable.role is Role.ID else str(variable.kind),
        f"{missing.sum():,} ({percent(missing.mean())})" if missing.any() else "0",
        f"{variable.distinct:,}",
        "" if missing.all() or variable.role is Role.ID else _histogram(variable),
    )


def _histogram(variable: Variable) -> Histogram:
    values = variable.measures[~variable.missing]
    if variable.kind is Kind.CATEGORY:
        counts = -np.sort(-np.bincount(values))[:_BINS]
    elif variable.distinct <= _BINS:
        counts = np.unique(values, return_counts=True)[1]
    else:
        counts = _binned(values, _BINS)[0]
    return Histogram((counts / counts.max()).tolist())


def _binned(values: NDArray[Any], bins: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Without the outer 1%. Whole numbers get bins of a whole width, or some would stand out."""
    low, high = np.quantile(values, [0.005, 0.995], method="nearest")
    if high - low <= 1e-9 * abs(high):
        return np.array([len(values)]), np.array([low - 0.5, high + 0.5])
    edges = np.linspace(low, high, bins + 1)
    if (values == values.round()).all():
        width = np.ceil((high - low + 1) / bins)
        edges = np.arange(low - 0.5, high + width, width)
    return np.histogram(values, edges)


def _statistics(variable: Variable) -> list[str]:
    if not len(values := variable.values[~variable.missing]):
        return ["-"] * 7
    deviation = values.std(ddof=1) if len(values) > 1 else np.nan
    return [brief(v) for v in (values.mean(), deviation, *np.quantile(values, np.arange(5) / 4))]


def _typical(variable: Variable) -> str:
    if not len(values := variable.measures[~variable.missing]):
        return ""
    if variable.role is Role.ID:
        return "all different" if variable.distinct == len(values) else "some repeat"
    if variable.kind is Kind.BOOLEAN:
        return f"true in {percent(values.mean())}"
    if variable.kind is Kind.DATE:
        first, last = (
            np.datetime64(int(v), "s").astype("M8[D]") for v in (min(values), max(values))
        )
        return f"{first} to {last}"
    if variable.kind is Kind.TEXT:
        low, median, high = np.quantile(values, [0, 0.5, 1])
        return f"{low:,.0f} to {high:,.0f} characters, median {median:,.0f}"
    counts = np.bincount(values)
    return ", ".join(
        f"{clipped(variable.column.levels[at], 24)} ({percent(counts[at] / len(values))})"
        for at in np.argsort(-counts, kind="stable")[:3]
        if counts[at]
    )


def class_counts(labels: Labels) -> NDArray[Any]:
    if labels.task is Task.MULTILABEL:
        return np.asarray(labels.y.sum(axis=0))
    return np.bincount(labels.y, minlength=len(labels.classes))


def target_section(survey: Survey, labels: Labels) -> Section:
    panels = [_spread(labels) if labels.task is Task.REGRESSION else _balance(labels)]
    if strongest := list(survey.strengths.items())[:_MOST_LISTED]:
        shares = [share for _, share in strongest]
        lengths = bars(shares, [percent(round(share, 3)) for share in shares])
        rows = [(clipped(name), bar) for (name, _), bar in zip(strongest, lengths, strict=True)]
        caption = (
            "The share of the target's variance (of its ranks, for a quantity) that a column's "
            "categories or quantiles explain, less what chance gives, on "
            f"{rows_used(len(survey.sample), len(labels))}. Near 100%, suspect a leak."
        )
        panels.append(Panel("Most telling columns", caption, Grid(("Column", "Explains"), rows)))
    return Section("Target", "", panels)


def _spread(labels: Labels) -> Panel:
    def draw(axes: Axes) -> None:
        axes.stairs(*_binned(labels.y, 40), fill=True, color=BLUE, alpha=0.8)

    caption = (
        f"Median {brief(float(np.median(labels.y)))}, mean {brief(labels.y.mean())}. "
        "The outer 1% are not drawn."
    )
    return Panel("Distribution", caption, chart=chart(draw, "Target", "Rows", 3))


def _balance(labels: Labels) -> Panel:
    counts, caption = class_counts(labels), ""
    order = np.argsort(-counts, kind="stable")
    if len(order) > _MOST_LISTED + 2:
        half = _MOST_LISTED // 2
        caption = f"The {half} commonest and the {half} rarest of {len(order):,}."
        order = np.r_[order[:half], order[-half:]]
    if labels.task is Task.MULTILABEL:
        caption += f" A row has {labels.y.sum(axis=1).mean():.1f} labels on average."
    lengths = bars(counts[order].tolist(), [percent(counts[at] / len(labels)) for at in order])
    positive = 1 if labels.task is Task.BINARY else None
    rows = [
        (Tagged(clipped(labels.classes[at]), "positive" * (at == positive)), f"{counts[at]:,}", bar)
        for at, bar in zip(order.tolist(), lengths, strict=True)
    ]
    return Panel("Class balance", caption.strip(), Grid(("Class", ">Rows", "Share"), rows))


def text_section(survey: Survey, texts: Sequence[Variable]) -> Section:
    lead = f"On {rows_used(len(survey.sample), len(survey.labelled))}."
    if len(texts) > _MOST_TEXTS:
        lead += f" The first {_MOST_TEXTS} of {counted(len(texts), 'text column')}."
    panels = [
        panel
        for text in texts[:_MOST_TEXTS]
        if not text.missing[survey.sample].all()
        for panel in (_words(survey, text), _lengths(survey, text))
    ]
    return Section("Text", lead, panels)


def _words(survey: Survey, text: Variable) -> Panel:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    bags = [
        dict.fromkeys(map("".join, _WORD.findall(value[:_MOST_CHARACTERS_READ].lower())))
        for value in text.values[survey.sample]
    ]
    counts = Counter(word for bag in bags for word in bag if word not in ENGLISH_STOP_WORDS)
    common, labels = dict(counts.most_common(_MOST_LISTED)), survey.sample_labels
    lengths = bars(list(common.values()), [percent(n / len(bags)) for n in common.values()])
    rows: list[list[Cell]] = [[clipped(w), bar] for w, bar in zip(common, lengths, strict=True)]
    if labels:
        for word, row in zip(common, rows, strict=True):
            row.append(target_within(labels, np.flatnonzero([word in bag for bag in bags])))
    headers = ["Word", "Rows with it", *([target_header(labels)] if labels else [])]
    caption = (
        f"In the first {_MOST_CHARACTERS_READ} characters, without common English words. "
        "Chinese and Japanese count as pairs of characters."
    )
    return Panel(f"Commonest words in {clipped(text.name)}", caption, Grid(headers, rows))


def _lengths(survey: Survey, text: Variable) -> Panel:
    lengths = text.measures[survey.sample]

    def draw(axes: Axes) -> None:
        axes.stairs(*_binned(lengths[~np.isnan(lengths)], 40), fill=True, color=BLUE, alpha=0.8)

    drawn = chart(draw, "Characters", "Rows", 3, 3.6)
    return Panel(f"Length of {clipped(text.name)}", "The outer 1% are not drawn.", chart=drawn)
