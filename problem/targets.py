"""The target columns: which task they pose, their classes, and each row's label."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .columns import number_column
from .errors import StackyardError, listed, suggestion
from .labels import Label, Labels, Rows, Task
from .limits import MOST_CLASSES
from .numerals import is_number, numbers_of, readings
from .spelling import (
    NOT_A_NUMBER,
    BadValueError,
    Lookup,
    are_truths,
    loose_name,
    name_of,
    text_of,
    truth_of,
)
from .table import Cells, Table

_NEVER_A_CLASS = frozenset({"", "?", "nan", "#n/a", "<na>", "\\n"})
_POSITIVE_WORDS = frozenset({"1", "positive", "pos", "+"})
_NEGATIVE_WORDS = frozenset({"0", "negative", "neg", "-", "none"})
_MOST_NUMBERED_CLASSES = 10
_MOST_CODED_CLASSES = 100
_CLEARLY_RARER = 0.4
_MOSTLY_NUMBERS = 0.9
_FEWEST_STEPS_IN_A_DEVIATION = 50
_COUNT_NAME = re.compile(
    r"(?:^|[^a-z])(?:counts?|cnt|num|n|number|qty|quantity|price|amount)(?:$|[^a-z])"
)
_CLASS_NAME = re.compile(r"(?:^|[^a-z])(?:class|label|category|type|digit|species)(?:$|[^a-z])")


@dataclass(frozen=True)
class Target:
    """`classes` are as the user spelt and typed them; for multilabel, the columns' names."""

    task: Task
    names: tuple[str, ...]
    classes: tuple[Label, ...] = ()
    decimal: str | None = None

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.classes)

    @cached_property
    def _truths(self) -> dict[bool | None, int]:
        """Where the classes say yes and no, any spelling of those finds them."""
        names = [name_of(label) for label in self.classes if truth_of(label) is not None]
        return (
            {truth_of(name): self.lookup.position(name) for name in names}
            if are_truths(names)
            else {}
        )

    def values(self, table: Table) -> NDArray[np.float64]:
        """Rows by target columns: a value or the index of a class, NaN where there is none."""
        columns = [table.cells(name) for name in self.names]
        if self.task is Task.REGRESSION:
            values = numbers_of(columns[0], self.decimal, ", or pass --task multiclass")
            if (infinite := np.abs(values) > np.finfo(np.float32).max).any():
                raise columns[0].error(int(infinite.argmax()), "is too large to predict. Empty it")
            return values[:, None]
        convert = _membership if self.task is Task.MULTILABEL else self._class_index
        return np.column_stack([cells.convert(convert, np.float64) for cells in columns])

    def labels(self, table: Table) -> tuple[Labels, Rows]:
        """The labels of the rows that have one, and those rows."""
        values = self.values(table)
        rows = np.flatnonzero(~np.isnan(values).any(axis=1))
        y = values[rows] if self.task is Task.MULTILABEL else values[rows, 0]
        y = y if self.task is Task.REGRESSION else y.astype(np.int64)
        return Labels(self.task, y, self.classes), rows

    def _class_index(self, value: Any) -> float:
        if (position := self.lookup.position(value)) >= 0:
            return position
        if text_of(value).casefold() in NOT_A_NUMBER:
            return np.nan
        if (truth := truth_of(value)) in self._truths:
            return self._truths[truth]
        raise BadValueError(f"is not one of the classes: {listed(self.classes)}")


def _membership(value: Any) -> float:
    if (truth := truth_of(value)) is not None:
        return float(truth)
    if text_of(value).casefold() in NOT_A_NUMBER:
        return np.nan
    raise BadValueError("is not 0 or 1. Several --target columns must each hold yes or no")


def infer_target(
    table: Table,
    names: tuple[str, ...],
    task: Task | None,
    positive: Label | None,
    guess: bool = True,
) -> Target:
    """Without `guess`, two classes stay in sorted order unless `positive` names one."""
    if len(names) > 1 or task is Task.MULTILABEL:
        target = _multilabel(table, names, task)
    else:
        target = _single(table.cells(names[0]), task, positive, guess)
    if positive is not None and target.task is not Task.BINARY:
        raise StackyardError(f"--positive is for two classes, and this task is {target.task}.")
    return target


def _multilabel(table: Table, names: tuple[str, ...], task: Task | None) -> Target:
    if task not in (None, Task.MULTILABEL):
        raise StackyardError(f"--task {task} takes one --target. Several make a multilabel task.")
    if len(names) < 2:
        raise StackyardError("--task multilabel takes a --target for each label, at least two.")
    _check_class_count(len(names), "There are too many --target columns")
    target = Target(Task.MULTILABEL, names, names)
    labels, _ = target.labels(table)
    for name, column in zip(names, labels.y.T, strict=True):
        _check_varies(table.cells(name), np.unique(column).tolist())
    return target


def _single(cells: Cells, task: Task | None, positive: Label | None, guess: bool) -> Target:
    if task is Task.REGRESSION or (task is None and _is_quantity(cells)):
        target = Target(Task.REGRESSION, (cells.name,), decimal=number_column(cells).decimal)
        values = target.labels(cells.table)[0].y
        _check_varies(cells, np.unique(values)[:2].tolist())
        _check_precision(cells, values)
        return target
    counts = _class_counts(cells, keep_markers=task is Task.MULTICLASS)
    classes = sorted(counts, key=lambda label: (isinstance(label, str), label))
    _check_varies(cells, classes)
    _check_class_count(len(classes), f"Target '{cells.name}' has too many classes")
    if task is Task.BINARY and len(classes) > 2:
        raise StackyardError(
            f"--task binary needs two classes, and '{cells.name}' has {len(classes)}: "
            f"{listed(classes)}. Pass --task multiclass."
        )
    if len(classes) > 2:
        return Target(Task.MULTICLASS, (cells.name,), tuple(classes))
    if (guess or positive is not None) and _positive_position(classes, counts, positive) == 0:
        classes.reverse()
    return Target(Task.BINARY, (cells.name,), tuple(classes))


