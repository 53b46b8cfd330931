"""Predictions in the columns and row order of a competition's sample submission."""

import numpy as np
import pandas as pd

from .errors import StackyardError, listed
from .labels import Rows, Task
from .metrics import Metric, Reads
from .schema import Schema, ids_as_given
from .spelling import Lookup, name_of
from .table import Table, as_table


def follow_submission(
    predictions: pd.DataFrame, sample: Table, schema: Schema, metric: Metric
) -> tuple[pd.DataFrame, str]:
    """The submission, and a sentence that says what it holds."""
    id_column, sources, holds = submission_columns(sample, schema, metric)
    rows = _matching_rows(predictions, sample, schema.id_column, id_column)
    columns = {name: predictions[source].array[rows] for name, source in sources.items()}
    if id_column is not None:
        columns[id_column] = ids_as_given(sample, id_column)
    frame = pd.DataFrame({name: columns[name] for name in sample.positions})
    return frame, f"The submission follows {sample.source} and holds {holds}."


def submission_columns(
    sample: Table, schema: Schema, metric: Metric
) -> tuple[str | None, dict[str, str], str]:
    """The sample's id column, the prediction column behind each other one, and what they hold.

    It needs no predictions, so a sample that cannot be followed can be refused before tuning.
    """
    names = list(sample.positions)
    id_column = schema.id_column if schema.id_column in names else None
    first_is_value = names[0] in schema.targets or schema.class_in_name(names[0]) >= 0
    if id_column is None and len(names) > 1 and not first_is_value:
        id_column = names[0]
    names = [name for name in names if name != id_column]
    wants_labels = metric.reads is Reads.DECISIONS
    if len(names) == 1 and schema.task is not Task.MULTILABEL:
        if schema.task is Task.BINARY and not wants_labels:
            holds = f"probabilities of '{schema.classes[1]}', as {metric.name} needs"
            return id_column, {names[0]: schema.probability_columns[1]}, holds
        holds = "predicted values" if schema.task is Task.REGRESSION else "labels"
        return id_column, {names[0]: schema.targets[0]}, holds
    positions = [schema.class_in_name(name) for name in names]
    if not names or sorted(positions) != list(range(len(schema.classes))):
        wanted = [] if schema.task is Task.MULTILABEL else ["one column of predictions"]
        wanted += [f"a column for each of {listed(schema.classes)}"] * bool(schema.classes)
        raise StackyardError(
            f"Cannot fill the columns of {sample.source}: {listed(sample.positions)}. Beside the "
            f"id, --sample-submission needs {', or '.join(wanted)}."
        )
    as_labels = wants_labels and schema.task is Task.MULTILABEL
    available = schema.targets if as_labels else schema.probability_columns
    sources = {name: available[at] for name, at in zip(names, positions, strict=True)}
    return id_column, sources, "labels" if as_labels else "probabilities"


def _matching_rows(
    predictions: pd.DataFrame, sample: Table, own_id: str | None, sample_id: str | None
) -> Rows:
    if len(sample) != len(predictions):
        raise StackyardError(
            f"{sample.source} has {len(sample):,} rows and the test table has "
            f"{len(predictions):,}. Pass the --sample-submission that belongs to it."
        )
    if sample_id is None or own_id not in predictions.columns:
        return np.arange(len(sample))
    own = as_table(predictions).cells(str(own_id)).convert(name_of, object)
    cells = sample.cells(sample_id)
    wanted = cells.convert(name_of, object)
    if np.array_equal(own, wanted):
        return np.arange(len(sample))
    if len(set(own.tolist())) < len(own):
        raise StackyardError(
            f"Ids in column '{own_id}' of the test table repeat, so they cannot be put in the "
            f"order of {sample.source}. Make them unique."
        )
    rows = cells.convert(Lookup(own).position, np.intp)
    if (rows < 0).any():
        raise cells.error(int(rows.argmin()), "is not an id in the test table. Check both files")
    if (repeated := pd.Index(rows).duplicated()).any():
        raise cells.error(int(repeated.argmax()), "is there twice. Give each id one row")
    return rows
