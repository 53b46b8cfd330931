"""Search spaces as users write them, as grids, and as Optuna's distributions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..learners.space import Choice, Dimension, Float, Int, Params, Space
from ..problem.errors import StackyardError

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

_SCALARS = (type(None), bool, int, float, str)


def parse_space(written: Mapping[str, Any], where: str) -> Space:
    return {name: _parse_dimension(value, f"{where}.{name}") for name, value in written.items()}


def _parse_dimension(written: Any, where: str) -> Dimension:
    if isinstance(written, Mapping):
        low, high = written.get("low", math.nan), written.get("high", math.nan)
        log = written.get("log", False)
        numbers = all(type(bound) in (int, float) and math.isfinite(bound) for bound in (low, high))
        if numbers and written.keys() <= {"low", "high", "log"} and isinstance(log, bool):
            if low >= high or (log and low <= 0):
                raise StackyardError(f"{where} needs low below high, and above 0 if log is true.")
            whole = isinstance(low, int) and isinstance(high, int)
            return Int(low, high, log) if whole else Float(low, high, log)
    else:
        values = written if isinstance(written, list | tuple) else [written]
        if values and all(isinstance(value, _SCALARS) for value in values):
            return Choice(tuple(dict.fromkeys(values)))
    raise StackyardError(
        f"{where} must be one value, a list of values, or a range such as "
        "{ low = 0.01, high = 1.0, log = true }."
    )


def admits(dimension: Dimension, value: Any) -> bool:
    if isinstance(dimension, Choice):
        return value in dimension.values
    kinds = (int,) if isinstance(dimension, Int) else (int, float)
    return type(value) in kinds and bool(dimension.low <= value <= dimension.high)


def part_inside(space: Space, point: Params) -> dict[str, Any]:
    return {
        name: value for name, value in point.items() if name in space and admits(space[name], value)
    }


def grid_size(space: Space) -> float:
    """The number of points, which is infinite if any dimension is continuous."""
    if any(isinstance(dimension, Float) for dimension in space.values()):
        return math.inf
    return math.prod(len(_values(dimension)) for dimension in space.values())


def grid_points(space: Space) -> Iterator[Params]:
    """In the order of scikit-learn's `ParameterGrid`."""
    names = sorted(space)
    for values in itertools.product(*(_values(space[name]) for name in names)):
        yield dict(zip(names, values, strict=True))


def _values(dimension: Dimension) -> Sequence[Any]:
    if isinstance(dimension, Choice):
        return dimension.values
    return range(int(dimension.low), int(dimension.high) + 1)


def distributions(space: Space) -> dict[str, BaseDistribution]:
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    def convert(dimension: Dimension) -> BaseDistribution:
        if isinstance(dimension, Choice):
            return CategoricalDistribution(dimension.values)
        if isinstance(dimension, Int):
            return IntDistribution(dimension.low, dimension.high, log=dimension.log)
        return FloatDistribution(dimension.low, dimension.high, log=dimension.log)

    return {name: convert(dimension) for name, dimension in space.items()}