def _is_quantity(cells: Cells) -> bool:
    """Numbers are a quantity unless they are two, or a short run of whole ones such as grades."""
    texts = {text_of(value) for value in cells.sample if np.isscalar(value)}
    texts = {text for text in texts if text.casefold() not in NOT_A_NUMBER}
    parsed = sum(map(is_number, texts))
    if parsed < _MOSTLY_NUMBERS * len(texts) or any(re.match(r"0\d+$", text) for text in texts):
        return False
    if parsed <= _MOST_NUMBERED_CLASSES * 2 and not all(cells.convert(is_number, bool)):
        return False
    values = numbers_of(cells, fix=", or pass --task multiclass")
    values, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(values) <= 2:
        return False
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cells.name).casefold()
    if (values != np.round(values)).any() or _COUNT_NAME.search(name) or np.median(counts) < 2:
        return True
    if _CLASS_NAME.search(name) and len(values) <= _MOST_CODED_CLASSES:
        return False
    return (
        len(values) > _MOST_NUMBERED_CLASSES or float(np.ptp(values)) > 2 * _MOST_NUMBERED_CLASSES
    )


def _class_counts(cells: Cells, keep_markers: bool) -> dict[Label, int]:
    """Rows of each class, under its commonest spelling."""
    names = cells.convert(name_of, object)
    counts = Counter(names.tolist())
    spelt = dict(zip(map(name_of, cells.distinct[0]), cells.distinct[0], strict=True))
    plain = [name for name in counts if name.casefold() not in NOT_A_NUMBER]
    yes_and_no = are_truths(plain)
    # Among words, "None" and "NA" are words too. Among numbers or yes and no, NA is a gap.
    absent = _NEVER_A_CLASS
    if len(plain) > 1 and all(map(is_number, plain)):
        absent = NOT_A_NUMBER
    elif yes_and_no and len(set(map(truth_of, plain))) == 2 and not keep_markers:
        absent = NOT_A_NUMBER - {"none"}
    merged: dict[object, list[str]] = {}
    for name, _ in counts.most_common():
        if name.casefold() not in absent:
            merged.setdefault(truth_of(name) if yes_and_no and name in plain else name, []).append(
                name
            )
    labels = _typed(
        [spelt[group[0]] for group in merged.values()], cells.table.delimiter is not None
    )
    totals = (sum(counts[name] for name in group) for group in merged.values())
    return dict(zip(labels, totals, strict=True))


def _typed(values: list[Any], from_text: bool) -> list[Label]:
    """Plain Python values. Text from a file takes a type only if it is written back the same."""
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    labels = [value if isinstance(value, int | float) else text_of(value) for value in values]
    if from_text:
        if set(labels) <= {"True", "False"}:
            return [label == "True" for label in labels]
        for number in (int, float):
            try:
                if all(str(number(label)) == label for label in labels):
                    return [number(label) for label in labels]
            except ValueError:
                continue
    return list(labels)


def _positive_position(
    classes: list[Label], counts: dict[Label, int], positive: Label | None
) -> int:
    if positive is not None:
        if (position := Lookup(classes).position(positive)) < 0:
            hint = suggestion(str(positive), map(str, classes))
            raise StackyardError(f"--positive '{positive}' is not a class of the target. {hint}")
        return position
    numbers = [readings(label).get(".", np.nan) for label in classes]
    if not np.isnan(numbers).any():
        return int(np.argmax(numbers))
    if are_truths([name_of(label) for label in classes]):
        return int(bool(truth_of(classes[1])))
    for position, label in enumerate(classes):
        if loose_name(label) in _POSITIVE_WORDS:
            return position
        if loose_name(label) in _NEGATIVE_WORDS:
            return 1 - position
    return 0 if counts[classes[0]] < _CLEARLY_RARER * sum(counts.values()) else 1


def _check_varies(cells: Cells, values: list[Any]) -> None:
    if len(values) < 2:
        holds = f"only one value, '{text_of(values[0])}'" if values else "no values"
        raise StackyardError(
            f"Target '{cells.name}' of {cells.table.source} has {holds}, so there is nothing to "
            "learn. It needs more than one class or value: check --target."
        )


def _check_precision(cells: Cells, values: NDArray[np.float64]) -> None:
    """Predictions are float32, which cannot tell apart large values that lie close together."""
    level, spread = float(values.mean()), float(values.std())
    if spread < _FEWEST_STEPS_IN_A_DEVIATION * float(np.spacing(np.float32(abs(level)))):
        raise StackyardError(
            f"Target '{cells.name}' of {cells.table.source} varies by only {spread:.3g} around "
            f"{level:.10g}, and predictions keep 7 digits. Subtract an offset such as "
            f"{level:.10g} from it, and add that to the predictions."
        )


def _check_class_count(count: int, complaint: str) -> None:
    if count > MOST_CLASSES:
        raise StackyardError(
            f"{complaint}: {count:,}, and the limit is {MOST_CLASSES:,}. Merge the rare ones, or "
            "pass --task regression for a quantity."
        )
