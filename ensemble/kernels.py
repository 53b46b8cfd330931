"""Compiled loops that score many trial blends at once. Each has one signature."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from ..model.blend_combiners import Array

# Scores are binned on a logit-like scale that reaches this many halvings towards each end.
_OCTAVES = 14
_MANTISSA_BITS = 23


def _compiled(signature: str) -> Callable[[Callable[..., Any]], Any]:
    def compile_now(function: Callable[..., Any]) -> Any:
        options: dict[str, Any] = {"fastmath": True, "nogil": True, "error_model": "numpy"}
        try:
            return numba.njit(signature, cache=True, **options)(function)
        except (RuntimeError, OSError):  # No folder can take the cache.
            return numba.njit(signature, **options)(function)

    return compile_now


@_compiled("f8(f4[::1], f4[::1], f4)")
def _sum_of_logs(kept: Array, member: Array, share: Any) -> Any:
    """Of `kept + share * member`, which must be above 1e-9, with one logarithm for 4,000 rows.

    Values are multiplied instead: their exponents add up as integers, and a thousand mantissas
    fit in a float64.
    """
    quarter = len(kept) // 4
    total = 0.0
    for row in range(4 * quarter, len(kept)):
        total += np.log(kept[row] + share * member[row])
    one, two, three = np.uint64(quarter), np.uint64(2 * quarter), np.uint64(3 * quarter)
    for start in range(0, quarter, 1000):
        exponents: Any = 0
        mantissas: Any = 1.0
        for row in range(np.uint64(start), np.uint64(min(start + 1000, quarter))):
            product = (kept[row] + share * member[row]) * (
                kept[row + one] + share * member[row + one]
            )
            product *= kept[row + two] + share * member[row + two]
            product *= kept[row + three] + share * member[row + three]
            bits = np.float32(product).view(np.int32)
            exponents += (bits >> _MANTISSA_BITS) - 127
            mantissas *= np.int32((bits & 0x7FFFFF) | 0x3F800000).view(np.float32)
        total += np.log(mantissas) + exponents * np.log(2.0)
    return total


@_compiled("void(f4[::1], f4[:, ::1], i8[::1], f4, f8[::1])")
def mean_logs(kept: Array, scores: Array, members: Array, share: Any, out: Array) -> None:
    for at in range(len(members)):
        out[at] = _sum_of_logs(kept, scores[members[at]], share) / len(kept)


@_compiled("void(f4[::1], f4[::1], f4, f4, f4, i4, i4, u4[::1])")
def _bin(
    current: Array, member: Array, share: Any, low: Any, high: Any, shift: Any, top: Any, out: Array
) -> None:
    """The bits of a float are a piecewise-linear logarithm, so their difference is a logit."""
    keep = np.float32(1) - share
    for row in range(len(current)):
        value = keep * current[row] + share * member[row]
        above = np.float32(value - low).view(np.int32)
        below = np.float32(high - value).view(np.int32)
        code = np.int32(np.int32(np.int32(above - below) >> shift) + np.int32(top >> 1))
        out[row] = min(max(code, np.int32(0)), top)


@_compiled("f8(u4[::1], f4[::1], i8, f4[::1])")
def _outranked(bins: Array, weight: Array, n_first: int, mass: Array) -> Any:
    """The weight of pairs in which a later row is in a higher bin than one of the first rows."""
    for code in range(len(mass)):
        mass[code] = 0
    for row in range(n_first):
        mass[bins[row]] += weight[row]
    below = 0.0
    for code in range(len(mass)):
        here = mass[code]
        mass[code] = below + 0.5 * here
        below += here
    total = 0.0
    for row in range(np.uint64(n_first), np.uint64(len(bins))):
        total += np.float64(mass[bins[row]] * weight[row])
    return total


class BinnedPairs:
    """Counts the rightly ordered pairs of a blend from a histogram, without sorting.

    The first `n_first` rows are of one class, best the rarer one, and the rest of the other.
    """

    def __init__(self, weight: Array, n_first: int) -> None:
        self._weight = weight.astype(np.float32)
        self._n_first = n_first
        bits_per_octave = int(np.clip(np.log2(len(weight)) - 6, 5, 9))
        self._shift = _MANTISSA_BITS - bits_per_octave
        self._mass = np.empty((2 * _OCTAVES + 2) << bits_per_octave, dtype=np.float32)
        self._bins = np.empty(len(weight), dtype=np.uint32)

    def count(self, current: Array, member: Array, share: float, low: float, high: float) -> float:
        """For `(1 - share) * current + share * member`, which lies within `low` and `high`."""
        pad = max((high - low) / 2**_OCTAVES, 1e-6 * max(abs(low), abs(high)), 1e-30)
        top = len(self._mass) - 1
        _bin(current, member, share, low - pad, high + pad, self._shift, top, self._bins)
        return float(_outranked(self._bins, self._weight, self._n_first, self._mass))
