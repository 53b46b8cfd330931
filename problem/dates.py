"""Dates and times as people write them, and the numbers that they become."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from .numerals import without_gaps
from .spelling import NOT_A_NUMBER, BadValueError, text_of
from .table import DATE_ORDERS, Cells

PARTS = ("seconds", "month", "day", "weekday", "hour")
"""The features of a date. One with no time of day has all but the last."""

_EPOCH = datetime(1970, 1, 1)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: str(number)
    for number, name in enumerate(_MONTHS.split(), start=1)
    for spelling in (name, name[:3], name[:4])
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*(?:Z|[+-][\d:]+)?)?")
_CLOCK = re.compile(
    r"(?:,? (?:at )?|t)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?$"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_IN_DIGITS = re.compile(r"(\d{4}|\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)")
_YEAR_FIRST = re.compile(r"([12]\d{3})(?:[-/](\d\d)|年(\d\d?)月(?:(\d\d?)日)?)")
_MONTH_FIRST = re.compile(r"(\d\d?)[-/]((?:19|20)\d\d)")
_SHORT_MONTH = re.compile(rf"({'|'.join(_MONTH_NUMBERS)})(?:[-/]| ?')(\d\d)", re.IGNORECASE)
_WORD = re.compile(r"(\d+)(?:st|nd|rd|th)?|([a-z]+)")
_NAMED_MONTH = rf"(?:{'|'.join(_MONTH_NUMBERS)})"
_VAGUE = re.compile(
    r"-?(?:\d+ days?,? )?\d+(?::[0-5]\d){1,2}(?:[.,]\d+)?(?: ?[ap]\.?m\.?)?|\d\d?/\d\d?"
    r"|(?:19|20)\d\d[- ]?[qwm]\d\d?|q[1-4][- /]?(?:19|20)\d\d"
    rf"|{_NAMED_MONTH}[-. /]*\d\d?|\d\d?[-. /]*{_NAMED_MONTH}",
    re.IGNORECASE,
)
_LONGEST_DATE = 60
_LAST_SHORT_YEAR = 68  # As in POSIX: 69 is 1969, and 68 is 2068.


def readings(value: Any) -> dict[str, datetime]:
    """The moment, in UTC, under each order of day, month and year that the value allows."""
    text = text_of(value)
    if len(text) > _LONGEST_DATE:
        return {}
    try:
        if _ISO.fullmatch(text):
            moment = datetime.fromisoformat(text)
            if moment.tzinfo:
                moment = moment.astimezone(UTC).replace(tzinfo=None)
            return dict.fromkeys(DATE_ORDERS, moment)
        text = _WEEKDAY.sub("", " ".join(text.casefold().split()))
        clock = _CLOCK.search(text)
        since_midnight = _time_of_day(clock) if clock else timedelta()
        fields = _fields(text[: clock.start()] if clock else text)
        days = {order: _day(*parts) for order, parts in fields.items()}
        return {order: day + since_midnight for order, day in days.items() if day}
    except (ValueError, OverflowError):
        return {}


def _time_of_day(clock: re.Match[str]) -> timedelta:
    hour, minute, second, half, sign, zone_hours, zone_minutes = clock.groups("")
    if int(hour) > (12 if half else 24) or int(minute) > 59:
        raise ValueError(clock[0])
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    zone = timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0))
    local = timedelta(
        hours=hours, minutes=int(minute), seconds=float(second.replace(",", ".") or 0)
    )
    return local + zone if sign == "-" else local - zone


def _fields(text: str) -> dict[str, tuple[str, str, str]]:
    """Year, month and day under each order."""
    if digits := _IN_DIGITS.fullmatch(text):
        first, _, second, third = digits.groups()
        if len(first) == 4:
            return dict.fromkeys(DATE_ORDERS, (first, second, third))
        return {
            "dmy": (third, second, first),
            "mdy": (third, first, second),
            "ymd": (first, second, third),
        }
    if year_first := _YEAR_FIRST.fullmatch(text):
        year, month, cjk_month, day = year_first.groups()
        return dict.fromkeys(DATE_ORDERS, (year, month or cjk_month, day or "1"))
    if month_first := _MONTH_FIRST.fullmatch(text):
        return dict.fromkeys(DATE_ORDERS, (month_first[2], month_first[1], "1"))
    if short := _SHORT_MONTH.fullmatch(text):
        return dict.fromkeys(DATE_ORDERS, (short[2], _MONTH_NUMBERS[short[1]], "1"))
    words = _WORD.findall(text)
    numbers = [number for number, _ in words if number]
    names = [name for _, name in words if name and name != "of"]
    if len(names) != 1 or names[0] not in _MONTH_NUMBERS or _WORD.sub("", text).strip(" ,.-/"):
        return {}
    if len(numbers) == 1 and len(numbers[0]) == 4:
        numbers.append("1")
    if len(numbers) != 2:
        return {}
    year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
    return dict.fromkeys(DATE_ORDERS, (year, _MONTH_NUMBERS[names[0]], day))


def _day(year: str, month: str, day: str) -> datetime | None:
    if len(year) not in (2, 4):
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) <= _LAST_SHORT_YEAR else 1900
    try:
        return datetime(century + int(year), int(month), int(day))
    except ValueError:
        return None


def may_lack_years(values: Iterable[Any]) -> bool:
    """Whether it has values like Jan-15, and no Jan-00 or Jan-99 to show that 15 is a year."""
    months = (_SHORT_MONTH.fullmatch(value.strip()) for value in values if isinstance(value, str))
    numbers = {int(month[2]) for month in months if month}
    return bool(numbers) and all(1 <= number <= 31 for number in numbers)


def is_time_like(text: str) -> bool:
    """Whether it looks like a date, a time or a duration, even one too vague to read."""
    return bool(readings(text) or _VAGUE.fullmatch(text))


def date_order(cells: Cells, trained: str | None = None) -> str | None:
    """The order that is given, or else training's, or else the one that every value allows."""
    if given := cells.table.options.date_order or trained:
        return given
    possible = set(DATE_ORDERS)
    for value in cells.distinct[0]:
        if isinstance(value, str) and not _ISO.fullmatch(value) and (meanings := readings(value)):
            possible &= meanings.keys()
    # Nearly every 03/04/21 could start with its year, and hardly any does.
    possible = possible - {"ymd"} or possible
    if len(possible) == 1:
        return possible.pop()
    # Where values contradict each other, any one order will have the odd ones named.
    return None if possible else DATE_ORDERS[0]


