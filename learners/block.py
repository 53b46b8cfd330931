"""A fitted group of columns. A view is a few of them side by side."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from ..problem.features import Features
from ..problem.labels import Labels
from .matrices import Matrix
from .packing import Packed

MOST_CELLS = 40_000_000
"""Blocks that multiply columns make fewer of them on long tables, to stay near this size."""


@dataclass(frozen=True, eq=False)
class Block(Packed, ABC):
    @abstractmethod
    def apply(self, features: Features) -> Matrix: ...

    def apply_to_training(self, features: Features, labels: Labels) -> Matrix:
        """The columns of the rows that it was fitted on, which must not show their own labels."""
        return self.apply(features)


Fitter: TypeAlias = Callable[[Features, Labels], Block]
