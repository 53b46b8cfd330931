"""Hashes of rows, to find one again in another file, and fingerprints of whole problems."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .columns import Kind
from .features import Features
from .folds import Folds
from .labels import Labels, Rows, Task
from .schema import Schema
from .spelling import MISSING_WORDS, loose_name
from .table import Table, as_table

# Spreadsheets keep 15 digits and pandas may misread the last one, so about 11 are compared.
_IGNORED_BITS = 16
_LARGEST_EXACT = 1e15
_SMALLEST_TIMESTAMP = 1e9
_FINGERPRINT_LENGTH = 16


def row_hashes(schema: Schema, table: Any, features: Features | None = None) -> NDArray[np.uint64]:
    """One for each row, from its features and target. Pass `features` if they are at hand."""
    table = as_table(table)
    features = schema.features(table) if features is None else features
    total = np.zeros(len(table), dtype=np.uint64)
    for name, hashes in _column_hashes(schema, table, features):
        total += _mixed(hashes ^ np.uint64(_hash_text(name)))
    if (matrix := features.sparse) is not None:
        entries = _mixed(_hash_numbers(matrix.data) ^ _mixed(matrix.indices.astype(np.uint64)))
        running = np.concatenate([np.zeros(1, dtype=np.uint64), np.cumsum(entries)])
        total += np.diff(running[matrix.indptr])
    return total


def _column_hashes(
    schema: Schema, table: Table, features: Features
) -> Iterable[tuple[str, NDArray[np.uint64]]]:
    encoder = schema.encoder
    for name, numbers in zip(encoder.number_names, features.numbers.T, strict=True):
        yield name, _hash_numbers(numbers)
    for column, texts in zip(encoder.of_kind(Kind.TEXT), features.texts.T, strict=True):
        yield column.name, np.fromiter(map(_hash_text, texts), np.uint64, len(texts))
    # By name and not by code, so that categories that training never saw still differ.
    for column in encoder.of_kind(Kind.CATEGORY):
        yield column.name, table.cells(column.name).convert(_hash_name, np.uint64)
    if schema.task in (Task.BINARY, Task.MULTICLASS):
        yield schema.targets[0], table.cells(schema.targets[0]).convert(_hash_name, np.uint64)
    else:
        for name, values in zip(schema.targets, schema.target.values(table).T, strict=True):
            yield name, _hash_numbers(values)


def _hash_text(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest())


def _hash_name(value: Any) -> int:
    name = loose_name(value)
    return _hash_text("" if name in MISSING_WORDS else name)


def _hash_numbers(numbers: NDArray[np.float64]) -> NDArray[np.uint64]:
    """As float32, so that such a copy of a row is known, unless that would merge ids or times."""
    size, whole = np.abs(numbers), numbers == np.rint(numbers)
    narrow = ~whole & (size < _SMALLEST_TIMESTAMP)
    numbers = np.where(np.isnan(numbers), np.inf, numbers)
    numbers[narrow] = numbers[narrow].astype(np.float32)
    bits = (numbers + 0.0).view(np.uint64)  # The sum turns -0.0 into 0.0.
    ignored = np.uint64(_IGNORED_BITS)
    rounded = (bits + np.uint64(1 << (_IGNORED_BITS - 1))) >> ignored << ignored
    return np.where(whole & (size < _LARGEST_EXACT), bits, rounded)


def _mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The finaliser of SplitMix64, in which each bit changes about half of the others."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def fingerprint_rows(labels: Labels, folds: Folds, source_rows: Rows) -> str:
    """What revisions must share for their out-of-fold predictions to be blended."""
    classes = [loose_name(label) for label in labels.classes]
    splits = (part for split in folds.splits for part in (split.train, split.valid, split.repeat))
    return _digest(
        *(labels.task, classes, labels.y, labels.weight, labels.groups, labels.time),
        *(source_rows, folds.holdout, folds.forward, *splits),
    )


def fingerprint_problem(
    rows_fingerprint: str, schema: Schema, features: Features, *settings: str | None
) -> str:
    """`settings` name the metric and the user's code."""
    columns = [(column.name, column.kind, column.levels) for column in schema.columns]
    matrix = features.sparse
    entries = (
        ()
        if matrix is None
        else (
            matrix.shape,
            matrix.data,
            *(a.astype(np.int64) for a in (matrix.indices, matrix.indptr)),
        )
    )
    arrays = (features.numbers, features.categories, features.texts.tolist(), *entries)
    return _digest(rows_fingerprint, schema.targets, columns, *arrays, *settings)


def _digest(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode())
            digest.update(np.ascontiguousarray(part).ravel().data)
        else:
            digest.update(json.dumps(part).encode())
    return digest.hexdigest()[:_FINGERPRINT_LENGTH]
