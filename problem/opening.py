"""A file's bytes and text, through whatever compression its name ends in."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from .errors import StackyardError, listed


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not (n.endswith("/") or n.startswith("__MACOSX"))]
        if len(names) != 1:
            raise StackyardError(
                f"{path} must hold one file, and holds: {listed(names)}. Unzip it."
            )
        return archive.open(names[0])


_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": lambda path: pa.input_stream(str(path), compression="zstd"),
}


def format_suffix(path: Path) -> str:
    """The suffix that says how the content is laid out: ".csv" for "train.CSV.gz"."""
    return (path.with_suffix("") if path.suffix.lower() in _DECOMPRESSORS else path).suffix.lower()


def open_bytes(path: Path) -> Any:
    decompress = _DECOMPRESSORS.get(path.suffix.lower())
    return decompress(path) if decompress else path.open("rb")


def open_text(path: Path, encoding: str | None) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(path), encoding=encoding or "utf-8-sig", newline="")
