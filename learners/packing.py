"""Fitted state in one file of plain arrays and JSON, with no pickle."""

import hashlib
import json
from dataclasses import dataclass, fields
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Packed:
    """A dataclass of this folder whose fields are scalars, arrays, bytes, tuples or `Packed`."""

    @cached_property
    def digest(self) -> str:
        """Equal for equal contents, which lets members share the views that they have in common."""
        header, arrays = _flatten(self)
        digest = hashlib.sha256(header)
        for array in arrays:
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(array.tobytes())
        return digest.hexdigest()


def pack(root: Packed, path: Path) -> None:
    header, arrays = _flatten(root)
    with path.open("wb") as file:
        np.savez(file, *arrays, header=np.frombuffer(header, np.uint8), allow_pickle=False)


def unpack(path: Path) -> Packed:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:

        def build(node: Any) -> Any:
            match node:
                case list():
                    return tuple(build(item) for item in node)
                case {"array": index}:
                    return archive[f"arr_{index}"]
                case {"bytes": index}:
                    return archive[f"arr_{index}"].tobytes()
                case {"module": module, "class": name, "fields": values}:
                    return _packed_class(module, name)(*build(values))
            return node

        root: Packed = build(json.loads(archive["header"].tobytes()))
        return root


def _packed_class(module: str, name: str) -> type[Packed]:
    # Relative to this folder, because a registered model carries it under another package name.
    if module.isidentifier():
        found = getattr(import_module(f".{module}", __package__), name, None)
        if isinstance(found, type) and issubclass(found, Packed):
            return found
    raise ValueError(f"{module}.{name} is not a part of a member")


def _flatten(root: Packed) -> tuple[bytes, list[NDArray[Any]]]:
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
                return {"array": len(arrays) - 1}
            case bytes():
                arrays.append(np.frombuffer(value, np.uint8))
                return {"bytes": len(arrays) - 1}
            case np.generic():
                return value.item()
        return value

    return json.dumps(describe(root)).encode(), arrays
