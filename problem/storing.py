"""Problems and tables on disk, without pickle."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from .errors import StackyardError
from .extra_rows import labelled_rows, stack_features
from .features import Features
from .folds import Folds, Split
from .labels import Labels
from .metrics import METRICS, get_metric, user_metric
from .plugins import find_plugin
from .problem import EXTRA_ROW, Outline, Problem
from .schema import Schema
from .spelling import text_of
from .table import ReadOptions, Table

__all__ = [
    "Outline",
    "load_features",
    "load_outline",
    "load_schema",
    "load_table",
    "rebuild_problem",
    "restore_problem",
    "save_features",
    "save_outline",
    "save_table",
]

_SCHEMA, _SETTINGS, _ROWS = "schema.json", "outline.json", "rows.npz"
_AS_THEY_ARE = (
    "fingerprint",
    "rows_fingerprint",
    "transform_plugin",
    "code_fingerprint",
)
_OPTIONAL = ("weight", "groups", "time")
_TABLE_KEY = b"stackyard"


def save_outline(outline: Outline, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    labels, folds = outline.labels, outline.folds
    settings = {name: getattr(outline, name) for name in _AS_THEY_ARE} | {
        "metric": outline.metric.name,
        "forward": folds.forward,
        "repeats": [split.repeat for split in folds.splits],
    }
    sides = (rows for split in folds.splits for rows in (split.train, split.valid))
    arrays = {
        **{name: getattr(labels, name) for name in ("y", *_OPTIONAL)},
        "source_rows": outline.source_rows,
        "row_hashes": outline.row_hashes,
        "holdout": folds.holdout,
        # Each side of a split is ascending, so a bit for each row says it all.
        "sides": np.stack([np.packbits(np.bincount(s, minlength=len(labels)) > 0) for s in sides]),
        "ids": None if outline.ids is None else _pack_texts(outline.ids),
    }
    (folder / _SCHEMA).write_text(outline.schema.to_json(), encoding="utf-8")
    (folder / _SETTINGS).write_text(json.dumps(settings), encoding="utf-8")
    _save_arrays(folder / _ROWS, arrays)


def load_schema(folder: Path) -> Schema:
    """The schema alone, which needs none of the user's code."""
    return Schema.from_json((folder / _SCHEMA).read_text(encoding="utf-8"))


def load_outline(folder: Path, plugins: Mapping[str, Any] | None = None) -> Outline:
    with _stored(folder), _load_arrays(folder / _ROWS) as arrays:
        schema = load_schema(folder)
        settings = json.loads((folder / _SETTINGS).read_text(encoding="utf-8"))
        labels = Labels(schema.task, arrays["y"], schema.classes, *map(arrays.get, _OPTIONAL))
        sides = (np.flatnonzero(np.unpackbits(side)) for side in arrays["sides"])
        splits = tuple(Split(next(sides), next(sides), repeat) for repeat in settings["repeats"])
        name = settings["metric"]
        if name in METRICS:
            metric = get_metric(name, schema.task)
        else:
            metric = user_metric(find_plugin(name, plugins or {}), schema.task, name)
        return Outline(
            schema,
            labels,
            Folds(splits, arrays["holdout"], settings["forward"]),
            metric,
            ids=_unpack_texts(arrays["ids"]) if "ids" in arrays else None,
            source_rows=arrays["source_rows"],
            row_hashes=arrays["row_hashes"],
            **{name: settings[name] for name in _AS_THEY_ARE},
        )


def save_features(features: Features, path: Path) -> None:
    arrays = {
        "numbers": features.numbers,
        "categories": features.categories,
        "levels": np.array(features.levels, dtype=np.int64),
        "texts": _pack_texts(features.texts.ravel()),
        "text_shape": np.array(features.texts.shape),
    }
    if features.sparse is not None:
        parts = ("data", "indices", "indptr", "shape")
        arrays |= {part: np.asarray(getattr(features.sparse, part)) for part in parts}
    _save_arrays(path, arrays)


