"""The kind of each feature column: decided once from the training table, then replayed."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import dates, durations, numerals
from .errors import listed
from .spelling import (
    MISSING_WORDS,
    NOT_A_NUMBER,
    BadValueError,
    Lookup,
    are_truths,
    composed,
    name_of,
    text_of,
    truth_of,
)
from .table import Cells

_UNSEGMENTED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_FEW_VALUES = 20
_NEARLY_ALL = 0.95
_WORDS_IN_TEXT = 3
_MANY_PHRASES = 1_000
_LONGEST_LEVEL_SHOWN = 30
_MEANINGFUL_BLANKS = ("None", "none", "NA")
# Boosters and networks compute in float32, where anything larger is infinite.
_LARGEST_NUMBER = float(np.finfo(np.float32).max)


class Kind(StrEnum):
    NUMBER = "number"
    BOOLEAN = "boolean"
    DATE = "date"
    CATEGORY = "category"
    TEXT = "text"


@dataclass(frozen=True)
class Column:
    """`decimal`, `dots_group` and `date_order` settle what a later table leaves ambiguous.

    `has_clock` marks dates with a time of day, and numbers that are written as 12:03:44.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    decimal: str | None = None
    date_order: str | None = None
    has_clock: bool = False
    dots_group: bool = False

    @property
    def number_names(self) -> tuple[str, ...]:
        """The columns of `Features.numbers` that this one fills."""
        if self.kind is Kind.DATE:
            parts = dates.PARTS if self.has_clock else dates.PARTS[:-1]
            return tuple(f"{self.name}:{part}" for part in parts)
        return (self.name,) if self.kind in (Kind.NUMBER, Kind.BOOLEAN) else ()

    def numbers(self, cells: Cells, fix: str = "") -> NDArray[np.float64]:
        """Rows by `number_names`, finite or NaN."""
        if self.kind is Kind.DATE:
            parts = dates.date_parts(dates.moments_of(cells, self.date_order, fix))
            return parts if self.has_clock else parts[:, :-1]
        if self.kind is Kind.BOOLEAN:
            return cells.convert(_zero_or_one, np.float64)[:, None]
        if self.has_clock:
            return cells.convert(partial(durations.seconds_of, fix=fix), np.float64)[:, None]
        return numerals.numbers_of(cells, self.decimal, fix, self.dots_group)[:, None]

    def codes(self, cells: Cells) -> NDArray[np.int32]:
        return cells.convert(self._lookup.position, np.int32)

    def doubt(self, cells: Cells) -> str | None:
        """Why a model can make little of these cells, if they are empty or mostly new to it."""
        where = f"Column '{self.name}' of {cells.table.source}"
        if self.kind is Kind.CATEGORY:
            known = self.codes(cells) >= 0
            unseen = ~known & ~cells.convert(self._is_gap, bool)
            if unseen.sum() > known.sum():
                return (
                    f"{where} has values that training never saw in {unseen.sum():,} of "
                    f"{len(known):,} row(s). They count as missing. Training had values such as: "
                    f"{listed(level[:_LONGEST_LEVEL_SHOWN] for level in self.levels[:3])}."
                )
            is_empty = not known.any()
        else:
            is_empty = all(map(self._is_gap, cells.sample)) and bool(
                cells.convert(self._is_gap, bool).all()
            )
        return f"{where} is empty, so every row is predicted without it." if is_empty else None

    def _is_gap(self, value: Any) -> bool:
        gaps = MISSING_WORDS if self.kind in (Kind.CATEGORY, Kind.TEXT) else NOT_A_NUMBER
        return text_of(value).casefold() in gaps

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.levels)


def without_infinities(numbers: NDArray[np.float64]) -> None:
    """In place. It also gives every NaN the same bits, which fingerprints read."""
    numbers[~((numbers <= _LARGEST_NUMBER) & (numbers >= -_LARGEST_NUMBER))] = np.nan


def texts_of(cells: Cells) -> NDArray[np.object_]:
    return cells.convert(_prose, object)


def _prose(value: Any) -> str:
    text = text_of(value)
    return "" if text.casefold() in MISSING_WORDS else composed(text).replace("\r\n", "\n")


