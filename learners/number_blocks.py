"""Blocks made from numeric columns."""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from ..problem.features import Features
from ..problem.labels import Labels
from .block import MOST_CELLS, Block
from .matrices import Floats, Indices, Matrix, chunks, side_by_side
from .relevance import relevance

NARROW = 256
"""A sparse matrix with no more columns than this is treated as plain numbers."""

_SAMPLE = 20_000
_LARGEST = 1e30  # Safe in float32, which several libraries convert to.
_CHUNK_ROWS = 1024
_MOST_BINS = 16
_MOST_RAMPS = 400
_MOST_RATIO_COLUMNS = 8


def numbers_of(features: Features) -> Floats:
    if features.sparse is None or features.sparse.shape[1] > NARROW:
        return features.numbers
    return np.concatenate([features.numbers, features.sparse.toarray()], axis=1)


def count_numbers(features: Features) -> int:
    width = 0 if features.sparse is None else features.sparse.shape[1]
    return int(features.numbers.shape[1] + (width if width <= NARROW else 0))


def has_wide_matrix(features: Features) -> bool:
    return features.sparse is not None and features.sparse.shape[1] > NARROW


def bounded(features: Features) -> Floats:
    return numbers_of(features).clip(-_LARGEST, _LARGEST)


def _sample(features: Features) -> Floats:
    return bounded(features.take(np.arange(0, len(features), -(-len(features) // _SAMPLE))))


def _filled(numbers: Floats, fill: Floats) -> Floats:
    return np.where(np.isnan(numbers), fill, numbers)


def _medians(numbers: Floats) -> Floats:
    """Zero for a column of gaps. `np.nanmedian` would loop over a wide table's columns."""
    ordered, known = np.sort(numbers, axis=0), (~np.isnan(numbers)).sum(axis=0)
    middle = np.take_along_axis(ordered, np.stack([(known - 1) // 2, known // 2]), axis=0)
    return np.asarray(np.nan_to_num(middle.mean(axis=0)))


def _spread(numbers: Floats) -> Floats:
    spread = numbers.std(axis=0)
    return np.where(spread > 1e-12 * np.abs(numbers.mean(axis=0)), spread, 1.0)


@dataclass(frozen=True, eq=False)
class Plain(Block):
    """The numbers as they are, then category codes. Missing and unseen values are NaN."""

    dtype: str

    def apply(self, features: Features) -> Matrix:
        numbers, codes = bounded(features).astype(self.dtype, copy=False), features.categories
        if not codes.shape[1]:
            return numbers
        return side_by_side([numbers, np.where(codes < 0, np.nan, codes).astype(self.dtype)])


@dataclass(frozen=True, eq=False)
class WideMatrix(Block):
    """The user's own sparse matrix, as it is."""

    def apply(self, features: Features) -> Matrix:
        assert features.sparse is not None
        return features.sparse.astype(np.float64)


@dataclass(frozen=True, eq=False)
class _OfNumbers(Block):
    """Works through the rows in chunks, which keeps its temporary arrays small and fast."""

    @abstractmethod
    def columns_of(self, numbers: Floats) -> Matrix: ...

    def apply(self, features: Features) -> Matrix:
        numbers = numbers_of(features)
        first = self.columns_of(numbers[:_CHUNK_ROWS].clip(-_LARGEST, _LARGEST))
        if len(numbers) <= _CHUNK_ROWS:
            return first
        columns = np.empty((len(numbers), first.shape[1]), dtype=first.dtype)
        for rows in chunks(len(numbers), _CHUNK_ROWS):
            columns[rows] = self.columns_of(numbers[rows].clip(-_LARGEST, _LARGEST))
        return columns


@dataclass(frozen=True, eq=False)
class Standard(_OfNumbers):
    """Medians for gaps and a flag for each column that had any, then zero mean, unit variance."""

    medians: Floats
    flagged: Indices
    mean: Floats
    spread: Floats

    @classmethod
    def fit(cls, features: Features, labels: Labels) -> Self:
        numbers = bounded(features)
        medians, flagged = _medians(numbers), np.flatnonzero(np.isnan(numbers).any(axis=0))
        columns = side_by_side([_filled(numbers, medians), np.isnan(numbers[:, flagged])])
        return cls(medians, flagged, columns.mean(axis=0), _spread(columns))

    def columns_of(self, numbers: Floats) -> Matrix:
        columns = side_by_side([_filled(numbers, self.medians), np.isnan(numbers[:, self.flagged])])
        columns -= self.mean
        columns /= self.spread
        return np.clip(columns, -1e6, 1e6, out=columns)


@dataclass(frozen=True, eq=False)
class Robust(_OfNumbers):
    """Like `Standard`, with long tails drawn in so that outliers do not set the scale."""

    medians: Floats
    flagged: Indices
    unit: Floats
    mean: Floats
    spread: Floats

    @classmethod
    def fit(cls, features: Features, labels: Labels) -> Self:
        numbers = _sample(features)
        medians, flagged = _medians(numbers), np.flatnonzero(np.isnan(numbers).any(axis=0))
        centred = _filled(numbers, medians) - medians
        away = np.where(centred == 0, np.nan, np.abs(centred))
        unit = _medians(away) * np.maximum(2 * (centred != 0).mean(axis=0), 0.2)
        unit[unit == 0] = 1.0
        drawn_in = np.arcsinh(centred / unit)
        mean, spread = drawn_in.mean(axis=0), _spread(drawn_in)
        return cls(medians, flagged, unit, mean.astype(np.float32), spread.astype(np.float32))

    def columns_of(self, numbers: Floats) -> Matrix:
        centred = (_filled(numbers, self.medians) - self.medians) / self.unit
        scaled = np.arcsinh(np.clip(centred, -_LARGEST, _LARGEST).astype(np.float32))
        scaled = np.clip((scaled - self.mean) / self.spread, -6, 6)
        return side_by_side([scaled, np.isnan(numbers[:, self.flagged]).astype(np.float32)])


@dataclass(frozen=True, eq=False)
class Ramps(_OfNumbers):
    """Piecewise-linear bins: each output rises from 0 to 1 between two quantiles of a column."""

    columns: Indices
    low: Floats
    width: Floats
    medians: Floats
    offset: Floats

    @classmethod
    def fit(cls, features: Features, labels: Labels, centred: bool = True) -> Self:
        numbers = _sample(features)
        medians = _medians(numbers)
        numbers = _filled(numbers, medians)
        room = min(_MOST_RAMPS, MOST_CELLS // len(features)) // max(numbers.shape[1], 1)
        bins = max(min(_MOST_BINS, room, int(len(features) ** 0.5) // 4), 1)
        edges = [_edges(column, bins) for column in numbers.T]
        columns = np.repeat(np.arange(len(edges)), np.array([len(e) - 1 for e in edges], np.intp))
        low = np.concatenate([np.empty(0), *(e[:-1] for e in edges)])
        width = np.concatenate([np.empty(0), *map(np.diff, edges)])
        ramps = np.clip((numbers[:2000, columns] - low) / width, 0, 1)
        return cls(columns, low, width, medians, (ramps.mean(axis=0) * centred).astype(np.float32))

    def columns_of(self, numbers: Floats) -> Matrix:
        ramps = _filled(numbers, self.medians).take(self.columns, axis=1)
        ramps -= self.low
        ramps /= self.width
        return np.clip(ramps, 0, 1, out=ramps).astype(np.float32) - self.offset


def _edges(column: Floats, bins: int) -> Floats:
    ordered = np.sort(column)
    places = np.linspace(0, 1, bins + 1)
    edges = np.unique(ordered[(places * (len(ordered) - 1)).astype(np.intp)])
    if len(edges) <= bins // 2:
        # Mostly one value: spend the bins on the others.
        distinct = np.unique(ordered)
        edges = np.unique(distinct[(places * (len(distinct) - 1)).astype(np.intp)])
    return edges


@dataclass(frozen=True, eq=False)
class Ratios(_OfNumbers):
    """Ratios, products and differences of the most telling columns, which trees cannot form."""

    left: Indices
    right: Indices

    @classmethod
    def fit(cls, features: Features, labels: Labels) -> Self:
        rows = np.arange(0, len(features), -(-len(features) // _SAMPLE))
        numbers, sampled = numbers_of(features.take(rows)), labels.take(rows)
        worth = {}
        for index, column in enumerate(numbers.T):
            if len(edges := _edges(np.nan_to_num(column), _MOST_BINS)) > 2:
                worth[index] = relevance(np.searchsorted(edges, column), sampled)
        best = sorted(worth, key=lambda index: -worth[index])[:_MOST_RATIO_COLUMNS]
        pairs = list(combinations(best, 2))[: MOST_CELLS // (6 * len(features))]
        left, right = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        return cls(left, right)

    def columns_of(self, numbers: Floats) -> Matrix:
        left, right = numbers[:, self.left], numbers[:, self.right]
        with np.errstate(over="ignore"):
            ratios = left / np.where(right == 0, np.nan, right)
        columns = np.hstack([ratios, left * right, left - right])
        return columns.clip(-_LARGEST, _LARGEST).astype(np.float32)
