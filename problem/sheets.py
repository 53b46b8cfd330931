"""The table in a spreadsheet."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from .errors import StackyardError
from .layout import HEAD_ROWS, header_position, tidy
from .limits import BYTES_PER_OBJECT, check_memory
from .spelling import text_of
from .table import ReadOptions, Table, column_names


def read_sheet(path: Path, options: ReadOptions, required: Collection[str]) -> Table:
    """Of several sheets, the first with the `required` columns, or else the largest."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            has_merges = path.suffix.lower() != ".ods"  # Which calamine cannot list for ODS.
            sheets = [book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in shown]
    except CalamineError as error:
        raise OSError(error) from error
    check_memory(sum(s.height * s.width for s in sheets) * BYTES_PER_OBJECT, str(path))
    heads = {sheet: head for sheet in sheets if (head := _header(sheet))}
    if not heads:
        raise StackyardError(f"{path} is empty. It needs a header and rows.")
    suited = (s for s, (_, names) in heads.items() if required and set(required) <= set(names))
    sheet = next(suited, None) or max(heads, key=lambda sheet: sheet.height * sheet.width)
    at, header = heads[sheet]
    rows = sheet.to_python()
    _spread_merged(sheet, rows, at)
    body = [[_whole(cell) for cell in row] for row in rows[at + 1 :]]
    frame = pd.DataFrame(body, columns=column_names(header, str(path)), dtype=object)
    notes = (f"Read sheet '{sheet.name}' of {path}, which has {len(heads)}.",) * (len(heads) > 1)
    titles = sum(any(map(text_of, row)) for row in rows[:at])
    return tidy(Table(frame, str(path), options, notes), header, titles)


def _header(sheet: Any) -> tuple[int, list[str]] | None:
    rows = sheet.to_python(nrows=HEAD_ROWS)
    at = header_position(rows)
    return None if at is None else (at, [text_of(cell) for cell in rows[at]])


def _spread_merged(sheet: Any, rows: list[list[Any]], header: int) -> None:
    """A cell merged down a column is stored in its top row, and meant for all of them."""
    first_row, first_column = sheet.start
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        top, bottom, column = top - first_row, bottom - first_row, left - first_column
        if header < top < len(rows) and 0 <= column < sheet.width:
            for row in rows[top + 1 : bottom + 1]:
                row[column] = rows[top][column]


def _whole(cell: Any) -> Any:
    """A sheet has no integers: 7 is stored as 7.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
