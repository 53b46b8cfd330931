"""Which rows train and which validate."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .labels import Rows


@dataclass(frozen=True, eq=False)
class Split:
    """Index arrays, because a column of fold numbers cannot express forward chaining."""

    train: Rows
    valid: Rows
    repeat: int = 0


@dataclass(frozen=True, eq=False)
class Folds:
    """Every split of every repeat. Held-out rows are in none of them.

    `forward` marks time-ordered splits: each trains only on rows before those it validates, so
    the model that is served is refitted on `training` instead of averaging the fold models.
    """

    splits: tuple[Split, ...]
    holdout: Rows = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    forward: bool = False

    @cached_property
    def scored(self) -> Rows:
        """The rows that have out-of-fold predictions, ascending."""
        return _union(split.valid for split in self.splits)

    @cached_property
    def training(self) -> Rows:
        """The rows that a model may learn from, ascending."""
        return _union([self.scored, *(split.train for split in self.splits)])


def _union(row_sets: Iterable[Rows]) -> Rows:
    return np.flatnonzero(np.bincount(np.concatenate(list(row_sets))))