def load_features(path: Path) -> Features:
    with _stored(path), _load_arrays(path) as arrays:
        sparse = None
        if "indptr" in arrays:
            from scipy.sparse import csr_matrix

            parts = (arrays["data"], arrays["indices"], arrays["indptr"])
            sparse = csr_matrix(parts, shape=tuple(arrays["shape"].tolist()))
        texts = _unpack_texts(arrays["texts"]).reshape(arrays["text_shape"])
        levels = tuple(arrays["levels"].tolist())
        return Features(arrays["numbers"], arrays["categories"], levels, texts, sparse)


def restore_problem(
    outline: Outline,
    features: Features,
    plugins: Mapping[str, Any] | None = None,
    source: str = "The stored table",
) -> Problem:
    if outline.fingerprint_with(features) != outline.fingerprint:
        raise _other_data(source, outline)
    reference = outline.transform_plugin
    return Problem(
        features=features,
        transform=find_plugin(reference, plugins or {}) if reference else None,
        **{part.name: getattr(outline, part.name) for part in fields(Outline)},
    )


def rebuild_problem(
    outline: Outline,
    table: Table,
    plugins: Mapping[str, Any] | None = None,
    extra_train: Table | None = None,
) -> Problem:
    """From the user's own files, as a worker reads them at `--data-uri`."""
    parts = [
        labelled_rows(outline.schema, part) for part in (table, extra_train) if part is not None
    ]
    if extra_train is None and EXTRA_ROW in outline.source_rows:
        raise StackyardError(
            "This revision has --extra-train rows, which --data-uri does not hold. "
            "Tune without one of the two."
        )
    if not np.array_equal(np.concatenate([labels.y for _, labels in parts]), outline.labels.y):
        raise _other_data(table.source, outline)
    features = reduce(stack_features, (outline.schema.features(rows) for rows, _ in parts))
    return restore_problem(outline, features, plugins, table.source)


def save_table(table: Table, path: Path) -> None:
    """As Parquet. A column of mixed types is kept as text, which every schema reads the same."""
    columns = {}
    for name in table.positions:
        try:
            columns[name] = pa.array(table.frame[name])
        except (pa.ArrowException, OverflowError):
            columns[name] = pa.array(
                [text_of(v) if pd.api.types.is_scalar(v) else str(v) for v in table.frame[name]]
            )
    about = {
        "source": table.source,
        "options": asdict(table.options),
        "delimiter": table.delimiter,
        "unnamed": table.unnamed,
    }
    parquet.write_table(pa.table(columns, metadata={_TABLE_KEY: json.dumps(about)}), path)


def load_table(path: Path) -> Table:
    with _stored(path), parquet.ParquetFile(path) as file:
        about = json.loads(file.schema_arrow.metadata[_TABLE_KEY])
        frame = file.read().to_pandas(integer_object_nulls=True)
        return Table(frame, **about | {"options": ReadOptions(**about["options"])})


def _other_data(source: str, outline: Outline) -> StackyardError:
    return StackyardError(
        f"{source} does not match the fingerprint of revision {outline.fingerprint}. Use the "
        "data that it was made from, or start a new revision with `stackyard tune`."
    )


@contextmanager
def _stored(path: Path) -> Iterator[None]:
    try:
        yield
    except StackyardError:
        raise
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise StackyardError(
            f"{path} is damaged or incomplete: {error}. Run the command that made it again."
        ) from error


def _save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **{k: v for k, v in arrays.items() if v is not None})


@contextmanager
def _load_arrays(path: Path) -> Iterator[Any]:
    # NumPy leaves a damaged file open if it opened it.
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        yield arrays


def _pack_texts(texts: NDArray[np.object_]) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(texts.tolist()).encode(), dtype=np.uint8)


def _unpack_texts(packed: NDArray[np.uint8]) -> NDArray[np.object_]:
    return np.array(json.loads(packed.tobytes()), dtype=object)
