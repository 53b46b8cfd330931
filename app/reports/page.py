"""What a page is made of, and the one HTML file that it becomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from .formats import printable


@dataclass(frozen=True)
class Bar:
    """A cell with a bar. `length` is from -1 to 1."""

    text: str
    length: float


@dataclass(frozen=True)
class Shade:
    """A cell of a heat map. `depth` is from -1 to 1."""

    text: str
    depth: float


@dataclass(frozen=True)
class Histogram:
    """A cell with a small histogram. The tallest of `heights` is 1."""

    heights: Sequence[float]


@dataclass(frozen=True)
class Tagged:
    text: str
    tag: str


Cell = str | Bar | Shade | Histogram | Tagged


@dataclass(frozen=True)
class Grid:
    """A header that starts with `>` marks a column of numbers, and one with `^` a centred one."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Key:
    """An entry of a legend. Legends are HTML, so that long labels wrap. No colour: a title."""

    label: str
    colour: str


@dataclass(frozen=True)
class Panel:
    """`span` is its width, in sixths of the page."""

    title: str
    caption: str
    grid: Grid | None = None
    chart: Markup | None = None
    legend: Sequence[Key] = ()
    span: int = 3


@dataclass(frozen=True)
class Section:
    title: str
    lead: str
    panels: Sequence[Panel] = ()


@dataclass(frozen=True)
class Card:
    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Page:
    """`verdict`, `cards` and `warnings` are the answer. `omissions` say what is not shown."""

    kind: str
    title: str
    subtitle: str
    verdict: str
    cards: Sequence[Card]
    warnings: Sequence[str]
    notes: Sequence[str]
    sections: Sequence[Section]
    omissions: Sequence[str] = ()

    def html(self) -> str:
        written = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        return template().render(page=self, written=written, version=version("stackyard"))


def bars(values: Sequence[float], texts: Sequence[str]) -> list[Bar]:
    """The longest fills its cell."""
    longest = max((abs(value) for value in values), default=0) or 1
    return [Bar(text, value / longest) for value, text in zip(values, texts, strict=True)]


@cache
def template() -> Template:
    environment = Environment(
        loader=PackageLoader("stackyard.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.get_template("page.css")
    return environment.get_template("page.html")
