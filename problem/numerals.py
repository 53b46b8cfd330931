"""Numbers as people write them: 1,234.5 and 1.234,5, 12%, $3 and (40)."""

import math
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .spelling import NOT_A_NUMBER, BadValueError, text_of
from .table import Cells, Table

_CURRENCY = r"(?:(?:US|R)?[$€£¥₹₩₽]|USD|EUR|GBP|CHF)"
_DECORATED = re.compile(
    rf"(?P<before>[+-]?) ?{_CURRENCY}? ?(?P<inside>-?)(?P<digits>[\d.,][\d.,' ]*?)"
    rf"(?P<exponent>[eE][+-]?\d+)? ?(?:(?P<percent>%)|{_CURRENCY})?(?P<after>-?)"
)
_GROUPED = r"[1-9]\d{{0,2}}(?:(?:{0}\d{{3}})+|(?:,\d\d)+,\d{{3}})"
_BY_MARK = {
    ".": re.compile(r"(?:\d*|" + _GROUPED.format("[,' ]") + r")(?:\.\d*)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d+)?"),
}
_PLAIN = re.compile(r"[+-]?(?:\d+|0?\.\d+|\d+\.(?:\d{0,2}|\d{4,})|inf|infinity)", re.IGNORECASE)
_SHORT_DECIMAL = re.compile(r"-?\d{1,20}(?:\.\d{1,20})?")
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
_LONGEST_NUMBER = 400
_ARROW_MISSING = sorted(
    {form for word in NOT_A_NUMBER for form in (word, word.upper(), word.title())}
)
_table_marks: WeakKeyDictionary[Table, set[str]] = WeakKeyDictionary()


def readings(value: Any) -> dict[str, float]:
    """What the value means under each decimal mark that it allows. Empty if it is no number."""
    text = text_of(value)
    if text.casefold() in NOT_A_NUMBER:
        return dict.fromkeys(_BY_MARK, math.nan)
    if len(text) > _LONGEST_NUMBER:
        return {}
    if _PLAIN.fullmatch(text):
        return dict.fromkeys("." if "." in text else _BY_MARK, float(text))
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).removeprefix("'")
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    parts = _DECORATED.fullmatch(text)
    if not parts or not parts["digits"].strip(".,"):
        return {}
    sign = parts["before"] + parts["inside"] + parts["after"]
    if len(sign) > 1:
        return {}
    power = int((parts["exponent"] or "e0")[1:]) - (2 if parts["percent"] else 0)
    return {
        mark: float(
            sign + re.sub(rf"[^\d{mark}]", "", parts["digits"]).replace(",", ".") + f"e{power}"
        )
        for mark, pattern in _BY_MARK.items()
        if pattern.fullmatch(parts["digits"])
    }


def is_number(value: Any) -> bool:
    """Under either decimal mark. A missing value counts as one."""
    return bool((isinstance(value, str) and _SHORT_DECIMAL.fullmatch(value)) or readings(value))


def decimal_mark(cells: Cells) -> str | None:
    """The mark that is given, or that the column shows, or that all other columns agree on."""
    table = cells.table
    if table.options.decimal:
        return table.options.decimal
    marks = _marks_shown(cells.sample)
    if not marks:
        if table not in _table_marks:
            columns = (table.cells(name) for name in table.positions)
            _table_marks[table] = set().union(
                *(_marks_shown(column.sample) for column in columns if column.dtype_kind == "O")
            )
        marks = _table_marks[table]
    return next(iter(marks)) if len(marks) == 1 else None


def _marks_shown(values: Iterable[Any]) -> set[str]:
    texts = [value for value in values if isinstance(value, str)]
    has_commas = "," in "".join(texts)
    marks: set[str] = set()
    for text in texts:
        if "." in text or "," in text:
            if not (meanings := readings(text)):
                return set()
            if len(meanings) == 1:
                marks.update(meanings)
                if not has_commas:
                    break
    return marks


def numbers_of(
    cells: Cells, trained_mark: str | None = None, fix: str = "", dots_group: bool = True
) -> NDArray[np.float64]:
    """A column as floats, NaN where missing. Any other value is an error, followed by `fix`.

    `dots_group` is whether training, if it had decimal commas, may have written 3125 as 3.125.
    """
    if cells.dtype_kind in "biuf":
        return np.asarray(pd.Series(cells.values).to_numpy(dtype=np.float64, na_value=np.nan))
    found: list[str | None] = []

    def mark(separator: str) -> str | None:
        """The decimal mark for a value like 3.125 or 3,125, or None if the user must say."""
        if given := cells.table.options.decimal:
            return given
        if not found:
            found.append(decimal_mark(cells))
        shown, alone = found[0], trained_mark
        # Only files from where the comma is the decimal mark have reason to use semicolons.
        if separator == "." and cells.table.delimiter != ";":
            alone = None if trained_mark == "," and dots_group else "."
        # Other rows may settle what a row alone leaves open, but never change its meaning.
        return None if trained_mark and shown and alone and shown != alone else shown or alone

    if (numbers := _cast(cells, mark)) is not None:
        return numbers
    return cells.convert(lambda value: _number(value, mark, fix), np.float64)


def _number(value: Any, mark: Callable[[str], str | None], fix: str) -> float:
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < sys.float_info.max):
        return float(value)
    if isinstance(value, complex):
        raise BadValueError("is complex. Give its parts a column each")
    meanings = readings(value)
    if not meanings:
        # A column of 0 and 1 may come back from a spreadsheet as FALSE and TRUE.
        if (word := text_of(value).casefold()) in ("true", "false"):
            return float(word == "true")
        raise BadValueError(f"is not a number. Correct or empty it{fix}")
    first, *others = meanings.values()
    if not others or others[0] == first or math.isnan(first):
        return first
    if not isinstance(value, str):
        return meanings["."]
    if chosen := mark("," if "," in value else "."):
        return meanings[chosen]
    raise BadValueError(
        f"could be {text_of(meanings['.'])} or {text_of(meanings[','])}. "
        "Pass --decimal . or --decimal , to say which is the decimal mark"
    )


def _cast(cells: Cells, mark: Callable[[str], str | None]) -> NDArray[np.float64] | None:
    """The quick way for a long column of plain numbers."""
    if (texts := cells.arrow_texts) is None:
        return None
    if mark(".") != "." and pc.any(pc.match_substring(texts, ".")).as_py():
        return None
    if mark(",") == ",":
        texts = pc.replace_substring(texts, ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.asarray(pc.cast(texts, pa.float64()))
    with suppress(pa.ArrowInvalid):
        return np.asarray(pc.cast(without_gaps(texts), pa.float64()))
    return None


def without_gaps(texts: Any) -> Any:
    """Arrow text, trimmed, with nulls for the words that mean a missing value."""
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(texts, pa.array(_ARROW_MISSING)), None, texts)
