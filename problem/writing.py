"""Tables for the user: whole or not at all, and safe to open in a spreadsheet."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from .errors import StackyardError
from .numerals import readings
from .opening import format_suffix

# Bare signs and signed words, such as "+", "-ve" or the id "-a7_b", compute nothing.
_FORMULA = re.compile(r"\s*(?:=.|[+\-@](?![+-]*$|(?=.*[^\W\d])[\w-]*$))", re.DOTALL)


def check_writable(path: str | Path) -> None:
    """Refuse now what would fail only after the work is done."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise StackyardError(
            f"{path} is a folder. Name a file, such as {path / 'predictions.csv'}."
        )
    suffix = format_suffix(path)
    if (
        suffix not in _WRITERS
        or path.suffix.lower() == ".zst"
        or (suffix == ".parquet" != path.suffix.lower())
    ):
        raise StackyardError(
            f"Cannot write {path}: end its name in .csv, .tsv, .jsonl or .parquet."
        )
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise StackyardError(
            f"Cannot write {path}: {folder} is not a writable folder. Choose another."
        )


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    path = Path(path).expanduser()
    check_writable(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".writing-", dir=path.parent) as folder:
            _WRITERS[format_suffix(path)](frame, Path(folder, path.name))
            Path(folder, path.name).replace(path)
    except OSError as error:
        raise StackyardError(f"Cannot write {path}: {error.strerror or error}.") from error


def without_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """With an apostrophe before any text that a spreadsheet would run."""
    frame = frame.rename(columns=_as_text)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            cells = [_as_text(value) for value in frame.iloc[:, position].tolist()]
            frame.isetitem(position, pd.Series(cells, index=frame.index, dtype=object))
    return frame


def _as_text(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # The csv module leaves a carriage return unquoted, where it would start a new row.
    text = value.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if _FORMULA.match(text) and not readings(text) else text


def _delimited(delimiter: str) -> Callable[[pd.DataFrame, Path], None]:
    def write(frame: pd.DataFrame, path: Path) -> None:
        without_formulas(frame).to_csv(path, sep=delimiter, index=False, lineterminator="\n")

    return write


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    mixed = [name for name in frame if pd.api.types.infer_dtype(frame[name]).startswith("mixed")]
    frame.astype(dict.fromkeys(mixed, "str")).to_parquet(path, index=False)


def _write_json_lines(frame: pd.DataFrame, path: Path) -> None:
    frame.to_json(
        path,
        orient="records",
        lines=True,
        double_precision=15,
        force_ascii=False,
        date_format="iso",
    )


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".csv": _delimited(","),
    ".txt": _delimited(","),
    ".tsv": _delimited("\t"),
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}
