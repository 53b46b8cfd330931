"""Counting the words and character n-grams of text columns, with array operations alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..problem.features import Features
from ..problem.labels import Rows
from .hashing import Hashes, mix
from .matrices import Matrix

MOST_CHARACTERS = 4000
"""The rest of a longer text is not read."""

_CHUNK_CHARACTERS = 300_000
_GRAM_LENGTH, _GRAM_WIDTH = 4, 6
# Scripts written without spaces (Han, kana, Hangul): one character says as much as two letters.
_WIDE_RANGES = np.array([0x2E80, 0xD7B0, 0xF900, 0xFB00, 0x20000, 0x40000])
_ONE = np.uint64(1)


@dataclass(frozen=True, eq=False)
class Counts:
    """Rows by `tokens`, which ascend. A token's lowest bit is set if it is a word or word pair."""

    matrix: Matrix
    tokens: Hashes


@dataclass(frozen=True, eq=False)
class Counted(Features):
    """Features whose texts are already counted. Counting learns nothing, so folds share it."""

    counts: Counts | None = None

    def take(self, rows: Rows) -> Self:
        assert self.counts is not None
        return replace(
            super().take(rows), counts=Counts(self.counts.matrix[rows], self.counts.tokens)
        )


def counted(features: Features, counts: Counts | None = None) -> Features:
    if isinstance(features, Counted) or not features.texts.shape[1]:
        return features
    blocks = (features.numbers, features.categories, features.levels, features.texts)
    return Counted(*blocks, features.sparse, counts or counts_of(features))


def counts_of(features: Features) -> Counts:
    if isinstance(features, Counted) and features.counts is not None:
        return features.counts
    return join([count(features.texts[rows]) for rows in text_chunks(features.texts)])


def text_chunks(texts: NDArray[np.object_]) -> Iterator[slice]:
    """Runs of rows that are short enough to count in a moment and in little memory."""
    start = size = 0
    for row, cells in enumerate(texts.tolist()):
        if size >= _CHUNK_CHARACTERS:
            yield slice(start, row)
            start, size = row, 0
        size += sum(min(len(cell), MOST_CHARACTERS) + 3 for cell in cells)
    yield slice(start, len(texts))


def count(texts: NDArray[np.object_]) -> Counts:
    from pandas import factorize
    from scipy.sparse import csr_matrix

    found = [pair for j in range(texts.shape[1]) for pair in _tokens(texts[:, j], j)]
    columns, tokens = factorize(np.concatenate([hashes for _, hashes in found]), sort=True)
    rows = np.concatenate([rows for rows, _ in found])
    ones = np.ones(len(rows), dtype=np.float32)
    return Counts(csr_matrix((ones, (rows, columns)), shape=(len(texts), len(tokens))), tokens)


def join(parts: Sequence[Counts]) -> Counts:
    from scipy.sparse import csr_matrix, vstack

    if len(parts) == 1:
        return parts[0]
    tokens = np.sort(np.concatenate([part.tokens for part in parts]))
    tokens = tokens[np.concatenate([[True], tokens[1:] != tokens[:-1]])]
    widened = []
    for part in parts:
        matrix = part.matrix
        columns = np.searchsorted(tokens, part.tokens).astype(np.int32)[matrix.indices]
        shape = (matrix.shape[0], len(tokens))
        widened.append(csr_matrix((matrix.data, columns, matrix.indptr), shape=shape))
    return Counts(vstack(widened, format="csr"), tokens)


def _tokens(texts: NDArray[np.object_], column: int) -> Iterator[tuple[Rows, Hashes]]:
    """Row numbers and tokens: words, word pairs, and character n-grams up to `_GRAM_WIDTH` wide."""
    words = (text[:MOST_CHARACTERS].casefold().split() for text in texts)
    padded = [f" {' '.join(parts)} " if parts else "" for parts in words]
    points = np.frombuffer("".join(padded).encode("utf-32-le", "replace"), dtype="<u4")
    rows = np.repeat(np.arange(len(padded)), np.array([len(text) for text in padded], np.intp))
    wide = np.searchsorted(_WIDE_RANGES, points, side="right") % 2
    letters = mix(points.astype(np.uint64) + np.uint64((column + 1) << 32))

    grams, widths = letters, wide + 1
    yield rows, grams & ~_ONE
    for reach in range(1, _GRAM_LENGTH):
        grams, widths = mix(grams[:-1]) + letters[reach:], widths[:-1] + wide[reach:] + 1
        kept = (widths <= _GRAM_WIDTH) & (rows[:-reach] == rows[reach:])
        yield rows[reach:][kept], grams[kept] & ~_ONE

    inside = np.flatnonzero(np.strings.isalnum(points.view("<U1")) & (wide == 0))
    if len(inside):
        begins = np.concatenate([[True], np.diff(inside) > 1])
        starts = np.flatnonzero(begins)
        places = inside - inside[starts][begins.cumsum() - 1]
        hashes = np.add.reduceat(mix(letters[inside] + places.astype(np.uint64)), starts)
        owners = rows[inside[starts]]
        yield owners, hashes | _ONE
        together = owners[:-1] == owners[1:]
        yield owners[1:][together], (mix(hashes[:-1]) + hashes[1:])[together] | _ONE
