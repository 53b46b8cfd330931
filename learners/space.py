"""Search spaces as plain data. The feature view is the dimension named "view"."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

Value: TypeAlias = bool | int | float | str | None
Params: TypeAlias = Mapping[str, Value]

VIEW = "view"


@dataclass(frozen=True)
class Float:
    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Int:
    low: int
    high: int
    log: bool = False


@dataclass(frozen=True)
class Choice:
    """One of `values`. A single value fixes the parameter."""

    values: tuple[Value, ...]


Dimension: TypeAlias = Float | Int | Choice
Space: TypeAlias = Mapping[str, Dimension]
