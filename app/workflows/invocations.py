"""The bodies of MLflow's `/invocations` protocol, read into a table without guessing any type.

MLflow's own parsers go through typed frames: they turn the code "01" into 1 and round a long id
that has a gap beside it, and they take longer than a small model's prediction.
"""

import csv
import io
import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from ..problem.columns import Kind
from ..problem.encoding import require_features
from ..problem.errors import StackyardError, listed
from ..problem.schema import Schema
from ..problem.table import Table, as_table, column_names

MOST_ROWS = 100_000
MOST_CELLS = 20_000_000

_SOURCE = "the request"
_FORMATS = ("dataframe_split", "dataframe_records", "instances", "inputs")
# Past this many rows, typed columns are quicker to read than single values.
_FEW_ROWS = 32
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_INSTEAD_OF_OPTIONS = {
    r"Pass --decimal \. or .*": "Send it as a JSON number.",
    r"(Correct it, or pass|Pass) --date-order( dmy or mdy)?\.$": "Write it as 2024-12-31.",
}


class RequestError(StackyardError):
    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status


class RequestReader:
    """Reads requests for one model, keeping only the columns that it uses."""

    def __init__(self, schema: Schema) -> None:
        self._used = frozenset(schema.input_columns)
        self._id_column = schema.id_column
        self._required = [column.name for column in schema.columns]
        quantities = schema.encoder.of_kind(Kind.NUMBER)
        self._quantities = [each.name for each in quantities if each.name != schema.id_column]
        width = (schema.encoder.sparse_width or len(self._used)) + len(schema.classes)
        self._most_rows = min(MOST_ROWS, MOST_CELLS // width)

    def read(self, body: bytes, content_type: str) -> Table:
        readers = {
            "application/json": self._json,
            "text/csv": self._csv,
            "application/vnd.apache.parquet": self._parquet,
        }
        kind = content_type.partition(";")[0].strip().lower()
        if kind not in readers:
            message = f"Content-Type must be one of {listed(readers)}, not '{kind}'."
            raise RequestError(message, HTTPStatus.UNSUPPORTED_MEDIA_TYPE)
        try:
            table = readers[kind](body)
        except StackyardError:
            raise
        except (ValueError, RecursionError, OSError, csv.Error, pa.ArrowException) as error:
            raise RequestError(f"The request is not valid {kind}: {error}") from error
        if self._id_column in table.positions:
            _check_ids(table.frame[self._id_column])
        return table

    def _json(self, body: bytes) -> Table:
        request = json.loads(body)
        given = [key for key in _FORMATS if key in request] if isinstance(request, dict) else []
        if len(given) != 1:
            raise RequestError(f"Send an object with exactly one of the keys {listed(_FORMATS)}.")
        key, data = given[0], request[given[0]]
        if key == "dataframe_split":
            names = data.get("columns", []) if isinstance(data, dict) else None
            if not (isinstance(names, list) and _is_list_of(data.get("data"), list)):
                raise RequestError(f"{key} must hold a list of 'columns', and rows in 'data'.")
            return self._rows(names, data["data"])
        if _is_list_of(data, dict):
            return self._records(data)
        if key != "dataframe_records":
            if _is_list_of(data, list):
                return self._rows([], data)
            if isinstance(data, dict):
                return self._columns(data)
            if isinstance(data, list):
                return self._rows([], [[value] for value in data])
        raise RequestError(f"{key} must be a list with an object for each row.")

    def _csv(self, body: bytes) -> Table:
        rows = filter(None, csv.reader(io.StringIO(body.decode("utf-8-sig"), ""), strict=True))
        header = next(rows, [])
        table = self._rows(header, list(islice(rows, self._most_rows + 1)))
        return Table(table.frame, _SOURCE, delimiter=",")

    def _parquet(self, body: bytes) -> Table:
        about = parquet.read_metadata(pa.BufferReader(body))
        self._check_length(about.num_rows)
        header = about.schema.to_arrow_schema().names
        kept = [header[at] for at in self._kept(header).values()]
        # As dictionaries, so that a long value that is repeated stays one value.
        file = parquet.ParquetFile(pa.BufferReader(body), read_dictionary=kept)
        return as_table(file.read(kept).to_pandas(integer_object_nulls=True), _SOURCE)

    def _records(self, records: list[dict[str, Any]]) -> Table:
        self._check_length(len(records))
        header = list(dict.fromkeys(chain.from_iterable(records)))
        kept = self._kept(header)
        keys = [header[at] for at in kept.values()]
        values = (record.get(key) for record in records for key in keys)
        return self._table(np.fromiter(values, object).reshape(len(records), len(keys)), list(kept))

    def _columns(self, columns: dict[str, Any]) -> Table:
        lists = [each if isinstance(each, list) else [each] for each in columns.values()]
        self._check_length(longest := max(map(len, lists), default=1))
        for name, values in zip(columns, lists, strict=True):
            if len(values) != longest:
                raise RequestError(f"Column '{name}' has {len(values)} value(s), not {longest}.")
        return self._rows(list(columns), list(zip(*lists, strict=True)))

    def _rows(self, header: list[Any], rows: Sequence[Sequence[Any]]) -> Table:
        """With no header, the columns are the features in the order of training."""
        self._check_length(len(rows))
        width = len(header or rows[0])
        for number, row in enumerate(rows, 1):
            if len(row) != width:
                raise RequestError(f"Row {number} has {len(row)} value(s), not {width}.")
        cells = np.fromiter(chain.from_iterable(rows), object).reshape(len(rows), width)
        if header in ([], list(range(width))):
            return as_table(pd.DataFrame(cells, dtype=object), _SOURCE)
        kept = self._kept(header)
        return self._table(cells[:, list(kept.values())], list(kept))

    def _table(self, cells: Any, names: list[str]) -> Table:
        frame = pd.DataFrame(cells, columns=pd.Index(names, dtype=object), dtype=object, copy=False)
        if len(frame) > _FEW_ROWS:
            # Only quantities: a gap would round the long integers in a column of ids or codes.
            with suppress(UnicodeEncodeError):  # Left as it is, the value is refused by name.
                frame[self._quantities] = frame[self._quantities].infer_objects()
        return Table(frame, _SOURCE)

    def _kept(self, header: list[Any]) -> dict[str, int]:
        """Where the model's columns are. One that was fitted on a sparse matrix takes them all."""
        names = column_names(header, _SOURCE)
        require_features(self._required, set(names), _SOURCE)
        return {name: at for at, name in enumerate(names) if name in self._used or not self._used}

    def _check_length(self, rows: int) -> None:
        if not rows:
            raise RequestError("The request has no rows.")
        if rows > self._most_rows:
            message = f"A request may have {self._most_rows:,} rows. Send them in parts."
            raise RequestError(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)


def _check_ids(ids: pd.Series) -> None:
    """They are copied into the answer, which must be valid JSON."""
    for row, value in enumerate(ids.tolist(), 1):
        if (
            isinstance(value, list | dict)
            or (isinstance(value, float) and math.isinf(value))
            or (isinstance(value, str) and _SURROGATE.search(value))
        ):
            raise RequestError(
                f"Column '{ids.name}' of {_SOURCE} holds no usable id in row {row}. "
                "Send a finite number or valid Unicode text."
            )


def for_callers(message: str) -> str:
    """A caller has no command line, so advice about options becomes advice about the value."""
    for advice, instead in _INSTEAD_OF_OPTIONS.items():
        message = re.sub(advice, instead, message)
    return message


def to_json(predictions: pd.DataFrame) -> str:
    names, rows = predictions.columns.tolist(), predictions.to_numpy(dtype=object)
    rows = np.where(pd.isna(rows), np.array(None), rows).tolist()
    records = [dict(zip(names, row, strict=True)) for row in rows]
    return json.dumps({"predictions": records}, default=str)


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)
