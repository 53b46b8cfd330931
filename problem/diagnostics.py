"""What a user should know before tuning starts: what was inferred, and what could mislead."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .columns import Kind
from .errors import listed
from .features import Features
from .folds import Folds
from .labels import Labels, Rows, Task
from .metrics import Metric
from .schema import Schema
from .spelling import MISSING_WORDS, loose_name

_MOST_CHECKED_ROWS = 5_000
_LEAK_SHARE = 0.01
_CLEAR_EVIDENCE = 15


def describe(
    schema: Schema, labels: Labels, folds: Folds, metric: Metric, extra_rows: int
) -> Iterator[str]:
    """The rows of `--extra-train` have a note of their own."""
    detail = {
        Task.BINARY: f", positive class '{schema.classes[-1]}'" if schema.classes else "",
        Task.MULTICLASS: f", {len(schema.classes)} classes",
        Task.MULTILABEL: f", {len(schema.classes)} labels",
        Task.REGRESSION: "",
    }[schema.task]
    yield f"Task: {schema.task}{detail}, {len(labels):,} rows. Metric: {metric.name}."
    if schema.task is Task.MULTICLASS and all(isinstance(c, int | float) for c in schema.classes):
        yield "The target's numbers are taken as classes. For a quantity, pass --task regression."
    for kind in Kind:
        if names := [column.name for column in schema.encoder.of_kind(kind)]:
            yield f"{kind.capitalize()} columns ({len(names):,}): {listed(names)}."
    repeats = folds.splits[-1].repeat + 1
    manner = [f"Folds: {len(folds.splits) // repeats}"]
    manner += [f"repeated {repeats} times"] * (repeats > 1)
    manner += ["forward in time"] * folds.forward + ["by group"] * (labels.groups is not None)
    manner += [f"with {len(folds.holdout):,} rows held out"] * bool(len(folds.holdout))
    yield ", ".join(manner) + "."
    if unscored := len(labels) - extra_rows - len(folds.scored) - len(folds.holdout):
        yield f"{unscored:,} rows are in no validation fold, so scores leave them out."


def rare_classes(labels: Labels, folds: Folds) -> Iterator[str]:
    if labels.task is Task.REGRESSION:
        return
    y = labels.y[folds.training]
    counts = y.sum(axis=0) if y.ndim == 2 else np.bincount(y, minlength=len(labels.classes))
    count = sum(split.repeat == 0 for split in folds.splits)
    if rare := [f"{c} ({n})" for c, n in zip(labels.classes, counts, strict=True) if n < count]:
        yield f"Classes with fewer rows than the {count} folds: {listed(rare)}."


def doubtful_classes(labels: Labels) -> Iterator[str]:
    names = Counter(loose_name(label) for label in labels.classes)
    if alike := [label for label in labels.classes if names[loose_name(label)] > 1]:
        yield f"These are separate classes, though spelt almost alike: {listed(alike)}."
    if blanks := [c for c in labels.classes if loose_name(c) in MISSING_WORDS - {"none"}]:
        yield f"Taken as a class: {listed(blanks)}. If it means unknown, empty those cells."


def leaks(schema: Schema, features: Features, labels: Labels, rows: Rows) -> Iterator[str]:
    """Sorted by a column that gives the target away, neighbouring rows have the same target."""
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_CHECKED_ROWS]
    targets = labels.y[rows].reshape(len(rows), -1)
    if labels.task is Task.REGRESSION:
        targets = np.unique(targets, return_inverse=True)[1].reshape(-1, 1).astype(np.float64)
    names = [c.name for c in schema.columns for _ in c.number_names]
    names += [column.name for column in schema.encoder.of_kind(Kind.CATEGORY)]
    by_chance = _roughness(targets, labels.task)
    # A perfect order still has a step between each class and the next.
    steps = len(labels.classes) - 1 if labels.task is Task.MULTICLASS else 1
    allowed = np.where(by_chance > _CLEAR_EVIDENCE * steps, steps + _LEAK_SHARE * by_chance, -1)
    leaking = {
        name: None
        for name, column in zip(names, [*features.numbers.T, *features.categories.T], strict=True)
        if (
            _roughness(targets[np.argsort(column[rows], kind="stable")], labels.task) <= allowed
        ).any()
    }
    for name in leaking:
        yield (
            f"Column '{name}' gives the target away almost exactly. If it is not known when you "
            f"predict, pass --drop '{name}'."
        )


def _roughness(targets: NDArray[Any], task: Task) -> NDArray[Any]:
    steps = np.diff(targets, axis=0)
    return np.asarray((steps**2 if task is Task.REGRESSION else steps != 0).sum(axis=0))


def crossing_duplicates(hashes: NDArray[np.uint64], folds: Folds) -> Iterator[str]:
    distinct, codes = np.unique(hashes, return_inverse=True)
    if len(distinct) == len(hashes):
        return
    pairs = [(split.train, split.valid) for split in folds.splits if split.repeat == 0]
    crossing = sum(
        int(np.isin(codes[valid], codes[train], kind="table").sum())
        for train, valid in [*pairs, (folds.training, folds.holdout)]
    )
    if crossing:
        yield (
            f"{crossing:,} rows ({crossing / len(hashes):.1%}) have a duplicate across folds. If "
            "they are copies, scores will be too good: remove them, or pass --group."
        )
