"""Blocks made from categories, integer-coded columns, and pairs of them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..problem.features import Features
from ..problem.labels import Labels
from .block import MOST_CELLS, Block
from .hashing import Hashes, mix
from .inner import inner_splits
from .matrices import Floats, Indices, Matrix
from .packing import Packed
from .relevance import relevance, standard_targets

DENSE_LEVELS = 200
"""One-hot columns are dense up to this many, and sparse beyond."""

_SAMPLE = 20_000
_MOST_PAIRED = 12
_MOST_ENCODED = 160
_SMOOTHING = 8.0
_FEW_KEYS = 500  # For fewer, a binary search is done before pandas has checked its input.


def coded_columns(features: Features) -> Indices:
    """Numeric columns of repeated whole numbers, which may be codes rather than amounts."""
    numbers = np.nan_to_num(features.numbers[:: -(-len(features) // _SAMPLE)])
    whole = np.flatnonzero((numbers == np.rint(numbers)).all(axis=0))
    coded = [j for j in whole if 2 < len(np.unique(numbers[:, j])) <= 0.6 * len(numbers)]
    return np.array(coded, dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Keys(Packed):
    """Hashes of the values in single columns and pairs, distinct between them.

    `left` and `right` index `categories` followed by `coded`, and are equal for a single column.
    """

    categories: Indices
    coded: Indices
    left: Indices
    right: Indices

    @classmethod
    def of_categories(cls, features: Features, more_levels_than: int = 0) -> Self:
        chosen = np.flatnonzero(np.array(features.levels) > more_levels_than)
        return cls(chosen, np.empty(0, np.intp), np.arange(len(chosen)), np.arange(len(chosen)))

    @classmethod
    def of_discrete(cls, features: Features, labels: Labels, pairs: bool, most: int) -> Self:
        """Categories and coded columns, then their pairs, the most telling first."""
        categories, coded = np.arange(len(features.levels)), coded_columns(features)
        every = np.arange(len(categories) + len(coded))
        rows = np.arange(0, len(features), -(-len(features) // _SAMPLE))
        hashes, sampled = (
            cls(categories, coded, every, every)(features.take(rows)),
            labels.take(rows),
        )
        worth = [relevance(np.unique(h, return_inverse=True)[1], sampled) for h in hashes.T]
        ranked = np.argsort(-np.array(worth), kind="stable")
        chosen = [(j, j) for j in ranked]
        if pairs:
            places = sorted(combinations(range(min(len(ranked), _MOST_PAIRED)), 2), key=sum)
            chosen += [(ranked[a], ranked[b]) for a, b in places]
        most = max(min(most, MOST_CELLS // (4 * len(features))), 1)
        left, right = np.array(chosen[:most], dtype=np.intp).reshape(-1, 2).T
        return cls(categories, coded, left, right)

    def __call__(self, features: Features) -> Hashes:
        coded = features.numbers[:, self.coded]
        # Adding zero, and one stand-in for every NaN, give equal values equal bits.
        coded = np.where(np.isnan(coded), np.inf, coded + 0.0)
        bits = np.hstack([features.categories[:, self.categories], coded]).view(np.uint64)
        hashes = mix(bits)
        hashes += np.arange(bits.shape[1], dtype=np.uint64)
        hashes = mix(hashes)
        return hashes.take(self.left, axis=1) * np.uint64(3) + hashes.take(self.right, axis=1)


@dataclass(frozen=True, eq=False)
class Levels(Packed):
    """The keys that training saw often enough, numbered. Any other has the number -1."""

    keys: Keys
    known: Hashes

    @classmethod
    def fit(cls, keys: Keys, features: Features, fewest: int = 1, most: int | None = None) -> Self:
        known, counts = np.unique(keys(features), return_counts=True)
        kept = np.flatnonzero(counts >= fewest)
        if most is not None:
            kept = kept[np.argsort(-counts[kept], kind="stable")[:most]]
        return cls(keys, known[kept])

    @cached_property
    def _order(self) -> NDArray[np.intp]:
        return np.argsort(self.known)

    @cached_property
    def _index(self) -> Any:
        from pandas import Index

        return Index(self.known)

    def __call__(self, features: Features) -> NDArray[np.intp]:
        hashes = self.keys(features)
        if hashes.size < _FEW_KEYS and len(self.known):
            places = self.known.searchsorted(hashes, sorter=self._order)
            places = self._order.take(places, mode="clip")
            return np.where(self.known[places] == hashes, places, -1)
        return np.asarray(self._index.get_indexer(hashes.ravel())).reshape(hashes.shape)


@dataclass(frozen=True, eq=False)
class OneHot(Block):
    levels: Levels
    dense: bool

    @classmethod
    def fit_all(cls, features: Features, labels: Labels) -> Self:
        levels = Levels.fit(Keys.of_categories(features), features)
        return cls(levels, len(levels.known) <= min(DENSE_LEVELS, MOST_CELLS // len(features)))

    @classmethod
    def fit_commonest(cls, features: Features, labels: Labels) -> Self:
        most = min(DENSE_LEVELS, MOST_CELLS // len(features))
        return cls(Levels.fit(Keys.of_categories(features), features, most=most), dense=True)

    @classmethod
    def fit_pairs(cls, features: Features, labels: Labels) -> Self:
        keys = Keys.of_discrete(features, labels, pairs=True, most=_MOST_ENCODED)
        most = MOST_CELLS // (40 * labels.n_outputs)
        return cls(Levels.fit(keys, features, fewest=2, most=most), dense=False)

    def apply(self, features: Features) -> Matrix:
        codes, width = self.levels(features), len(self.levels.known)
        if self.dense:
            ones = np.zeros((len(codes), width + 1), dtype=np.float32)
            ones[np.arange(len(codes))[:, None], codes] = 1
            return ones[:, :width]
        from scipy.sparse import csr_matrix

        codes.sort(axis=1)
        known = codes >= 0
        starts = np.concatenate([[0], known.sum(axis=1).cumsum()])
        return csr_matrix(
            (np.ones(starts[-1], np.float32), codes[known], starts), shape=(len(codes), width)
        )


@dataclass(frozen=True, eq=False)
class TargetMeans(Block):
    """For each key, its shrunken mean of each standardised target, and how common it is.

    `table` has a row for each level, and a last row of zeros for unseen keys.
    """

    levels: Levels
    table: Floats

    @classmethod
    def fit(cls, keys: Keys, features: Features, labels: Labels) -> Self:
        levels = Levels.fit(keys, features)
        codes, targets = levels(features), standard_targets(labels)
        return cls(levels, _table(codes, targets, _weights(labels), len(levels.known), 1.0))

    @classmethod
    def fit_categories(cls, features: Features, labels: Labels, more_levels_than: int = 2) -> Self:
        return cls.fit(Keys.of_categories(features, more_levels_than), features, labels)

    @classmethod
    def fit_discrete(cls, features: Features, labels: Labels, pairs: bool = False) -> Self:
        most = _MOST_ENCODED // (standard_targets(labels).shape[1] + 1)
        return cls.fit(Keys.of_discrete(features, labels, pairs, most), features, labels)

    def apply(self, features: Features) -> Matrix:
        return _side_by_side(self.table.take(self.levels(features), axis=0))

    def apply_to_training(self, features: Features, labels: Labels) -> Matrix:
        codes, size = self.levels(features), len(self.levels.known)
        targets, weights = standard_targets(labels), _weights(labels)
        encoded = np.zeros((*codes.shape, self.table.shape[1]), dtype=np.float32)
        for split in inner_splits(labels) if size else ():
            if len(seen := split.train):
                table = _table(
                    codes[seen], targets[seen], weights[seen], size, len(codes) / len(seen)
                )
                encoded[split.valid] = table.take(codes[split.valid], axis=0)
        if labels.groups is None and labels.time is None:
            # Counts hold no labels, so leaving out the row itself is enough, and less noisy.
            others = np.bincount(codes.ravel(), minlength=size) - 1
            encoded[:, :, -1] = _commonness(others)[codes]
        return _side_by_side(encoded)


def _side_by_side(encoded: Floats) -> Floats:
    return encoded.reshape(len(encoded), encoded.shape[1] * encoded.shape[2])


def _weights(labels: Labels) -> Floats:
    return np.ones(len(labels)) if labels.weight is None else labels.weight / labels.weight.mean()


def _commonness(counts: NDArray[Any]) -> Floats:
    return np.asarray(np.log1p(counts) / 4)


def _table(codes: Indices, targets: Floats, weights: Floats, size: int, growth: float) -> Floats:
    flat, width = codes.ravel(), codes.shape[1]
    # Centring on these rows alone keeps other rows' labels out, even through the overall mean.
    targets = targets - np.average(targets, axis=0, weights=weights)
    mass = np.bincount(flat, np.repeat(weights, width), size + 1) + _SMOOTHING
    means = [np.bincount(flat, np.repeat(t * weights, width), size + 1) / mass for t in targets.T]
    counts = np.bincount(flat, minlength=size + 1) * growth
    return np.stack([*means, _commonness(counts)], axis=1).astype(np.float32)
