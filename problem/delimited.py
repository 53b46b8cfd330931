"""CSV and TSV. Arrow reads the rows; the standard library finds the layout and any faulty line."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from .errors import StackyardError
from .layout import HEAD_ROWS, header_position, tidy
from .limits import MOST_ROW_BYTES, check_memory
from .opening import format_suffix, open_bytes, open_text
from .table import ReadOptions, Table, column_names, require_columns

_DELIMITERS = "\t;,|"
_HEAD_CHARACTERS = 2**18
_BLOCK_BYTES = 2**22


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    header: list[str]
    header_line: int
    title_rows: int
    width: int
    """Fields in a row: more than the header has where rows end in a delimiter."""
    spaced: bool
    """Whether a space stands between a delimiter and an opening quote, which Arrow cannot read."""


def read_delimited(path: Path, options: ReadOptions, required: Collection[str]) -> Table:
    with _long_fields():
        layout = _find_layout(path, options)
        header = layout.header + [""] * (layout.width - len(layout.header))
        names = column_names(header, str(path))
        require_columns(required, names, str(path))
        rows = None if layout.spaced else _read_quickly(path, options, layout, names)
        if rows is None:
            rows = _read_line_by_line(path, options, layout, names)
    table = Table(rows.to_pandas(), str(path), options, delimiter=layout.delimiter)
    table = tidy(table, header, layout.title_rows)
    if not table.positions.keys().isdisjoint(names[len(layout.header) :]):
        raise StackyardError(
            f"The header of {path}, on line {layout.header_line}, has {len(layout.header)} fields "
            f"and its rows have {layout.width}. Name every column, and quote values that hold "
            f"{layout.delimiter!r}."
        )
    return table


@contextmanager
def _long_fields() -> Iterator[None]:
    previous = csv.field_size_limit(MOST_ROW_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(previous)


def _find_layout(path: Path, options: ReadOptions) -> _Layout:
    lines: list[str] = []
    with open_text(path, options.encoding) as file:
        size = 0
        while len(lines) < HEAD_ROWS and (size < _HEAD_CHARACTERS or len(lines) < 10):
            if not (line := file.readline(MOST_ROW_BYTES)):
                break
            if len(line) == MOST_ROW_BYTES:
                raise StackyardError(
                    f"Line {len(lines) + 1} of {path} is over the limit of "
                    f"{MOST_ROW_BYTES // 2**20} MB. Check that the file is a table."
                )
            if "\0" in line and not lines:  # UTF-16 is also valid UTF-8, with NULs.
                raise UnicodeError
            lines.append(line.removeprefix("\N{BYTE ORDER MARK}"))
            size += len(line)
    usual = "\t" if format_suffix(path) in (".tsv", ".tab") else ","
    delimiter = max(_DELIMITERS, key=lambda option: (_fit(lines, option), option == usual))
    if not _fit(lines, delimiter):
        delimiter = usual
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], []
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    if (at := header_position(rows)) is None:
        raise StackyardError(f"{path} is empty. It needs a header and rows.")
    widths = {len(row) for row in rows[at + 1 :] if any(row)}
    width = max(len(rows[at]), min(widths, default=0))
    titles = sum(any(map(str.strip, row)) for row in rows[:at])
    spaced = any(f'{delimiter} "' in line for line in lines)
    return _Layout(delimiter, rows[at], ends[at], titles, width, spaced)


def _fit(lines: list[str], delimiter: str) -> float:
    """How well a delimiter gives the header and every row the same width, above one."""
    rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    at = header_position(rows)
    if at is None or len(rows[at]) < 2:
        return 0
    widths = Counter(len(row) for row in rows if any(row))
    # Width only breaks ties, as between "a;b;c" and the commas of its decimals.
    return widths[len(rows[at])] / widths.total() + len(rows[at]) * 1e-6


def _read_quickly(path: Path, options: ReadOptions, layout: _Layout, names: list[str]) -> Any:
    """The rows, or None where Arrow fails or may have run two rows together."""
    batches, size = [], 0
    with suppress(pa.ArrowInvalid), open_bytes(path) as file:
        reader = arrow_csv.open_csv(
            file,
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES,
                skip_rows=layout.header_line,
                column_names=names,
                encoding=options.encoding or "utf8",
            ),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=layout.width > 1,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
        for batch in reader:
            # A stray quote swallows the lines after it, and Arrow does not object.
            if any(_has_line_break(column) for column in batch.columns):
                return None
            # Nor does it tell an empty value from the blank lines that end a file.
            if layout.width == 1 and batch.column(0).index("").as_py() >= 0:
                return None
            batches.append(batch)
            size += batch.nbytes
            check_memory(size, str(path))
        return pa.Table.from_batches(batches, reader.schema)
    return None


def _has_line_break(column: Any) -> bool:
    content = np.frombuffer(column.buffers()[2] or b"", dtype=np.uint8)
    return bool(content.min(initial=255) <= ord("\r") and np.isin(content, list(b"\r\n")).any())


def _read_line_by_line(path: Path, options: ReadOptions, layout: _Layout, names: list[str]) -> Any:
    schema = pa.schema([(name, pa.large_string()) for name in names])
    batches, size = [], 0
    rows = _checked_rows(path, options, layout)
    while chunk := list(islice(rows, 2**20 // len(names))):
        batches.append(pa.record_batch(list(zip(*chunk, strict=True)), schema=schema))
        size += batches[-1].nbytes
        check_memory(size, str(path))
    return pa.Table.from_batches(batches, schema)


def _checked_rows(path: Path, options: ReadOptions, layout: _Layout) -> Iterator[list[str]]:
    with open_text(path, options.encoding) as file:
        body = islice(file, layout.header_line, None)
        reader = csv.reader(body, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
        line = layout.header_line + 1
        blanks = 0
        try:
            for row in reader:
                if not row and layout.width == 1:  # A missing value, if any row follows.
                    blanks += 1
                elif any(map(str.strip, row)) or len(row) == layout.width:
                    yield from repeat([""], blanks)
                    blanks = 0
                    yield _full_row(row, layout, f"Line {line} of {path}")
                line = layout.header_line + reader.line_num + 1
        except csv.Error as error:
            raise StackyardError(
                f"Line {line} of {path} has a quote that is not closed at the end of its value "
                f'({error}). Close it, and write a quote inside a quoted value as "".'
            ) from error


def _full_row(row: list[str], layout: _Layout, place: str) -> list[str]:
    named = len(layout.header)
    if len(row) == layout.width:
        return row
    if len(row) >= named and not any(map(str.strip, row[named:])) and layout.width > named:
        return row[:named] + [""] * (layout.width - named)
    raise StackyardError(
        f"{place} has {len(row)} field(s), and the header has {named}. Give it one for each "
        f"column, quoting values that hold {layout.delimiter!r}, or delete it."
    )
