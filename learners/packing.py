"""Fitted state in one file of plain arrays and JSON, with no pickle."""

import hashlib
import json
import math
from dataclasses import dataclass, fields
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_HEADER, _ARRAYS = "header.json", "arrays.zst"


@dataclass(frozen=True, eq=False)
class Packed:
    """A dataclass of this folder whose fields are scalars, arrays, bytes, tuples or `Packed`."""

    @cached_property
    def digest(self) -> str:
        """Equal for equal contents, which lets members share the views that they have in common."""
        header, arrays = _flatten(self)
        digest = hashlib.sha256(header)
        for array in arrays:
            digest.update(array.tobytes())
        return digest.hexdigest()


def pack(root: Packed, path: Path) -> None:
    """A zip of the header, and of all arrays as one stream: a member has thousands of them."""
    header, arrays = _flatten(root)
    with ZipFile(path, "w") as archive:
        archive.writestr(_HEADER, header)
        with (
            archive.open(_ARRAYS, "w", force_zip64=True) as file,
            pa.CompressedOutputStream(file, "zstd") as stream,
        ):
            for array in arrays:
                stream.write(array.tobytes())


def unpack(saved: IO[bytes]) -> Packed:
    with ZipFile(saved) as archive, archive.open(_ARRAYS) as file:
        stream = pa.CompressedInputStream(file, "zstd")

        def build(node: Any) -> Any:
            match node:
                case list():
                    return tuple(build(item) for item in node)
                case {"dtype": dtype, "shape": shape}:
                    data = stream.read(np.dtype(dtype).itemsize * math.prod(shape))
                    return np.frombuffer(data, dtype).reshape(shape)
                case {"bytes": size}:
                    return stream.read(size)
                case {"module": module, "class": name, "fields": values}:
                    return _packed_class(module, name)(*build(values))
            return node

        root: Packed = build(json.loads(archive.read(_HEADER)))
        return root


def _packed_class(module: str, name: str) -> type[Packed]:
    # Relative to this folder, because a registered model carries it under another package name.
    if module.isidentifier():
        found = getattr(import_module(f".{module}", __package__), name, None)
        if isinstance(found, type) and issubclass(found, Packed):
            return found
    raise ValueError(f"{module}.{name} is not a part of a member")


def _flatten(root: Packed) -> tuple[bytes, list[NDArray[Any]]]:
    """A header that describes the tree, and its arrays in the order that it names them."""
    arrays: list[NDArray[Any]] = []

    def describe(value: Any) -> Any:
        match value:
            case Packed():
                return {
                    "module": type(value).__module__.rpartition(".")[2],
                    "class": type(value).__name__,
                    "fields": [describe(getattr(value, field.name)) for field in fields(value)],
                }
            case tuple():
                return [describe(item) for item in value]
            case np.ndarray():
                arrays.append(value)
                return {"dtype": value.dtype.str, "shape": value.shape}
            case bytes():
                arrays.append(np.frombuffer(value, np.uint8))
                return {"bytes": len(value)}
            case np.generic():
                return value.item()
        return value

    return json.dumps(describe(root)).encode(), arrays
