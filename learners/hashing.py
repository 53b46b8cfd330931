"""64-bit hashes of whole arrays, which stand in for tokens and category pairs."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Hashes: TypeAlias = NDArray[np.uint64]

_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def mix(values: Hashes) -> Hashes:
    """A one-to-one scrambling of bits, the same on every machine."""
    values = (values ^ (values >> _HALF)) * _ODD
    values = (values ^ (values >> _HALF)) * _ODD
    return values ^ (values >> _HALF)
