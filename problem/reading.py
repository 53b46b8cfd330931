"""The one reader of users' tables. Every line becomes a row, is counted, or is an error."""

import codecs
import csv
import json
import lzma
import zipfile
import zlib
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from .delimited import read_delimited
from .errors import StackyardError, suggestion
from .limits import BYTES_PER_OBJECT, check_memory, check_width
from .opening import format_suffix, open_text
from .sheets import read_sheet
from .table import ReadOptions, Table, as_table, column_names, require_columns

__all__ = ["ReadOptions", "read_table"]

_DAMAGED = (OSError, EOFError, csv.Error, lzma.LZMAError, zlib.error, zipfile.BadZipFile)


def read_table(
    path: str | Path, options: ReadOptions | None = None, required: Collection[str] = ()
) -> Table:
    """A `required` column that is missing is reported before a long file's rows are read."""
    path, options = Path(path).expanduser(), options or ReadOptions()
    _check_file(path)
    try:
        codecs.lookup(options.encoding or "utf-8")
    except LookupError:
        raise StackyardError(
            f"Unknown --encoding '{options.encoding}'. Try cp1252 or utf-16."
        ) from None
    try:
        table = _READERS.get(format_suffix(path), read_delimited)(path, options, required)
    except UnicodeError as error:
        raise StackyardError(
            f"{path} is not {options.encoding or 'UTF-8'} text. Name its encoding with --encoding, "
            "such as cp1252, gb18030 or utf-16."
        ) from error
    except (*_DAMAGED, pa.ArrowException) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise StackyardError(
            f"Cannot read {path}: {reason}. Check that it is complete and is what its suffix says."
        ) from error
    require_columns(required, table.positions, table.source)
    if not len(table):
        raise StackyardError(f"{path} has no rows. It needs a header and at least one row.")
    return table


def _check_file(path: Path) -> None:
    if path.is_dir() and _READERS.get(format_suffix(path)) is not _read_parquet:
        raise StackyardError(f"{path} is a folder. Name a file in it.")
    if not path.exists():
        beside = [entry.name for entry in path.parent.glob("*.*") if not entry.name.startswith(".")]
        hint = suggestion(path.name, beside)
        raise StackyardError(
            f"File {path} does not exist. " + (hint if hint.endswith("?") else "Check the path.")
        )
    if not (path.is_file() or path.is_dir()):
        raise StackyardError(f"{path} is a pipe or a device. Save its content to a file first.")


def _read_parquet(path: Path, options: ReadOptions, required: Collection[str]) -> Table:
    from pyarrow import parquet

    if path.is_file():
        with parquet.ParquetFile(path) as file:
            names = column_names(file.schema_arrow.names, str(path))
            require_columns(required, names, str(path))
            check_memory(file.metadata.num_rows * len(names) * 8, str(path))
            rows = file.read()
    else:
        rows = parquet.read_table(path)
    # A named pandas index is a column like any other; an unnamed one only numbered the rows.
    rows = rows.drop_columns([n for n in rows.column_names if n.startswith("__index_level_")])
    frame = rows.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    for index in (rows.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] and index["name"] not in frame:
            frame.insert(0, index["name"], range(index["start"], index["stop"], index["step"]))
    return replace(as_table(frame, str(path)), options=options)


def _read_json_lines(path: Path, options: ReadOptions, _required: Collection[str]) -> Table:
    """Line by line, because Arrow and pandas both give a column one type, turning "007" into 7."""
    records, names, checked = [], set[str](), 0
    with open_text(path, options.encoding) as file:
        for number, line in enumerate(file, start=1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise StackyardError(
                    f"Line {number} of {path} is not a JSON object. Write one on each line, such "
                    'as {"age": 41}.'
                )
            records.append(record)
            names.update(record)
            check_width(len(names), str(path))
            if (cells := len(records) * len(names)) > checked + 2**20:
                check_memory(cells * BYTES_PER_OBJECT, str(path))
                checked = cells
    return replace(as_table(records, str(path)), options=options)


_READERS: dict[str, Callable[[Path, ReadOptions, Collection[str]], Table]] = {
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), read_sheet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_json_lines),
}
