"""The shape of the numeric columns together: principal components, and k-means clusters."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ..problem.labels import Labels, Rows
from .charts import BLUE, GREY, ORANGE, chart, figure_chart
from .colouring import dots_by_target, target_header, target_within
from .formats import clipped, counted, percent
from .page import Cell, Grid, Key, Panel, Section
from .relations import Floats, is_skewed
from .sampling import sample_rows

_MOST_COMPONENTS = 20
_PLOTTED_COMPONENTS = 4
_MOST_CLUSTERS = 20
_MOST_CLUSTERED_ROWS = 4_000
_STRAIGHT = 0.2


@dataclass(frozen=True, eq=False)
class Components:
    """`loadings` is components by columns, and `scores` rows by the first components."""

    scaled: Floats
    logged: NDArray[np.bool_]
    explained: Floats
    loadings: Floats
    scores: Floats


@dataclass(frozen=True, eq=False)
class Clusters:
    """`inertia` has an entry for each of `counts`. `assigned` is for `rows`, at the elbow."""

    counts: Rows
    inertia: Floats
    elbow: int
    is_clear: bool
    rows: Rows
    assigned: Rows


def principal_components(values: Floats) -> Components:
    logged, values = is_skewed(values), values.copy()
    values[:, logged] = np.log1p(values[:, logged])
    values = np.where(np.isnan(values), np.nanmedian(values, axis=0), values)
    deviations = values.std(axis=0)
    scaled = (values - values.mean(axis=0)) / np.where(deviations > 0, deviations, 1)
    variances, vectors = np.linalg.eigh(scaled.T @ scaled)
    variances, loadings = variances[::-1].clip(0), vectors.T[::-1][:_MOST_COMPONENTS]
    # A component's sign is arbitrary, so its largest loading is made positive.
    loadings *= np.sign(np.take_along_axis(loadings, np.abs(loadings).argmax(1)[:, None], 1))
    return Components(scaled, logged, variances / variances.sum(), loadings, scaled @ loadings.T)


def find_clusters(scores: Floats) -> Clusters | None:
    """None with too few different rows to draw a curve."""
    from sklearn.cluster import KMeans

    rows = sample_rows(len(scores), _MOST_CLUSTERED_ROWS)
    points = scores[rows].astype(np.float32)
    counts = np.arange(2, min(_MOST_CLUSTERS, len(np.unique(points, axis=0)) - 1) + 1)
    if len(counts) < 3:
        return None
    with warnings.catch_warnings(action="ignore"):
        fits = [KMeans(k, n_init=2, max_iter=50, random_state=0).fit(points) for k in counts]
    inertia = np.array([fit.inertia_ for fit in fits]) / ((points - points.mean(0)) ** 2).sum()
    # The elbow is the point furthest below the line from the first point to the last.
    below = np.linspace(inertia[0], inertia[-1], len(counts)) - inertia
    at = int(below.argmax())
    drops = -np.diff(inertia)
    is_clear = 0 < at < len(drops) and drops[at] < _STRAIGHT * drops[at - 1]
    return Clusters(counts, inertia, int(counts[at]), bool(is_clear), rows, fits[at].labels_)


def structure_sections(
    names: Sequence[str], values: Floats, labels: Labels | None, used: str
) -> list[Section]:
    found = principal_components(values)
    needed = int(np.searchsorted(np.cumsum(found.explained), 0.9)) + 1
    lead = (
        f"{needed} of {len(names)} components hold 90% of the variance. {used} "
        f"{counted(int(found.logged.sum()), 'skewed, non-negative column')} took log1p, gaps took "
        "the median, and all were scaled."
    )
    panels = [_explained(found), _loadings(names, found), _pair_plot(found, labels)]
    sections = [Section("Principal components", lead, panels)]
    if clusters := find_clusters(found.scores):
        lead = (
            f"k-means on the first {found.scores.shape[1]} components of {len(clusters.rows):,} "
            f"rows. The curve bends most at {clusters.elbow} clusters"
        )
        lead += "." if clusters.is_clear else ", but gently: other numbers would do about as well."
        panels = [_elbow(clusters), _by_cluster(names, found, clusters, labels)]
        sections.append(Section("Clusters", lead, panels))
    return sections


def _explained(found: Components) -> Panel:
    shares = found.explained[:_MOST_COMPONENTS]

    def draw(axes: Axes) -> None:
        places = np.arange(1, len(shares) + 1)
        axes.bar(places, 100 * shares, color=BLUE)
        axes.plot(places, 100 * np.cumsum(shares), "o-", color=ORANGE, ms=3)
        axes.set(ylim=(0, 103), xticks=places)
        axes.grid(False, axis="x")

    legend = [Key("each", BLUE), Key("cumulative", ORANGE)]
    drawn = chart(draw, "Component", "Share of variance (%)", 3, 2.5)
    return Panel("Explained variance", "", chart=drawn, legend=legend)


def _largest(names: Sequence[str], values: Floats, count: int, digits: int) -> str:
    order = np.argsort(-np.abs(values), kind="stable")[:count]
    return ", ".join(f"{clipped(names[at], 24)} {values[at]:+.{digits}f}" for at in order)


def _loadings(names: Sequence[str], found: Components) -> Panel:
    rows = [
        (f"PC{at + 1}", percent(round(found.explained[at], 3)), _largest(names, loadings, 3, 2))
        for at, loadings in enumerate(found.loadings[:6])
    ]
    return Panel("What they are made of", "", Grid(("", ">Variance", "Largest loadings"), rows))


def _pair_plot(found: Components, labels: Labels | None) -> Panel:
    dots = dots_by_target(labels, len(found.scores))
    scores = found.scores[dots.rows, :_PLOTTED_COMPONENTS]
    count = scores.shape[1]
    # A few far rows would shrink all the others to a spot.
    low, high = np.quantile(scores, [0.002, 0.998], axis=0, method="nearest")
    limits = np.column_stack([low, high]) + (0.06 * (high - low) + 1e-6)[:, None] * [-1, 1]

    def fill(figure: Figure) -> None:
        pairs = [(x, y) for y in range(count) for x in range(y)]
        grid = figure.subplots(-(-len(pairs) // 3), min(len(pairs), 3), squeeze=False)
        for axes, (x, y) in zip(grid.flat, pairs, strict=True):
            dots.draw(axes, scores[:, x], scores[:, y])
            axes.set(xlabel=f"PC{x + 1}", ylabel=f"PC{y + 1}", xlim=limits[x], ylim=limits[y])
            axes.locator_params(nbins=4)

    span = 6 if count > 2 else 3
    drawn = figure_chart(fill, span, 5.6 if count > 3 else 3)
    caption = f"{len(scores):,} rows. The furthest 0.4% may be outside the axes."
    return Panel("The first components, in pairs", caption, None, drawn, dots.legend, span)


def _elbow(clusters: Clusters) -> Panel:
    def draw(axes: Axes) -> None:
        axes.axvline(clusters.elbow, color=GREY, ls="--", lw=1)
        axes.plot(clusters.counts, 100 * clusters.inertia, "o-", color=BLUE, ms=3.5)
        axes.set(xticks=clusters.counts[::2], ylim=(0, None))

    drawn = chart(draw, "Clusters", "Variance left within clusters (%)", 2, 3.2)
    return Panel("The elbow", "", chart=drawn, span=2)


def _by_cluster(
    names: Sequence[str], found: Components, clusters: Clusters, labels: Labels | None
) -> Panel:
    rows: list[list[Cell]] = []
    sizes = np.bincount(clusters.assigned)
    for rank, cluster in enumerate(np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)], 1):
        members = clusters.rows[clusters.assigned == cluster]
        marks = _largest(names, found.scaled[members].mean(axis=0), 2, 1)
        target = [target_within(labels, members)] if labels else []
        rows.append([str(rank), f"{len(members):,}", *target, marks])
    headers = [">#", ">Rows", *([target_header(labels)] if labels else []), "Stands out in"]
    caption = "The last column is the cluster's mean, in standard deviations from the overall mean."
    return Panel(f"The {len(rows)} clusters", caption, Grid(headers, rows), span=4)
