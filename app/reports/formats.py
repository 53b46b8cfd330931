"""Numbers and names as people read them."""

import math
import re

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def number(value: float | None) -> str:
    """A score, to five digits."""
    if value is None or not math.isfinite(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1e5 else f"{value:#.5g}".removesuffix(".")


def brief(value: float, digits: int = 4) -> str:
    if not math.isfinite(value):
        return "-"
    value = float(value) + 0.0
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def signed(value: float) -> str:
    return ("+" if value > 0 else "") + brief(value, 2)


def percent(share: float) -> str:
    """Never rounded to none or all, unless it is."""
    if not math.isfinite(share):
        return "-"
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours or minutes:
        return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {rest:02}s"
    return "<0.01s" if seconds < 0.01 else f"{seconds:.2g}s" if seconds < 10 else f"{rest}s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def printable(text: object) -> str:
    return _CONTROL_CHARACTERS.sub(" ", str(text))


def clipped(text: object, longest: int = 40) -> str:
    whole = printable(text)
    return whole if len(whole) <= longest else f"{whole[: longest - 1]}…"
