"""One value, however it was typed: 1, 1.0 and " 1" are the same, and so are True and "yes"."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

MISSING_WORDS = frozenset(
    {"", "?", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "<na>", "#n/a", "\\n"}
)
NOT_A_NUMBER = MISSING_WORDS | {
    *("-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "missing", "(blank)", "(null)", "nil"),
    *("#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
}
"""Also missing among numbers, dates and booleans, though they could name a category."""

_TRUTH_WORDS = {"true": True, "yes": True, "false": False, "no": False}
_TRUTH = _TRUTH_WORDS | {"1": True, "y": True, "t": True, "0": False, "n": False, "f": False}
_ESCAPED_FORMULA = ("'=", "'+", "'-", "'@")
_WHOLE_WITH_ZEROS = re.compile(r"-?(?:0|[1-9]\d*)(?=\.0$)")
_PLAIN_NUMBER = re.compile(r"[+-]?(?:\d{1,15}|\d{0,15}[.,]\d+)(?:e[+-]?\d{1,2})?")


class BadValueError(ValueError):
    """Completes the sentence "... holds 'x', which", so the caller can add file, column and row."""


def text_of(value: Any) -> str:
    """The value as trimmed text, empty where it is absent."""
    if isinstance(value, str):
        return value.strip()
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if value != value else repr(float(value)).removesuffix(".0")
    if isinstance(value, datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return text_of(value.total_seconds())
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    if isinstance(value, list | dict | set | tuple | np.ndarray):
        raise BadValueError("is not a single value. Give each part a column of its own")
    return str(value)


def composed(text: str) -> str:
    """One spelling of text that looks the same: macOS splits accents off, web pages fix spaces."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def name_of(value: Any) -> str:
    """The text that names a category or a row. A gap in a column turns 7 into "7.0"."""
    text = composed(text_of(value))
    if text.startswith(_ESCAPED_FORMULA):
        return text[1:]
    return whole[0] if (whole := _WHOLE_WITH_ZEROS.match(text)) else text


def truth_of(value: Any) -> bool | None:
    return _TRUTH.get(name_of(value).casefold())


def are_truths(texts: Collection[str]) -> bool:
    """Whether these spell yes and no. 0 and 1 alone are numbers, and F, N and T are codes."""
    if not texts or any(truth_of(text) is None for text in texts):
        return False
    names = {name_of(text).casefold() for text in texts}
    letters = names - _TRUTH_WORDS.keys() - {"0", "1"}
    if names.isdisjoint(_TRUTH_WORDS):
        return names in ({"y", "n"}, {"t", "f"})
    return letters <= {"y", "n"} or letters <= {"t", "f"}


def loose_name(value: Any) -> str:
    """What is left of a name after any reader has guessed its type."""
    text = name_of(value).casefold()
    if text in _TRUTH_WORDS:
        return str(int(_TRUTH_WORDS[text]))
    if _PLAIN_NUMBER.fullmatch(text):
        return text_of(float(text.replace(",", ".")) + 0.0)
    return text


class Lookup:
    """Finds a value among known ones: by its exact name, else by a loose name that only one has."""

    def __init__(self, known: Iterable[object]) -> None:
        self._exact = {name_of(value): position for position, value in enumerate(known)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        positions: dict[str, int] = {}
        for name, position in self._exact.items():
            loose = loose_name(name)
            positions[loose] = -1 if loose in positions else position
        return positions

    def position(self, value: Any) -> int:
        """The value's position, or -1."""
        name = name_of(value)
        exact = self._exact.get(name)
        return self._loose.get(loose_name(name), -1) if exact is None else exact
