"""Which columns are features, and what the others say about each row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .columns import Column, Kind
from .dates import is_time_like
from .encoding import Encoder, fit_column
from .errors import StackyardError, listed
from .labels import Labels, Task
from .numerals import numbers_of
from .spec import ProblemSpec
from .spelling import MISSING_WORDS, name_of
from .table import Cells, Table
from .timeline import Timeline

_ID_NAME = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|uuid|guid)|id[\W_].*|index|idx|key|row[\W_]?(?:id|number|num|no|names?)?"
    r"|unnamed: 0|编号|序号)|.*[a-z\d](?:Id|ID)"
)
_RUN_ON_ID = re.compile(r"(?!.*(?:paid|bid|acid)$)\w+id", re.IGNORECASE)
_NEARLY_UNIQUE = 0.95
_NEARLY_ALL_TIMES = 0.9
_ENOUGH_TO_TELL = 20
_LONGEST_COUNT = 20
_YEARS = range(1700, 2101)


@dataclass(frozen=True)
class Roles:
    encoder: Encoder
    id_column: str | None
    notes: tuple[str, ...]


def assign_roles(table: Table, whole: Table, spec: ProblemSpec, guess: bool) -> Roles:
    """`table` is the labelled rows of `whole`. Without `guess`, no column is left out unasked."""
    if table.sparse is not None:
        return Roles(Encoder.fit(table), None, ())
    declared = {*spec.text, *spec.categorical, spec.time_column}
    set_aside = {spec.id, spec.group, spec.weight, spec.fold_column} - declared
    names = [n for n in table.positions if n not in {*spec.target, *spec.drop, *set_aside}]
    id_like = []
    if guess and len(names) > 1:
        id_like = [name for name in names if name not in declared and _is_id(whole.cells(name))]
    columns, constant, codes = [], [], []
    for name in (name for name in names if name not in id_like):
        column = fit_column(table, name, spec.text, spec.categorical)
        if guess and _is_constant(table.cells(name)):
            constant.append(name)
        elif not guess or name in declared or not _never_repeats(column, len(table)):
            columns.append(column)
        elif len(names) - len(id_like) == 1:  # Nothing else is left: addresses, say, or names.
            columns.append(Column(name, Kind.TEXT))
        else:
            codes.append(name)
    id_like += codes
    id_like.sort(key=lambda name: (name.startswith("Unnamed: "), not _ID_NAME.fullmatch(name)))
    id_column = spec.id or (id_like.pop(0) if id_like else None)
    notes = [f"Id column: {id_column}."] if id_column else []
    for reason, left_out in (
        ("by --drop", spec.drop),
        ("as ids", id_like),
        ("as constant", constant),
    ):
        if left_out:
            notes.append(f"Columns dropped {reason}: {listed(left_out)}.")
    if not columns:
        raise StackyardError(
            " ".join([f"No column of {table.source} is left to learn from.", *notes])
            + " Add one, or name one in --text or --categorical."
        )
    return Roles(Encoder(tuple(columns)), id_column, tuple(notes))


def _is_id(cells: Cells) -> bool:
    """Codes that are named like an id and hardly repeat, or a first column that counts rows."""
    leads = cells.table.positions[cells.name] == 0 and len(cells.table) >= _ENOUGH_TO_TELL
    if _ID_NAME.fullmatch(cells.name) or (leads and _RUN_ON_ID.fullmatch(cells.name)):
        names = cells.convert(name_of, object).tolist()
        is_measured = any(re.fullmatch(r"-?\d*[.,]\d+", name) for name in names[:_ENOUGH_TO_TELL])
        is_unique = len(set(names)) >= _NEARLY_UNIQUE * len(names)
        return is_unique and not is_measured and not _are_times(names)
    if not leads or not all(str(value).strip().isdecimal() for value in cells.sample):
        return False
    names = cells.convert(name_of, object).tolist()
    first = min(names, key=lambda name: (len(name), name))
    if not first.isdecimal() or len(first) > _LONGEST_COUNT:
        return False
    counted = range(int(first), int(first) + len(names))
    are_years = counted[0] in _YEARS and counted[-1] in _YEARS
    return not are_years and set(names) == set(map(str, counted))


def _never_repeats(column: Column, rows: int) -> bool:
    return len(column.levels) == rows >= _ENOUGH_TO_TELL and not _are_times(column.levels)


def _are_times(names: Sequence[str]) -> bool:
    sample = names[:: len(names) // _ENOUGH_TO_TELL + 1]
    return sum(map(is_time_like, sample)) >= _NEARLY_ALL_TIMES * len(sample)


def _is_constant(cells: Cells) -> bool:
    def name(value: object) -> str:
        return "" if (text := name_of(value)).casefold() in MISSING_WORDS else text

    if len({name(value) for value in cells.sample[:_ENOUGH_TO_TELL] if np.isscalar(value)}) > 1:
        return False
    return len(set(cells.convert(name, object).tolist())) == 1


def weights_of(cells: Cells) -> NDArray[np.float64]:
    weights = numbers_of(cells)
    if (unusable := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise cells.error(int(unusable.argmax()), "is not a weight. Give each row 0 or more")
    if not weights.any():
        raise StackyardError(f"Every weight in column '{cells.name}' is zero. Some must be above.")
    return weights


def check_class_weights(labels: Labels, column: str) -> None:
    """A class that weighs nothing cannot be learnt, and most metrics are undefined on it."""
    if labels.weight is None or labels.task is Task.REGRESSION:
        return
    y = labels.y[labels.weight > 0]
    counts = y.sum(axis=0) if y.ndim == 2 else np.bincount(y, minlength=len(labels.classes))
    if weightless := [f"'{c}'" for c, n in zip(labels.classes, counts, strict=True) if not n]:
        raise StackyardError(
            f"Column '{column}' gives a weight of zero to every row of class "
            f"{listed(weightless)}. Give some of them more, or remove those rows."
        )


def group_names(cells: Cells, option: str) -> NDArray[np.object_]:
    names = cells.convert(name_of, object)
    if (empty := names == "").any():
        raise cells.error(int(empty.argmax()), f"is empty. {option} needs a value in every row")
    return names


def group_codes(names: NDArray[Any]) -> NDArray[np.int64]:
    """Numbered by first appearance, so that the folds do not depend on how groups are spelt."""
    return np.asarray(pd.factorize(names)[0], dtype=np.int64)


def with_roles(
    labels: Labels, table: Table, weight: str | None, group: str | None, time_column: str | None
) -> Labels:
    """With the weights, groups and times that say how rows count and are resampled."""
    if weight:
        labels = replace(labels, weight=weights_of(table.cells(weight)))
    if group:
        names = group_names(table.cells(group), "--group")
        labels = replace(labels, groups=group_codes(names))
    if time_column:
        times = Timeline.read(table.cells(time_column), None).times
        labels = replace(labels, time=np.unique(times, return_inverse=True)[1].astype(np.int64))
    return labels
