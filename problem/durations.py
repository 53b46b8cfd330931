"""Times of day and durations, such as 12:03:44, as seconds."""

import math
import re
from typing import Any

from .spelling import NOT_A_NUMBER, BadValueError, text_of

_DURATION = re.compile(r"(-?)(?:(\d{1,6}) days?,? )?(\d{1,6}):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
_TWELVE_HOUR = re.compile(r"(0?\d|1[012]):([0-5]\d)(?::([0-5]\d))? ?([ap])\.?m\.?", re.IGNORECASE)


def reading(text: str) -> float | None:
    """None for anything else, including 12:03, which could count hours or minutes."""
    if clock := _TWELVE_HOUR.fullmatch(text):
        hour, minute, second, half = clock.groups("0")
        return (int(hour) % 12 + 12 * (half in "pP")) * 3600.0 + int(minute) * 60 + int(second)
    if not (duration := _DURATION.fullmatch(text)):
        return None
    sign, days, hour, minute, second = duration.groups("")
    seconds = int(hour) * 3600 + int(minute) * 60 + float(second.replace(",", "."))
    # As Python prints them, "-1 day, 23:00:00" is an hour before zero.
    return int(sign + days) * 86_400 + seconds if days else -seconds if sign else seconds


def seconds_of(value: Any, fix: str = "") -> float:
    """A plain number is seconds already."""
    text = text_of(value)
    if text.casefold() in NOT_A_NUMBER:
        return math.nan
    if (seconds := reading(text)) is not None:
        return seconds
    try:
        return float(text)
    except ValueError:
        raise BadValueError(f"is not a time. Write it as 12:03:44, or empty it{fix}") from None