def _zero_or_one(value: Any) -> float:
    if (truth := truth_of(value)) is not None:
        return float(truth)
    if text_of(value).casefold() in NOT_A_NUMBER:
        return np.nan
    raise BadValueError("is neither yes nor no. Use true or false, or empty it")


def category_column(cells: Cells) -> Column:
    names = set(cells.convert(name_of, object).tolist())
    # Beside empty cells, "None" says something that they do not.
    kept = _MEANINGFUL_BLANKS if "" in names else ()
    levels = (name for name in names if name in kept or name.casefold() not in MISSING_WORDS)
    return Column(cells.name, Kind.CATEGORY, tuple(sorted(levels)))


def infer_column(cells: Cells) -> Column:
    if not isinstance(cells.values, list) and cells.dtype_kind in "biufc":
        return Column(cells.name, Kind.BOOLEAN if cells.dtype_kind == "b" else Kind.NUMBER)
    if cells.dtype_kind == "M":
        return date_column(cells)
    if cells.table.frame[cells.name].dtype == "category":
        return category_column(cells)
    # Many different numbers or dates in a sample settle it without a pass over a long column.
    counts = _present(Counter(value.strip() for value in cells.sample if isinstance(value, str)))
    if len(counts) > _FEW_VALUES and (column := _number_or_date(cells, counts)):
        return column
    counts = _present(Counter(cells.convert(text_of, object).tolist()))
    if are_truths(counts):
        return Column(cells.name, Kind.BOOLEAN)
    if column := _number_or_date(cells, counts):
        return column
    return Column(cells.name, Kind.TEXT) if _is_prose(counts) else category_column(cells)


def _number_or_date(cells: Cells, counts: Counter[str]) -> Column | None:
    if _mostly(counts, numerals.is_number):
        return number_column(cells)
    if _mostly(counts, lambda text: durations.reading(text) is not None):
        return Column(cells.name, Kind.NUMBER, has_clock=True)
    if not _mostly(counts, dates.readings):
        return None
    is_vague = dates.may_lack_years(counts) and dates.may_lack_years(cells.distinct[0])
    return None if is_vague else date_column(cells)


def number_column(cells: Cells) -> Column:
    has_commas = any(isinstance(value, str) and "," in value for value in cells.sample)
    mark = numerals.decimal_mark(cells) if has_commas else cells.table.options.decimal
    dots_group = mark == "," and any(isinstance(v, str) and "." in v for v in cells.distinct[0])
    return Column(cells.name, Kind.NUMBER, decimal=mark, dots_group=dots_group)


def date_column(cells: Cells) -> Column:
    moments = dates.moments_of(cells, fix=", or name the column in --categorical")
    moments = moments[~np.isnat(moments)]
    has_clock = bool((moments != moments.astype("datetime64[D]")).any())
    order = None if cells.dtype_kind == "M" else dates.date_order(cells)
    return Column(cells.name, Kind.DATE, date_order=order, has_clock=has_clock)


def _present(counts: Counter[str]) -> Counter[str]:
    return Counter({text: n for text, n in counts.items() if text.casefold() not in NOT_A_NUMBER})


def _mostly(counts: Counter[str], parse: Callable[[str], object]) -> bool:
    """Whether all values parse, or so many that the rest are mistakes, which are then named."""
    allowed = counts.total() * (1 - _NEARLY_ALL) if len(counts) > _FEW_VALUES else 0
    failed = 0
    for text, count in counts.items():
        failed += 0 if parse(text) else count
        if failed > allowed:
            return False
    return True


def _is_prose(counts: Counter[str]) -> bool:
    """Phrases that seldom repeat. Two characters of a script without spaces count as a word."""
    phrases = list(counts)[:: len(counts) // _MANY_PHRASES + 1]
    words = np.mean([len(text.split()) + len(_UNSEGMENTED.findall(text)) / 2 for text in phrases])
    if len(counts) == counts.total():
        return bool(words >= _WORDS_IN_TEXT / 2)
    varied = len(counts) > max(_FEW_VALUES, min(_MANY_PHRASES, counts.total() / 4))
    return bool(varied and words >= _WORDS_IN_TEXT)
