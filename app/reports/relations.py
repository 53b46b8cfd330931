"""How numeric columns move together: correlations, and scatter plots of telling pairs."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ..problem.columns import Kind
from .charts import BLUE, INK, chart, figure_chart
from .colouring import Dots, dots_by_target
from .formats import clipped
from .page import Bar, Grid, Panel, Section
from .sampling import rows_used
from .survey import Survey, Variable

Floats = NDArray[np.float64]

_MOST_COLUMNS = 400
_MOST_IN_HEAT_MAP = 30
_MOST_PAIRS = 14
_FEWEST_SHARED_ROWS = 10
_FEW_VALUES = 12
_SKEWED = 1.0
_SAYS_THE_SAME, _ONE_LINE = 0.85, 0.98
_RATIO_OF_A_LOG_SCALE = 30
_COLOUR_MAP = LinearSegmentedColormap.from_list("correlation", ["#c2560c", "white", BLUE])


def numeric_columns(survey: Survey) -> tuple[list[Variable], Floats, str]:
    """Columns that vary, their sampled values, and a sentence on what was used."""
    numeric = [
        each
        for each in survey.features(Kind.NUMBER, Kind.BOOLEAN)
        if len(np.unique(each.values[survey.sample][~each.missing[survey.sample]])) > 1
    ]
    used = f"On {rows_used(len(survey.sample), len(survey.labelled))}"
    if len(numeric) > _MOST_COLUMNS:
        which = "most telling" if survey.strengths else "first"
        used += f", and the {_MOST_COLUMNS} {which} of {len(numeric):,} numeric columns"
        numeric = sorted(numeric, key=lambda v: -survey.strengths.get(v.name, 0))[:_MOST_COLUMNS]
    return numeric, np.array([each.values[survey.sample] for each in numeric]).T, f"{used}."


def is_skewed(values: Floats) -> NDArray[np.bool_]:
    """For each column, whether it is non-negative with a long right tail, as counts often are."""
    frame = pd.DataFrame(values)
    return np.asarray((frame.min() >= 0) & (frame.skew() > _SKEWED) & (frame.nunique() > 2))


def rank_correlations(values: Floats) -> Floats:
    """Each pair on the rows where both are present. Products of matrices keep wide tables fast."""
    ranks = pd.DataFrame(values).rank(pct=True).to_numpy() - 0.5
    present, ranks = (~np.isnan(ranks)).astype(np.float64), np.nan_to_num(ranks)
    shared = present.T @ present
    with np.errstate(invalid="ignore", divide="ignore"):
        means = ranks.T @ present / shared
        variances = (ranks**2).T @ present / shared - means**2
        found = (ranks.T @ ranks / shared - means * means.T) / np.sqrt(variances * variances.T)
    enough = shared >= min(_FEWEST_SHARED_ROWS, len(values))
    return np.where(
        enough & (np.minimum(variances, variances.T) > 1e-12), found.clip(-1, 1), np.nan
    )


def relations_section(
    survey: Survey, columns: Sequence[Variable], values: Floats, used: str
) -> Section:
    correlations, names = rank_correlations(values), [each.name for each in columns]
    first, second = np.triu_indices(len(columns), 1)
    sizes = np.abs(correlations[first, second])
    order = np.argsort(-sizes, kind="stable")[: np.isfinite(sizes).sum()]
    pairs = list(zip(first[order].tolist(), second[order].tolist(), strict=True))
    rows = [
        (clipped(names[a], 26), clipped(names[b], 26), Bar(f"{r:+.2f}", r))
        for a, b in pairs[:_MOST_PAIRS]
        for r in [correlations[a, b]]
    ]
    caption = "Spearman's rank correlation, on the rows where both are present."
    panels = [
        _heat_map(names, correlations, pairs),
        Panel("Strongest pairs", caption, Grid(("Column", "With", "Correlation"), rows)),
    ]
    dots = dots_by_target(survey.sample_labels, len(values))
    for (a, b), why in _telling_pairs(survey, columns, correlations, pairs).items():
        panels.append(_scatter([columns[a], columns[b]], values[dots.rows][:, [a, b]], dots, why))
    return Section("Correlations", used, panels)


def _heat_map(names: Sequence[str], correlations: Floats, pairs: list[tuple[int, int]]) -> Panel:
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import squareform

    ranked = dict.fromkeys([*(at for pair in pairs for at in pair), *range(len(names))])
    shown = np.array(list(ranked)[:_MOST_IN_HEAT_MAP])
    distances = 1 - np.abs(np.nan_to_num(correlations[np.ix_(shown, shown)]))
    shown = shown[leaves_list(linkage(squareform(distances, checks=False), "average"))]
    cells, labels = correlations[np.ix_(shown, shown)], [clipped(names[at], 20) for at in shown]

    def fill(figure: Figure) -> None:
        axes, size = figure.add_subplot(), 8.5 if len(shown) <= 20 else 7
        mesh = axes.pcolormesh(cells, cmap=_COLOUR_MAP, vmin=-1, vmax=1, ec="white", lw=0.4)
        places = np.arange(len(shown)) + 0.5
        axes.set_xticks(places, labels, rotation=50, ha="right", rotation_mode="anchor", size=size)
        axes.set_yticks(places, labels, size=size)
        axes.invert_yaxis()
        axes.grid(False)
        axes.spines[:].set_visible(False)
        figure.colorbar(mesh, shrink=0.6, ticks=[-1, 0, 1]).ax.spines[:].set_visible(False)
        if len(shown) <= _FEW_VALUES:
            for (row, column), r in np.ndenumerate(cells):
                if row != column and np.isfinite(r):
                    ink = "white" if abs(r) > 0.7 else INK
                    text = f"{r:.2f}".replace("0.", ".")
                    axes.text(
                        column + 0.5, row + 0.5, text, ha="center", va="center", size=7, c=ink
                    )

    caption = "Columns that move together are side by side."
    if len(shown) < len(names):
        caption += f" Shown: the {len(shown)} of {len(names)} that are in the strongest pairs."
    height = 4.7 if len(shown) > 5 else 3
    return Panel("Heat map", caption, chart=figure_chart(fill, 3, height))


def _telling_pairs(
    survey: Survey, columns: Sequence[Variable], correlations: Floats, pairs: list[tuple[int, int]]
) -> dict[tuple[int, int], str]:
    """Up to three pairs of the columns that say most about the target, and three correlated."""
    varied = [at for at, each in enumerate(columns) if each.distinct > 2]
    alike = np.abs(np.nan_to_num(correlations, nan=1))
    telling: list[int] = []
    if survey.strengths:
        for at in sorted(varied, key=lambda at: -survey.strengths[columns[at].name]):
            if len(telling) < 3 and (alike[at, telling] < _SAYS_THE_SAME).all():
                telling.append(at)
    chosen = dict.fromkeys(combinations(sorted(telling), 2), "Among the most telling columns.")
    most, unused = len(chosen) + 3, set(varied)
    for pair in sorted(pairs, key=lambda pair: alike[pair] > _ONE_LINE):
        if len(chosen) < most and pair not in chosen and unused >= {*pair}:
            chosen[pair] = f"Correlation {correlations[pair]:+.2f}."
            unused -= {*pair}
    # Three to a row, and none left alone on the last.
    return dict(list(chosen.items())[: 3 if len(chosen) == 4 else None])


def _scatter(pair: Sequence[Variable], values: Floats, dots: Dots, why: str) -> Panel:
    values, random = values.copy(), np.random.default_rng(0)
    few = np.array([each.distinct <= _FEW_VALUES for each in pair])
    frame = pd.DataFrame(values)
    wide = (frame.max() > _RATIO_OF_A_LOG_SCALE * (frame.min() + 1)).to_numpy()
    logged = is_skewed(values) & ~few & wide
    for at in np.flatnonzero(few).tolist():
        gap = np.nanmin(np.diff(np.unique(pair[at].values)))
        values[:, at] += gap * random.uniform(-0.25, 0.25, len(values))

    def draw(axes: Axes) -> None:
        for at in np.flatnonzero(logged):
            (axes.set_xscale, axes.set_yscale)[at]("symlog", linthresh=1, linscale=0.4)
        dots.draw(axes, values[:, 0], values[:, 1])

    x, y = (clipped(v.name, 28) + " (log)" * bool(log) for v, log in zip(pair, logged, strict=True))
    caption = f"{why} {len(values):,} rows{', jittered' if few.any() else ''}."
    title = f"{clipped(pair[1].name, 24)} against {clipped(pair[0].name, 24)}"
    return Panel(title, caption, chart=chart(draw, x, y, 2), legend=dots.legend, span=2)