def moments_of(
    cells: Cells, trained_order: str | None = None, fix: str = ""
) -> NDArray[np.datetime64]:
    """A column as microseconds in UTC, NaT where missing."""
    if cells.dtype_kind == "M":
        in_utc = pd.to_datetime(cells.values, utc=True).dt.tz_localize(None)
        return np.asarray(in_utc.to_numpy(dtype="datetime64[us]"))
    if (texts := cells.arrow_texts) is not None:
        texts = without_gaps(texts)
        for iso_type in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):
                return np.asarray(texts.cast(iso_type).cast(pa.timestamp("us")))
    order = date_order(cells, trained_order)

    def microseconds(value: Any) -> int:
        if text_of(value).casefold() in NOT_A_NUMBER:
            return int(np.iinfo(np.int64).min)  # NaT
        return (_moment(value, order, fix) - _EPOCH) // timedelta(microseconds=1)

    return cells.convert(microseconds, np.int64).view("datetime64[us]")


def _moment(value: Any, order: str | None, fix: str) -> datetime:
    meanings = readings(value)
    if not meanings:
        raise BadValueError(f"is not a date. Write it as 2024-12-31, or empty it{fix}")
    if order in meanings:
        return meanings[order]
    if order:
        raise BadValueError(f"is not a date in the order {order}. Correct it, or pass --date-order")
    moments = {moment for key, moment in meanings.items() if key != "ymd"} or {meanings["ymd"]}
    if len(moments) > 1:
        raise BadValueError(
            f"could have its day or its month first. Pass --date-order dmy or mdy{fix}"
        )
    return moments.pop()


def date_parts(moments: NDArray[np.datetime64]) -> NDArray[np.float64]:
    """A column for each of `PARTS`."""
    days, months = moments.astype("datetime64[D]"), moments.astype("datetime64[M]")
    parts = np.empty((len(moments), len(PARTS)))
    parts[:, 0] = moments.astype(np.int64) / 1e6
    parts[:, 1] = months.astype(np.int64) % 12 + 1
    parts[:, 2] = (days - months).astype(np.int64) + 1
    parts[:, 3] = (days.astype(np.int64) + _EPOCH.weekday()) % 7
    parts[:, 4] = (moments - days).astype(np.int64) / 3.6e9
    parts[np.isnat(moments)] = np.nan
    return parts
