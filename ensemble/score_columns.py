"""Find the predictions among the columns of a table that some other program wrote."""

import re
from collections.abc import Sequence

import numpy as np

from ..model.blend_combiners import Array
from ..problem.errors import StackyardError, listed
from ..problem.labels import Task
from ..problem.numerals import numbers_of
from ..problem.schema import Schema
from ..problem.table import Table

_ID = re.compile(r"(?i:(?:.*[\W_])?id|index|row|unnamed: 0)|.*[a-z\d](?:Id|ID)")
_BOOKKEEPING = re.compile(
    r"(?i:k?fold(?:_?\d+)?|k_fold|holdout|repeat|weight|y_?true|truth|actual)"
)
_SUM_TOLERANCE = 0.02


def looks_like_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def prediction_columns(
    table: Table, targets: tuple[str, ...], ignored: tuple[str | None, ...]
) -> list[str]:
    if table.unnamed:
        return list(table.positions)
    names = [
        name
        for name in table.positions
        if name not in (*ignored, *targets)
        and not (looks_like_id(name) or _BOOKKEEPING.fullmatch(name))
    ]
    numbers = [_number_in(name) for name in names]
    if all(numbers):
        names.sort(key=lambda name: int(_number_in(name)))
    # Beside other columns, the target's own name holds the truth or a decision.
    return names or [name for name in targets if name in table.positions]


def _number_in(name: str) -> str:
    return name[len(name.rstrip("0123456789")) :]


def read_scores(
    table: Table, schema: Schema, ignored: tuple[str, ...] = (), like: Sequence[str] = ()
) -> Array:
    """Rows by outputs, NaN where a cell is empty.

    Columns are matched by class, else by the names in `like`, else by their number or order.
    """
    names = prediction_columns(table, schema.targets, (schema.id_column, *ignored))
    if set(names) == set(like):
        names = list(like)
    if schema.classes and set(schema.probability_columns) <= set(table.positions):
        names = list(schema.probability_columns)
    by_class = _columns_by_class(table, names, schema)
    n_classes = len(schema.classes)
    if schema.task is Task.BINARY and by_class:
        positive = max(by_class)
        values = _numbers(table, [by_class[positive]])
        return values if positive else 1 - values
    if by_class and len(by_class) == n_classes:
        return _numbers(table, [by_class[index] for index in range(n_classes)])
    if by_class and len(names) > 1:
        absent = [label for index, label in enumerate(schema.classes) if index not in by_class]
        raise StackyardError(
            f"{table.source} has no column for {listed(absent)}. "
            f"Name its columns {listed(schema.probability_columns)}."
        )
    if len(names) == 1 and schema.task is not Task.MULTILABEL:
        return _one_column(table, names[0], schema)
    if len(names) == n_classes > 0:
        if len(like) == n_classes and any(
            name in like and name != other for name, other in zip(names, like, strict=True)
        ):
            raise StackyardError(
                f"{table.source} has the columns {listed(names)}, and its OOF predictions have "
                f"{listed(like)}. Give both the same names."
            )
        values = _numbers(table, names)
        if schema.task is not Task.BINARY:
            return values
        if not (np.abs(values.sum(axis=1) - 1) > _SUM_TOLERANCE).any():
            return values[:, 1:]
    wanted = listed(schema.probability_columns) or "one column of predictions"
    raise StackyardError(
        f"Cannot tell which columns of {table.source} hold the predictions: it has "
        f"{listed(table.positions)}. Keep the id and {wanted}, for one model a file."
    )


def _columns_by_class(table: Table, names: list[str], schema: Schema) -> dict[int, str]:
    if table.unnamed or not schema.classes:
        return {}
    if set(schema.probability_columns) <= set(names):
        return dict(enumerate(schema.probability_columns))
    found = {at: name for name in names if (at := schema.class_in_name(name)) >= 0}
    if len(found) == len(schema.classes):
        return found
    # A lone `model_0` is a model's name, and `p_0, p_1, p_2` may count columns, not classes.
    numbered = [_number_in(name) for name in names]
    if len(names) > 1 and numbered == [str(index) for index in range(len(names))]:
        return {}
    return {
        at: name
        for at, name in found.items()
        if schema.task is not Task.BINARY
        or name in (schema.probability_columns[at], str(schema.classes[at]))
        if name != "0"  # What pandas calls the column of an array.
    }


def _numbers(table: Table, names: list[str]) -> Array:
    return np.column_stack([numbers_of(table.cells(name)) for name in names])


def _one_column(table: Table, name: str, schema: Schema) -> Array:
    """Numbers, or the classes themselves, which count as certain predictions."""
    cells, lookup = table.cells(name), schema.target.lookup
    if not schema.classes or any(lookup.position(value) < 0 for value in cells.sample):
        if schema.task is not Task.MULTICLASS:
            return _numbers(table, [name])
    else:
        chosen = cells.convert(lookup.position, np.int64)
        if (chosen >= 0).all():
            certain = (chosen[:, None] == np.arange(len(schema.classes))).astype(np.float64)
            return np.asarray(certain[:, 1:] if schema.task is Task.BINARY else certain)
        if schema.task is Task.BINARY:
            return _numbers(table, [name])
    named = "" if table.unnamed else f", '{name}',"
    numbered = not any(isinstance(label, str) for label in schema.classes)
    other = (
        ", or blend the numbers as a regression, under a metric such as rmse" if numbered else ""
    )
    raise StackyardError(
        f"{table.source} has one column of predictions{named} which does not hold a class in "
        f"every row. Give a column for each class: {listed(schema.probability_columns)}{other}."
    )


def check_probabilities(source: str, scores: Array, task: Task) -> None:
    """For rows that are all finite."""
    if task is Task.REGRESSION or not len(scores):
        return
    low, high = scores.min(), scores.max()
    if low < -1e-6 or high > 1 + 1e-6:
        raise StackyardError(
            f"{source} holds values from {low:.4g} to {high:.4g}. Give probabilities, from 0 to 1."
        )
    if task is Task.MULTICLASS:
        sums = scores.sum(axis=1)
        if (off := np.abs(sums - 1) > _SUM_TOLERANCE).any():
            raise StackyardError(
                f"The classes of a row in {source} add up to {sums[off.argmax()]:.4g}. "
                "Give probabilities that add up to 1."
            )
