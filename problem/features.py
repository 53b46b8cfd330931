"""A table's feature columns as plain arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from .labels import Rows

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

UNKNOWN = -1
"""The code of a category that is missing or was not seen in training."""


@dataclass(frozen=True, eq=False)
class Features:
    """Blocks of columns by kind, each with one row per table row. Names stay in the schema.

    `numbers` is finite or NaN and includes booleans and the parts of dates. Column `j` of
    `categories` holds codes below `levels[j]`, or `UNKNOWN`. `texts` holds `str` objects.
    """

    numbers: NDArray[np.float64]
    categories: NDArray[np.int32]
    levels: tuple[int, ...]
    texts: NDArray[np.object_]
    sparse: csr_matrix | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Rows) -> Self:
        return replace(
            self,
            numbers=self.numbers[rows],
            categories=self.categories[rows],
            texts=self.texts[rows],
            sparse=None if self.sparse is None else self.sparse[rows],
        )
