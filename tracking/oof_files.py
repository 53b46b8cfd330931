"""The Parquet files in which runs keep their predictions."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ..problem.labels import Scores, Task
from ..problem.schema import Schema
from ..problem.storing import Outline

ID = "id"


def score_columns(schema: Schema) -> list[str]:
    """A name for each column of a prediction. None can clash with `row` or `id`."""
    if schema.task is Task.REGRESSION:
        return ["prediction"]
    return list(schema.probability_columns[1 if schema.task is Task.BINARY else 0 :])


def write_scores(path: Path, schema: Schema, index: dict[str, pa.Array], scores: Scores) -> None:
    """The scores come last, and are read back by position."""
    names = score_columns(schema)
    columns = [*index.values(), *np.ascontiguousarray(scores.T)]
    pq.write_table(pa.table(columns, names=[*index, *names]), path, use_dictionary=False)


def read_scores(path: Path, n_outputs: int) -> Scores:
    with pq.ParquetFile(path) as file:
        table = file.read(columns=file.schema_arrow.names[-n_outputs:], use_threads=False)
    return np.column_stack([column.to_numpy() for column in table.columns])


def read_ids(path: Path) -> NDArray[np.object_] | None:
    with pq.ParquetFile(path) as file:
        if ID not in file.schema_arrow.names:
            return None
        return np.asarray(file.read(columns=[ID]).column(0).to_numpy(), dtype=object)


class OofFiles:
    """One line for each scored row: its position in the user's file, its id, and its scores."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        scored = outline.folds.scored
        self._index = {"row": pa.array(outline.source_rows[scored], pa.int32())}
        if outline.ids is not None:
            self._index[ID] = pa.array(outline.ids[scored], from_pandas=True)

    def write(self, oof: Scores, path: Path) -> None:
        write_scores(path, self._outline.schema, self._index, oof[self._outline.folds.scored])

    def read(self, path: Path) -> Scores:
        labels = self._outline.labels
        oof = np.full((len(labels), labels.n_outputs), np.nan, dtype=np.float32)
        oof[self._outline.folds.scored] = read_scores(path, labels.n_outputs)
        return oof
