"""Charts as inline SVG whose labels stay text, so that the browser's fonts draw them."""

import io
import threading
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .formats import brief

BLUE, ORANGE, GREY, INK = "#1d5fb0", "#e07b1a", "#a3acb8", "#1b2430"
COLOURS = (BLUE, ORANGE, "#159a74", "#c2458f", "#56b4e9", "#7a55c2", "#b8a000", "#8c564b")
MORE_COLOURS = (*COLOURS, "#d62728", "#7fc241", "#f2a0c0", "#4d5866")

_INCHES_PER_SPAN = 1.85
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "stackyard",
    "text.parse_math": False,
    "font.size": 8.5,
    "text.color": INK,
    "axes.labelcolor": "#5a6675",
    "axes.edgecolor": "#c5ccd5",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.unicode_minus": False,
    "grid.color": "#eceff3",
    "xtick.color": "#5a6675",
    "ytick.color": "#5a6675",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.6,
}
# Matplotlib reads these settings only from one table for the process, which is put back after.
_STYLING = threading.Lock()


def chart(draw: Callable[[Axes], object], x: str, y: str, span: int, height: float = 3.0) -> Markup:
    """One pair of axes, in a panel that is `span` sixths of the page wide."""

    def fill(figure: Figure) -> None:
        axes = figure.add_subplot(xlabel=x, ylabel=y)
        axes.locator_params(nbins=5)
        draw(axes)
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() != "linear" or max(map(abs, axis.get_view_interval())) >= 1e4:
                axis.set_major_formatter(_short_tick)

    return figure_chart(fill, span, height)


def figure_chart(fill: Callable[[Figure], object], span: int, height: float) -> Markup:
    text = io.StringIO()
    # Matplotlib warns of each glyph that its own font lacks, though it only measures with it.
    with (
        _STYLING,
        warnings.catch_warnings(action="ignore"),
        matplotlib.style.context(["default", _STYLE]),
    ):
        figure = Figure(figsize=(span * _INCHES_PER_SPAN, height), layout="constrained")
        fill(figure)
        nothing = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", dpi=130, metadata=nothing)
    # Matplotlib has escaped the labels. What comes before the element is for a file of its own.
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])


def _short_tick(value: float, _position: float = 0) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e12:
            return f"{value / size:.6g}{suffix}"
    return brief(round(value, 12), 6)
