"""Columns stretched by how much they matter, for learners that measure distances."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..problem.features import Features
from ..problem.labels import Labels
from .block import Block, Fitter
from .matrices import Floats, Matrix, side_by_side
from .relevance import standard_targets

_SAMPLE = 4000


@dataclass(frozen=True, eq=False)
class Weighted(Block):
    """Each column's share of the total variance is its importance to a small forest."""

    blocks: tuple[Block, ...]
    scales: Floats

    @classmethod
    def fit(cls, fitters: Sequence[Fitter], features: Features, labels: Labels) -> Self:
        from sklearn.ensemble import ExtraTreesRegressor

        blocks = tuple(fit(features, labels) for fit in fitters)
        rows = np.arange(0, len(features), -(-len(features) // _SAMPLE))
        X = _training_matrix(blocks, features, labels)[rows]
        scales = np.ones(X.shape[1])
        if X.size:
            forest = ExtraTreesRegressor(12, min_samples_leaf=5, max_features=0.4, random_state=0)
            shares = forest.fit(X, standard_targets(labels)[rows]).feature_importances_
            # Rounding can leave a useless column's importance just below zero.
            shares = shares.clip(0)
            if shares.sum() > 0:
                variances = X.var(axis=0)
                scales = np.sqrt(shares * variances.sum() / np.maximum(variances, 0.05))
        return cls(blocks, scales.astype(np.float32))

    def apply(self, features: Features) -> Matrix:
        return side_by_side([block.apply(features) for block in self.blocks]) * self.scales

    def apply_to_training(self, features: Features, labels: Labels) -> Matrix:
        return _training_matrix(self.blocks, features, labels) * self.scales


def _training_matrix(blocks: Sequence[Block], features: Features, labels: Labels) -> Matrix:
    return side_by_side([block.apply_to_training(features, labels) for block in blocks])
