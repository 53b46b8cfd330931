"""Blocks made from text."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..problem.features import Features
from ..problem.labels import Labels
from .block import Block
from .hashing import Hashes
from .inner import inner_splits
from .matrices import Floats, Matrix
from .relevance import standard_targets
from .tokens import counts_of

_WORD_WEIGHT = 2.0  # A word comes with a dozen n-grams, which would drown it.
_SCORED_TOKENS = 50_000
_MOST_SCORES = 32
_ROWS_OF_DOUBT, _LEAST_LEANING = 3, 0.05


@dataclass(frozen=True, eq=False)
class TfIdf(Block):
    """Sparse, with logarithmic counts and rows of unit length. `tokens` ascend."""

    tokens: Hashes
    weights: Floats

    @classmethod
    def fit(cls, features: Features, most: int) -> Self:
        counts = counts_of(features)
        rows_with = np.bincount(counts.matrix.indices, minlength=len(counts.tokens))
        kept = np.flatnonzero(rows_with >= 2)
        kept = np.sort(kept[np.argsort(-rows_with[kept], kind="stable")[:most]])
        tokens = counts.tokens[kept]
        # The root of the usual weight, which overrates the many rare n-grams.
        rarity = np.sqrt(np.log((1 + len(features)) / (1 + rows_with[kept])) + 1)
        return cls(tokens, (rarity * np.where(tokens % 2, _WORD_WEIGHT, 1)).astype(np.float32))

    def stressed(self, features: Features, labels: Labels) -> Self:
        """With more weight on the tokens whose rows' labels are far from the mean."""
        holds, truth, weights = self.apply(features).sign(), labels.perfect_scores, _weights(labels)
        centred = truth - np.average(truth, axis=0, weights=weights)
        means = (
            holds.T @ (centred * weights[:, None]) / (holds.T @ weights + _ROWS_OF_DOUBT)[:, None]
        )
        variance = np.average(centred**2, axis=0, weights=weights).sum()
        leaning = np.sqrt((means**2).sum(axis=1) / (variance or 1))
        return replace(
            self, weights=(self.weights * np.sqrt(leaning + _LEAST_LEANING)).astype(np.float32)
        )

    def apply(self, features: Features) -> Matrix:
        from scipy.sparse import csr_matrix

        shape = (len(features), len(self.tokens))
        if not len(self.tokens):
            return csr_matrix(shape, dtype=np.float32)
        counts = counts_of(features)
        places = np.minimum(np.searchsorted(self.tokens, counts.tokens), len(self.tokens) - 1)
        known = np.flatnonzero((self.tokens[places] == counts.tokens)[counts.matrix.indices])
        columns = places[counts.matrix.indices[known]]
        starts = np.searchsorted(known, counts.matrix.indptr)
        values = (1 + np.log(counts.matrix.data[known])) * self.weights[columns]
        rows = np.repeat(np.arange(len(features)), np.diff(starts))
        values /= np.sqrt(np.bincount(rows, values**2))[rows]
        return csr_matrix((values, columns, starts), shape=shape)


@dataclass(frozen=True, eq=False)
class TextScores(Block):
    """Text as a few dense columns: how strongly its tokens lean to each class, or to high values.

    This is a target encoding, so training rows get theirs from other rows.
    """

    tfidf: TfIdf
    leanings: Floats

    @classmethod
    def fit(cls, features: Features, labels: Labels) -> Self:
        tfidf = TfIdf.fit(features, _SCORED_TOKENS)
        return cls(tfidf, _leanings(tfidf.apply(features), *_targets(labels)))

    def apply(self, features: Features) -> Matrix:
        return self.tfidf.apply(features) @ self.leanings

    def apply_to_training(self, features: Features, labels: Labels) -> Matrix:
        X, (targets, weights) = self.tfidf.apply(features), _targets(labels)
        scores = np.zeros((len(features), targets.shape[1]), dtype=np.float32)
        for split in inner_splits(labels):
            if len(seen := split.train):
                leanings = _leanings(X[seen], targets[seen], weights[seen])
                scores[split.valid] = X[split.valid] @ leanings
        return scores


def _targets(labels: Labels) -> tuple[Floats, Floats]:
    return standard_targets(labels, _MOST_SCORES), _weights(labels)


def _weights(labels: Labels) -> Floats:
    return np.ones(len(labels)) if labels.weight is None else labels.weight / labels.weight.mean()


def _leanings(X: Matrix, targets: Floats, weights: Floats) -> Floats:
    centred = targets - np.average(targets, axis=0, weights=weights)
    means = X.T @ (centred * weights[:, None]) / (X.T @ weights + 0.3)[:, None]
    return np.asarray(means / 2, dtype=np.float32)
