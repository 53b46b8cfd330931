"""Match a file's rows to the wanted ones: by id, by position in the table, or by order."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..model.blend_combiners import Array
from ..problem.errors import StackyardError, listed
from ..problem.labels import Rows
from ..problem.spelling import name_of
from ..problem.table import Table

ROW_COLUMN = "row"


@dataclass(frozen=True, eq=False)
class RowKeys:
    """The rows that predictions are wanted for, and how a file may refer to them.

    `ids` are as text. Without them, a file has a row for each of `n_rows`, or of `needed`, or of
    the table that `source_rows` index. Those are what a `row` column holds.
    """

    n_rows: int
    ids: Array | None = None
    id_column: str | None = None
    needed: Rows | None = None
    source_rows: Rows | None = None

    @property
    def wanted(self) -> Rows:
        return np.arange(self.n_rows) if self.needed is None else self.needed

    def column_in(self, table: Table) -> str | None:
        """The column that the table is joined on. None where it is matched by order."""
        if self.ids is not None and (column := id_column_in(table, self.id_column)):
            return column
        return ROW_COLUMN if ROW_COLUMN in table.positions else None

    def marked(self, table: Table, marks: Array) -> Array | None:
        """Which of all rows the table has and marks. None if its order cannot tell."""
        if (column := self.column_in(table)) is None:
            return marks if len(table) == self.n_rows else None
        given = table.cells(column).convert(name_of, object)[marks]
        return np.asarray(pd.Index(self._names_in(table, column), dtype=object).isin(given))

    def _is_id(self, table: Table, column: str) -> bool:
        return self.ids is not None and column == id_column_in(table, self.id_column)

    def _names_in(self, table: Table, column: str) -> Array:
        if self.ids is not None and self._is_id(table, column):
            return self.ids
        rows = np.arange(self.n_rows) if self.source_rows is None else self.source_rows
        return rows.astype(str).astype(object)

    def locate(self, table: Table) -> Rows:
        """For each wanted row, its position in the table."""
        if (column := self.column_in(table)) is not None:
            return self._join(table, column, self._names_in(table, column))
        wanted = self.wanted
        if len(table) == self.n_rows:
            return wanted
        if len(table) == len(wanted):
            return np.arange(len(wanted))
        if self.source_rows is not None and len(table) == self.source_rows.max() + 1:
            return self.source_rows[wanted]
        join = f", or add the column '{self.id_column}'" if self.ids is not None else ""
        header = table.delimiter is not None and len(table) + 1 in (self.n_rows, len(wanted))
        hint = " Its first line is read as a header: add one if it has none." if header else ""
        raise StackyardError(
            f"{table.source} has {len(table):,} rows, and {self.n_rows:,} are expected. "
            f"Give one for each, in the same order{join}.{hint}"
        )

    def _join(self, table: Table, column: str, ids: Array) -> Rows:
        wanted, is_id = ids[self.wanted], self._is_id(table, column)
        hint = "" if is_id else f" ('{ROW_COLUMN}' is the position in the table, from 0)"
        given = pd.Index(table.frame[column].to_numpy(object, na_value=""), dtype=object)
        if len(given) == len(wanted) and given.is_unique and np.array_equal(given, wanted):
            return np.arange(len(wanted))
        given = pd.Index(table.cells(column).convert(name_of, object), dtype=object)
        if given.has_duplicates:
            _refuse(
                table, column, "repeats", given[given.duplicated()].unique(), f"Keep one each{hint}"
            )
        if (index := pd.Index(wanted, dtype=object)).has_duplicates:
            raise StackyardError(
                f"The column '{column}' repeats {listed(index[index.duplicated()][:3])} in the "
                f"data, so {table.source} cannot be joined on it. Use an id that is unique."
            )
        positions: Rows = given.get_indexer(index)
        if (positions < 0).any():
            _refuse(table, column, "lacks", wanted[positions < 0], f"Give a row for each{hint}")
        extra = given[~given.isin(ids)] if len(given) > len(wanted) else given[:0]
        if not is_id and self.source_rows is not None:
            # The table's rows without a label have positions that the experiment does not know.
            extra = extra[np.array([not name.isdecimal() for name in extra], dtype=bool)]
        if len(extra):
            _refuse(table, column, "has unknown", extra, f"Remove those rows{hint}")
        return positions


def _refuse(table: Table, column: str, fault: str, ids: Any, fix: str) -> None:
    raise StackyardError(
        f"{table.source} {fault} ids in column '{column}' ({len(ids):,}, such as "
        f"{listed(ids[:3])}). {fix}."
    )


def id_column_in(table: Table, name: str | None) -> str | None:
    """The table's spelling of the id column, which may differ in case."""
    if name is None or name in table.positions:
        return name
    return next((own for own in table.positions if own.casefold() == name.casefold()), None)
