"""Errors that a user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 15


class StackyardError(ValueError):
    """One short message that names the file, column or setting, and the fix."""

    exit_code = 2


def listed(names: Iterable[object]) -> str:
    """Join names for a message, cutting a long list short."""
    texts = [str(name) for name in names]
    rest = len(texts) - _MOST_LISTED
    return ", ".join(texts[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that differs only in case or by a few letters."""
    by_folded = {option.casefold(): option for option in known}
    matches = get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them when none is near."""
    known = list(dict.fromkeys(known))
    if (near := nearest(name, known)) is not None:
        return f"Did you mean '{near}'?"
    return f"Choose from: {listed(known)}." if known else "There are none."


def check_format(what: str, found: int, newest: int) -> None:
    """Refuse what a later release stored, rather than misread it."""
    if found > newest:
        raise StackyardError(
            f"{what} has format {found}, and this Stackyard reads up to {newest}. "
            "Upgrade Stackyard."
        )
