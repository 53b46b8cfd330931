"""From a table's columns to `Features`, the same way in training and in prediction."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .columns import Column, Kind, category_column, infer_column, texts_of, without_infinities
from .errors import StackyardError, listed, nearest
from .features import Features
from .table import Table, as_table, require_columns

_MOST_HINTS = 5
_EXAMPLES: dict[Kind, object] = {
    Kind.NUMBER: 0.0,
    Kind.BOOLEAN: False,
    Kind.DATE: "2000-01-01",
    Kind.CATEGORY: "example",
    Kind.TEXT: "example",
}


@dataclass(frozen=True)
class Encoder:
    """`sparse_width` is set, in place of `columns`, where training had a sparse matrix.

    Methods that take a table also take whatever `as_table` does.
    """

    columns: tuple[Column, ...]
    sparse_width: int | None = None

    @classmethod
    def fit(cls, table: Any, text: Collection[str] = (), categorical: Collection[str] = ()) -> Self:
        """Decide the kind of every column."""
        table = as_table(table)
        if table.sparse is not None:
            return cls((), table.sparse.shape[1])
        require_columns([*text, *categorical], table.positions, table.source)
        return cls(tuple(fit_column(table, name, text, categorical) for name in table.positions))

    def of_kind(self, *kinds: Kind) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.kind in kinds)

    @cached_property
    def number_names(self) -> tuple[str, ...]:
        """A name for each column of `Features.numbers`."""
        return tuple(name for column in self.columns for name in column.number_names)

    def features(self, table: Any, fix: str = "") -> Features:
        """`fix` ends the message about a value that does not suit its column."""
        table = as_table(table)
        sparse = None
        if self.sparse_width is None:
            table = self.named(table)
        else:
            sparse = self._matrix(table)
        categorical, textual = self.of_kind(Kind.CATEGORY), self.of_kind(Kind.TEXT)
        numbers = np.empty((len(table), len(self.number_names)))
        categories = np.empty((len(table), len(categorical)), dtype=np.int32)
        texts = np.empty((len(table), len(textual)), dtype=object)
        start = 0
        for column in self.of_kind(Kind.NUMBER, Kind.BOOLEAN, Kind.DATE):
            block = column.numbers(table.cells(column.name), fix)
            numbers[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        without_infinities(numbers)
        for position, column in enumerate(categorical):
            categories[:, position] = column.codes(table.cells(column.name))
        for position, column in enumerate(textual):
            texts[:, position] = texts_of(table.cells(column.name))
        levels = tuple(len(column.levels) for column in categorical)
        return Features(numbers, categories, levels, texts, sparse)

    def named(self, table: Table) -> Table:
        """The table with every feature column, an array's being known by position."""
        if table.sparse is not None:
            table = as_table(table.sparse.toarray(), table.source)
        names = [column.name for column in self.columns]
        if table.unnamed:
            _check_width(table, len(table.positions), len(names))
            return replace(table, frame=table.frame.set_axis(names, axis=1), unnamed=False)
        require_features(names, table.positions, table.source)
        return table

    def warnings(self, table: Any) -> list[str]:
        """A line for each feature column that is empty, or mostly holds levels new to the model."""
        table = as_table(table)
        if self.sparse_width is not None or not len(table):
            return []
        table = self.named(table)
        doubts = (column.doubt(table.cells(column.name)) for column in self.columns)
        return list(filter(None, doubts))

    def _matrix(self, table: Table) -> Any:
        from scipy.sparse import csr_matrix

        given = table.sparse
        if given is None:
            dense = Encoder(tuple(Column(name, Kind.NUMBER) for name in table.positions))
            given = dense.features(table).numbers
        _check_width(table, given.shape[1], self.sparse_width)
        matrix = csr_matrix(given, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        # A sparse matrix has one way to say that a value is absent.
        matrix.data[~np.isfinite(matrix.data)] = 0
        matrix.eliminate_zeros()
        return matrix

    def to_frame(self, features: Features) -> pd.DataFrame:
        """Clean, typed columns that encode to the same features; a sparse matrix stays one."""
        if self.sparse_width is not None:
            return features.sparse
        numbers = iter(features.numbers.T)
        codes, texts = iter(features.categories.T), iter(features.texts.T)
        frame: dict[str, Any] = {}
        for column in self.columns:
            parts = [next(numbers) for _ in column.number_names]
            if column.kind is Kind.CATEGORY:
                frame[column.name] = np.array([*column.levels, np.nan], dtype=object)[next(codes)]
            elif column.kind is Kind.TEXT:
                frame[column.name] = next(texts)
            elif column.kind is Kind.DATE:
                frame[column.name] = pd.to_datetime(np.round(parts[0] * 1e6), unit="us")
            else:
                frame[column.name] = parts[0]
        return pd.DataFrame(frame, index=range(len(features)))

    def example(self) -> pd.DataFrame:
        """A valid row that holds nothing from the training table."""
        if self.sparse_width is not None:
            return pd.DataFrame(np.zeros((1, self.sparse_width))).add_prefix("x")
        return pd.DataFrame({column.name: [_EXAMPLES[column.kind]] for column in self.columns})

    def to_json(self) -> str:
        columns = [asdict(replace(c, levels=())) | {"levels": c.levels} for c in self.columns]
        return json.dumps({"columns": columns, "sparse_width": self.sparse_width})

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = json.loads(text)
        columns = (
            Column(**column | {"kind": Kind(column["kind"]), "levels": tuple(column["levels"])})
            for column in stored["columns"]
        )
        return cls(tuple(columns), stored["sparse_width"])


def fit_column(
    table: Table, name: str, text: Collection[str], categorical: Collection[str]
) -> Column:
    if name in text:
        return Column(name, Kind.TEXT)
    return (category_column if name in categorical else infer_column)(table.cells(name))


def require_features(needed: Collection[str], present: Collection[str], source: str) -> None:
    if not (missing := [name for name in needed if name not in present]):
        return
    spare = set(present) - set(needed)
    pairs = ((nearest(name, spare), name) for name in missing[:_MOST_HINTS])
    renames = [f"'{near}' to '{name}'" for near, name in pairs if near]
    columns, them = ("a column", "it") if len(missing) == 1 else ("columns", "them")
    names = listed(f"'{name}'" for name in missing)
    fix = f"Add {them}, or rename {listed(renames)}." if renames else f"Add {them}."
    raise StackyardError(f"{source} lacks {columns} that the model needs: {names}. {fix}")


def _check_width(table: Table, given: int, trained: int | None) -> None:
    if given != trained:
        raise StackyardError(
            f"There are {given} unnamed columns in {table.source}, and training had {trained}. "
            "Pass the same columns, in the same order."
        )
