"""Printing. Users' text always goes through `plain`, so it is never read as markup or escapes."""

from __future__ import annotations

import json
import math
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, is_dataclass
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..reports.formats import number

if TYPE_CHECKING:
    from pandas import DataFrame

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_PIPE_WIDTH = 240
_NARROWEST_TEXT = 16


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    # A pipe has no width, and a table squeezed to 80 columns would lose digits.
    return Console(stderr=stderr, highlight=False, width=None if stream.isatty() else _PIPE_WIDTH)


def plain(text: object, style: str = "") -> Text:
    return Text(_CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], str(text)), style)


def say(text: object = "", style: str = "", *, stderr: bool = False) -> None:
    console(stderr=stderr).print(plain(text, style), soft_wrap=True)


def say_next(*words: str) -> None:
    say(f"Next: {shlex.join(('stackyard', *words))}", "bold")


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """A header that starts with `>` marks a column of numbers, which never wrap.

    In a narrow window the last columns give way, so put the important ones first.
    """
    cells = [[plain("" if cell is None else cell) for cell in row] for row in rows]
    built = Table(box=None, pad_edge=False, header_style="bold")
    room = min(console().width, console(stderr=True).width)
    for at, header in enumerate(headers):
        numbers, title = header.startswith(">"), plain(header.removeprefix(">"))
        width = max(text.cell_len for text in (title, *(row[at] for row in cells)))
        least = width if numbers else min(width, _NARROWEST_TEXT)
        if (room := room - least - 2) < -2 and at > 1:
            break
        justify: Any = "right" if numbers else "left"
        built.add_column(title, justify=justify, overflow="fold", no_wrap=numbers, min_width=least)
    for row in cells:
        built.add_row(*row[: len(built.columns)])
    return built


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    console().print(table(headers, rows))


def show_frame(frame: DataFrame) -> None:
    from ..problem.writing import without_formulas

    text = without_formulas(frame).to_csv(index=False, lineterminator="\n")
    sys.stdout.write(plain(text).plain if sys.stdout.isatty() else text)


def show_json(value: object) -> None:
    print(json.dumps(_jsonable(value), indent=2, allow_nan=False, default=str))


def _jsonable(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, dict):
        return {key: _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def span(interval: Sequence[float]) -> str:
    return f"{number(interval[0])} to {number(interval[1])}"


def spread(mean: float, deviation: float) -> str:
    return (
        f"{number(mean)} ± {deviation:,.0f}"
        if deviation >= 100
        else f"{number(mean)} ± {deviation:.2g}"
    )
