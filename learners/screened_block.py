"""The few columns of a wide table that say most about the labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..problem.features import Features
from ..problem.labels import Labels
from .block import Block, Fitter
from .matrices import Floats, Indices, Matrix, side_by_side
from .number_blocks import bounded, count_numbers, numbers_of
from .relevance import standard_targets

MOST_SCREENED = 100
_FEWEST = 10
_MOST_CELLS, _FEWEST_ROWS = 8_000_000, 2000
_FALSE_DISCOVERIES = 0.1
_ROUNDS = 4
_RIDGE = 0.05


@dataclass(frozen=True, eq=False)
class Screened(Block):
    """Other blocks, which see only some of the numbers."""

    columns: Indices
    blocks: tuple[Block, ...]

    @classmethod
    def fit(cls, fitters: Sequence[Fitter], features: Features, labels: Labels) -> Self:
        most = max(_MOST_CELLS // max(count_numbers(features), 1), _FEWEST_ROWS)
        rows = np.random.default_rng(0).permutation(len(features))[:most]
        columns = telling_columns(bounded(features.take(rows)), standard_targets(labels)[rows])
        narrow = _narrowed(features, columns)
        return cls(columns, tuple(fit(narrow, labels) for fit in fitters))

    def apply(self, features: Features) -> Matrix:
        narrow = _narrowed(features, self.columns)
        return side_by_side([block.apply(narrow) for block in self.blocks])

    def apply_to_training(self, features: Features, labels: Labels) -> Matrix:
        narrow = _narrowed(features, self.columns)
        return side_by_side([block.apply_to_training(narrow, labels) for block in self.blocks])


def _narrowed(features: Features, columns: Indices) -> Features:
    numbers = np.asarray(numbers_of(features)[:, columns], dtype=np.float64)
    return replace(features, numbers=numbers, sparse=None)


def telling_columns(numbers: Floats, targets: Floats) -> Indices:
    """Those whose value, or whose distance from the mean, goes with a target by more than chance.

    Strong columns hide weak ones, so each round looks at what those chosen leave unexplained.
    """
    values = _standardised(numbers)
    signals, chosen = (values, _standardised(np.abs(values))), np.empty(0, dtype=np.intp)
    for turn in range(_ROUNDS):
        known = np.hstack([signal[:, chosen] for signal in signals])
        gram = known.T @ known + _RIDGE * len(known) * np.eye(known.shape[1])
        left = _standardised(targets - known @ np.linalg.solve(gram, known.T @ targets))
        z = np.abs(np.hstack([signal.T @ left for signal in signals])) / np.sqrt(len(left))
        order = np.argsort(-z.max(axis=1), kind="stable")
        order = order[~np.isin(order, chosen)]
        if not (found := _count_discoveries(z[order])):
            return np.union1d(chosen, order[: max(_FEWEST - len(chosen), 0)])
        # Half of the room is kept for later rounds: the strongest columns may all be alike.
        room = (MOST_SCREENED - len(chosen)) // (1 if turn == _ROUNDS - 1 else 2)
        chosen = np.union1d(chosen, order[: min(found, room)])
    return chosen


def _count_discoveries(z: Floats) -> int:
    """Benjamini and Hochberg's rule. Each row holds one column's tests, the strongest row first."""
    from scipy.special import erfc

    chance = z.size * erfc(z.max(axis=1).astype(np.float64) / np.sqrt(2))
    passing = np.flatnonzero(chance <= _FALSE_DISCOVERIES * np.arange(1, len(z) + 1))
    return int(passing.max(initial=-1)) + 1


def _standardised(numbers: Floats) -> Floats:
    """Gaps are zero, and outliers are drawn in."""
    known = ~np.isnan(numbers)
    mean = np.sum(numbers, axis=0, where=known) / known.sum(axis=0).clip(1)
    centred = np.where(known, numbers - mean, 0)
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(numbers))
    centred /= np.where(spread > 1e-12 * np.abs(mean), spread, np.inf)
    return np.asarray(centred.astype(np.float32).clip(-4, 4))
