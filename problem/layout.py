"""Where the table is in a sheet or a delimited file: under a title, between empty rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .errors import StackyardError
from .numerals import readings
from .spelling import text_of
from .table import Table

HEAD_ROWS = 200
_MOST_TITLE_CELLS = 3
_TOTAL_WORDS = frozenset({"total", "totals", "grand total", "sum", "subtotal", "合计", "总计"})


def header_position(rows: Sequence[Sequence[object]]) -> int | None:
    """The first of these rows that is not empty, a comment or a title."""
    filled = [[at for at, cell in enumerate(row) if text_of(cell)] for row in rows]
    widths = Counter(len(cells) for cells in filled if cells)
    if not widths:
        return None
    width = max(widths, key=lambda cells: (widths[cells], cells))
    first = next(at for at, cells in enumerate(filled) if cells)
    for at, cells in enumerate(filled):
        if not cells:
            continue
        is_comment = text_of(rows[at][0]).startswith("#") and len(cells) < width
        # ",score" is a header: that is how an index and one column are saved.
        is_indexed = cells == [1] and len(rows[at]) == 2
        is_short = len(cells) <= min(_MOST_TITLE_CELLS, width / 2) and not is_indexed
        if not (is_comment or is_short):
            holds_numbers = any(readings(rows[at][cell]) for cell in cells[:1])
            return first if holds_numbers and len(filled[first]) > 1 else at
    return first


def tidy(table: Table, header: Sequence[object], title_rows: int) -> Table:
    """Leave out what is not data, and say so: empty rows, repeated headers, unused columns."""
    unused = [
        name
        for name, given in zip(table.positions, header, strict=True)
        if not text_of(given) and not table.cells(name).convert(text_of, object).any()
    ]
    names = {n: text_of(h) for n, h in zip(table.positions, header, strict=True) if n not in unused}
    table = replace(table, frame=table.frame.drop(columns=unused))
    # In a single column, an empty cell is a missing value and the name may well be a value too.
    several = len(names) > 1
    empty = _rows_holding(table, dict.fromkeys(names, "")) if several else []
    repeated = _rows_holding(table, names) if several else []
    counts = {"title": title_rows, "empty": len(empty), "repeated header": len(repeated)}
    notes = [f"Skipped {n:,} {kind} row(s) of {table.source}." for kind, n in counts.items() if n]
    if empty or repeated:
        table = table.take(np.delete(np.arange(len(table)), empty + repeated))
    _refuse_total(table)
    return replace(table, notes=(*table.notes, *notes))


def _rows_holding(table: Table, wanted: dict[str, str]) -> list[int]:
    rows = np.arange(len(table))
    for name, text in wanted.items():
        if not len(rows):
            break
        column = table.frame[name].iloc[rows]
        texts = column.map(text_of) if table.delimiter is None else column.str.strip()
        rows = rows[np.asarray(texts == text)]
    return list(rows.tolist())


def _refuse_total(table: Table) -> None:
    """A row of sums would be learnt as the largest example."""
    if len(table) < 3:
        return
    last = (text_of(value) for value in table.frame.iloc[-1].tolist())
    name, text = next(((n, t) for n, t in zip(table.positions, last, strict=True) if t), ("", ""))
    if text.casefold().rstrip(":") in _TOTAL_WORDS and (table.frame[name] == text).sum() == 1:
        raise StackyardError(f"The last row of {table.source} is a total ('{text}'). Delete it.")
