"""The few operations that treat dense and sparse matrices alike."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Matrix: TypeAlias = Any
"""A two-dimensional NumPy array or a SciPy CSR matrix."""

Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]


def is_dense(matrix: Matrix) -> bool:
    return isinstance(matrix, np.ndarray)


def side_by_side(parts: Sequence[Matrix]) -> Matrix:
    """Dense only if every part is."""
    parts = [part for part in parts if part.shape[1]] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if all(map(is_dense, parts)):
        return np.concatenate(parts, axis=1)
    from scipy.sparse import csr_matrix, hstack

    return hstack([csr_matrix(part) for part in parts], format="csr")


def without_empty_columns(matrix: Matrix) -> tuple[Matrix, Indices]:
    """A sparse matrix's columns that have an entry, and their numbers."""
    from scipy.sparse import csr_matrix

    used = np.zeros(matrix.shape[1], dtype=bool)
    used[matrix.indices] = True
    columns, places = np.flatnonzero(used), used.cumsum(dtype=np.int32) - 1
    parts = (matrix.data, places[matrix.indices], matrix.indptr)
    return csr_matrix(parts, shape=(matrix.shape[0], len(columns))), columns


def rows_are_alike(matrix: Matrix) -> bool:
    """Whether a dense matrix has one row over and over. Most show otherwise within a few rows."""
    return is_dense(matrix) and all(
        np.array_equal(part, np.broadcast_to(matrix[0], part.shape), equal_nan=True)
        for part in (matrix[rows] for rows in chunks(len(matrix), 64))
    )


def size_in_bytes(matrix: Matrix) -> int:
    return int(matrix.nbytes if is_dense(matrix) else matrix.data.nbytes + matrix.indices.nbytes)


def chunks(rows: int, size: int) -> Iterator[slice]:
    """Slices that cover `rows`; one empty slice for none, so that results keep their shape."""
    size = max(size, 1)
    return (slice(start, start + size) for start in range(0, max(rows, 1), size))


def squared_distances(X: Floats, points: Floats, point_norms: Floats) -> Floats:
    distances: Floats = X @ points.T
    distances *= -2
    distances += point_norms
    distances += np.einsum("ij,ij->i", X, X)[:, None]
    return np.maximum(distances, 0, out=distances)
