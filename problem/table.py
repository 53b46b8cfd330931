"""Rows and named columns, from a file or from Python, before anything is decided about them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from .errors import StackyardError, listed, suggestion
from .labels import Rows
from .limits import check_width
from .spelling import BadValueError, composed

DATE_ORDERS = ("dmy", "mdy", "ymd")
_FEW_ROWS = 32
_SAMPLE_ROWS = 1_000
_LONGEST_SHOWN = 40


@dataclass(frozen=True)
class ReadOptions:
    """What a file cannot say about itself."""

    decimal: str | None = None
    encoding: str | None = None
    date_order: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise StackyardError(f"--decimal must be '.' or ',', not '{self.decimal}'.")
        if self.date_order not in (None, *DATE_ORDERS):
            raise StackyardError(
                f"--date-order must be one of {listed(DATE_ORDERS)}, not '{self.date_order}'."
            )


@dataclass(frozen=True, eq=False)
class Table:
    """`frame` holds values as they came: from a delimited file, all text (see `numbers_of`).

    Its index counts the rows of the source. `delimiter` is set for a delimited file, `unnamed`
    for an array whose columns are known by position, and `sparse` in place of any columns.
    """

    frame: pd.DataFrame
    source: str = "the table"
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: tuple[str, ...] = ()
    delimiter: str | None = None
    unnamed: bool = False
    sparse: Any = None

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.frame.columns.tolist())}

    def take(self, rows: Rows) -> Self:
        sparse = None if self.sparse is None else self.sparse[rows]
        return replace(self, frame=self.frame.iloc[rows], sparse=sparse)

    def cells(self, name: str) -> Cells:
        if name not in self.positions:
            require_columns([name], self.positions, self.source)
        if len(self) <= _FEW_ROWS:
            return Cells(self, name, self._objects[self.positions[name]])
        return Cells(self, name, self.frame[name])

    @cached_property
    def _objects(self) -> list[list[Any]]:
        # Taking a column out of a frame costs more than converting a few of its values.
        columns: list[list[Any]] = self.frame.to_numpy(dtype=object).T.tolist()
        return columns


class Cells:
    """One column. Each distinct value is converted once, however many rows hold it."""

    def __init__(self, table: Table, name: str, values: pd.Series | list[Any]) -> None:
        self.table, self.name, self.values = table, name, values

    @property
    def dtype_kind(self) -> str:
        """NumPy's letter for the column's type; "O" where values must be looked at one by one."""
        return "O" if isinstance(self.values, list) else str(self.values.dtype.kind)

    @property
    def arrow_texts(self) -> Any:
        """A long column of text as an Arrow array, to convert without a Python call for each."""
        is_text = not isinstance(self.values, list) and self.values.dtype.type is str
        return pa.array(self.values) if is_text else None

    @cached_property
    def distinct(self) -> tuple[list[Any], Rows]:
        """Values, and which of them each row holds. A short column may repeat some."""
        values = self.values
        if not isinstance(values, list):
            try:
                codes, uniques = pd.factorize(values, use_na_sentinel=False)
            except (TypeError, NotImplementedError):  # Lists and records, to be named later.
                values = values.tolist()
            else:
                return uniques.tolist(), codes
        return values, np.arange(len(values))

    @cached_property
    def sample(self) -> list[Any]:
        """Values spread over the whole column."""
        if isinstance(self.values, list):
            return self.values
        return list(self.values.iloc[:: len(self.values) // _SAMPLE_ROWS + 1].tolist())

    def convert(self, function: Callable[[Any], Any], dtype: DTypeLike) -> NDArray[Any]:
        values, codes = self.distinct
        converted: list[Any] = []
        try:
            converted.extend(map(function, values))
        except BadValueError as error:
            raise self.error(int(np.argmax(codes == len(converted))), str(error)) from None
        return np.array(converted, dtype=dtype)[codes]

    def error(self, row: int, reason: str) -> StackyardError:
        values, codes = self.distinct
        shown = str(values[codes[row]])
        shown = shown if len(shown) <= _LONGEST_SHOWN else f"{shown[:_LONGEST_SHOWN]}..."
        return StackyardError(
            f"Column '{self.name}' of {self.table.source} holds {shown!r} in row "
            f"{self.table.frame.index[row] + 1}, which {reason}."
        )


def require_columns(wanted: Iterable[str], present: Iterable[str], source: str) -> None:
    wanted, present = list(wanted), dict.fromkeys(present)
    missing = [name for name in wanted if name not in present]
    if len(missing) > 1:
        names = listed(f"'{name}'" for name in missing)
        raise StackyardError(f"Columns {names} are not in {source}, which has: {listed(present)}.")
    if missing:
        others = [name for name in present if name not in wanted]
        hint = suggestion(missing[0], others) if others else "Add it."
        raise StackyardError(f"Column '{missing[0]}' is not in {source}. {hint}")


def column_names(header: Iterable[object], source: str) -> list[str]:
    """Trimmed and distinct names. An empty one is called what pandas calls it."""
    names = [composed(str(name)).strip() or f"Unnamed: {at}" for at, name in enumerate(header)]
    check_width(len(names), source)
    if len(set(names)) < len(names):
        repeated = listed(f"'{name}'" for name, count in Counter(names).items() if count > 1)
        raise StackyardError(f"{source} has more than one column called {repeated}. Rename one.")
    return names


def as_table(data: Any, source: str = "the table") -> Table:
    """From a DataFrame with any index, an array, a sparse matrix, records or named columns."""
    if isinstance(data, Table):
        return data
    if hasattr(data, "tocsr"):
        from scipy.sparse import csr_matrix

        return Table(pd.DataFrame(index=range(data.shape[0])), source, sparse=csr_matrix(data))
    frame = _as_frame(data, source)
    given = frame.columns.tolist()
    unnamed = bool(given) and given == list(range(len(given)))
    names = column_names((f"x{at}" for at in given) if unnamed else given, source)
    if names != given:
        frame = frame.set_axis(names, axis=1)
    if not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame.reset_index(drop=True)
    return Table(frame, source, unnamed=unnamed)


def _as_frame(data: Any, source: str) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame()
    try:
        if isinstance(data, Mapping):
            one_row = not any(map(pd.api.types.is_list_like, data.values()))
            return pd.DataFrame([data] if one_row else dict(data), dtype=object)
        if isinstance(data, list | tuple):
            # As objects, so that a gap does not turn the long integers beside it into floats.
            return pd.DataFrame(list(data), dtype=object)
        if hasattr(data, "__arrow_c_stream__"):
            return pd.DataFrame.from_arrow(data)
        return pd.DataFrame(np.asarray(data), copy=False)
    except (ValueError, TypeError) as error:
        raise StackyardError(f"Cannot read {source} as rows and columns: {error}") from error
