"""From a table and what the user said about it to a `Problem`."""

import hashlib
import inspect
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from . import diagnostics
from .errors import StackyardError
from .extra_rows import add_extra_rows
from .hashing import fingerprint_rows, row_hashes
from .labels import Task
from .limits import check_memory
from .metrics import METRICS, check_metric_name, get_metric
from .numerals import is_number
from .plugins import plugin_reference, resolve_plugin
from .problem import EXTRA_ROW, Problem
from .roles import assign_roles, check_class_weights, group_codes, group_names, weights_of
from .schema import Schema
from .spec import ProblemSpec
from .splitting import make_folds
from .table import Table, as_table, require_columns
from .targets import Target, infer_target
from .timeline import Timeline

_OTHER_KIND = ", or name the column in --categorical"


def check_spec(spec: ProblemSpec) -> None:
    """Refuse what is wrong whatever the table holds, so that no file need be read first."""
    if not spec.target:
        raise StackyardError("Name the column to predict with --target.")
    if isinstance(spec.metric, str):
        check_metric_name(spec.metric)


def user_code(spec: ProblemSpec) -> dict[str, Any]:
    """The user's metric and transform, by the references in `Problem.plugins`."""
    given = (_own_metric(spec), spec.transform)
    return {plugin_reference(code): resolve_plugin(code) for code in given if code is not None}


def build_problem(table: Table, spec: ProblemSpec, extra_train: Table | None = None) -> Problem:
    return _build(table, spec, extra_train, guess=True)


def build_from_arrays(
    X: Any, y: Any, spec: ProblemSpec, weight: Any = None, groups: Any = None
) -> Problem:
    """Every row and column is kept, and two classes stay in sorted order."""
    table, truth = as_table(X, "X"), as_table(y.toarray() if hasattr(y, "toarray") else y, "y")
    names = spec.target or tuple(truth.positions)
    if not spec.target and truth.unnamed:
        names = ("target",) if len(names) == 1 else tuple(f"label{at}" for at in range(len(names)))
    if len(names) != len(truth.positions):
        raise StackyardError(f"y has {len(truth.positions)} columns for {len(names)} targets.")
    spec = replace(spec, target=tuple(_free(name, table) for name in names))
    beside = truth.frame.set_axis(spec.target, axis=1)
    _check_shape("y", (len(truth),), table)
    if weight is not None:
        _check_shape("sample_weight", np.asarray(weight).shape, table)
        spec = replace(spec, weight=_free("sample_weight", table))
        beside[spec.weight] = np.asarray(weight)
    if groups is not None:
        _check_shape("groups", np.asarray(groups).shape, table)
        spec = replace(spec, group=_free("groups", table))
        beside[spec.group] = np.asarray(groups)
    frame = pd.concat([table.frame, beside], axis=1)
    table = replace(table, frame=frame, unnamed=False, source="the data")
    return _build(table, spec, None, guess=False)


def _check_shape(argument: str, shape: tuple[int, ...], table: Table) -> None:
    if shape != (len(table),):
        raise StackyardError(
            f"{argument} has shape {shape}, and X has {len(table)} rows. Pass one value for each."
        )


def _free(name: str, table: Table) -> str:
    return _free(f"{name}_", table) if name in table.positions else name


def _build(whole: Table, spec: ProblemSpec, extra_train: Table | None, guess: bool) -> Problem:
    check_spec(spec)
    require_columns(spec.named_columns, whole.positions, whole.source)
    target = _target(whole, spec, guess)
    metric = get_metric(spec.metric, target.task)
    code = user_code(spec)
    labels, rows = target.labels(whole)
    check_memory(len(rows) * labels.n_outputs * 8, f"Predicting each class for {whole.source}")
    table, notes = whole, list(whole.notes)
    if unlabelled := len(whole) - len(rows):
        if not guess:
            raise StackyardError(
                f"y has {unlabelled:,} missing value(s), such as NaN. Drop those rows."
            )
        table = whole.take(rows)
        notes.append(f"Dropped {unlabelled:,} row(s) without a target.")

    roles = assign_roles(table, whole, spec, guess)
    schema = Schema(target, roles.encoder, roles.id_column)
    features = schema.encoder.features(table, _OTHER_KIND)
    timeline = Timeline.read(table.cells(spec.time_column), spec.gap) if spec.time_column else None
    labels = replace(
        labels,
        weight=weights_of(table.cells(spec.weight)) if spec.weight else None,
        groups=group_codes(group_names(table.cells(spec.group), "--group")) if spec.group else None,
        time=np.unique(timeline.times, return_inverse=True)[1].astype(np.int64)
        if timeline
        else None,
    )
    # scikit-learn's callers may switch one of several classes off by its weights.
    if spec.weight and (guess or labels.task is Task.BINARY):
        check_class_weights(labels, spec.weight)
    assigned = (
        group_names(table.cells(spec.fold_column), "--fold-column") if spec.fold_column else None
    )
    ids = schema.ids(table)
    ambiguous_ids = ids is not None and len(set(ids.tolist())) < len(ids)
    problem = Problem(
        schema,
        features,
        labels,
        make_folds(labels, spec, timeline, assigned),
        metric,
        fingerprint="",
        ids=None if ambiguous_ids else ids,
        transform=None if spec.transform is None else code[plugin_reference(spec.transform)],
        source_rows=rows,
        row_hashes=row_hashes(schema, table, features),
        notes=(*notes, *roles.notes),
        warnings=(f"Ids in column '{roles.id_column}' repeat, so files are matched by row order.",)
        * ambiguous_ids,
        transform_plugin=None if spec.transform is None else plugin_reference(spec.transform),
        code_fingerprint="".join(map(_source_hash, code.values())),
        spec=spec,
    )
    if extra_train is not None:
        problem = add_extra_rows(problem, table, extra_train, spec, timeline)
    return _finished(problem)


def _target(table: Table, spec: ProblemSpec, guess: bool) -> Target:
    """A regression metric settles that numbers which could be classes are a quantity."""
    task = None if spec.task is None else Task(spec.task)
    target = infer_target(table, spec.target, task, spec.positive, guess)
    metric = METRICS.get(spec.metric) if isinstance(spec.metric, str) else None
    is_open = guess and task is None and target.task in (Task.BINARY, Task.MULTICLASS)
    wants_values = metric is not None and Task.REGRESSION in metric.tasks
    if is_open and wants_values and spec.positive is None and all(map(is_number, target.classes)):
        return infer_target(table, spec.target, Task.REGRESSION, None)
    return target


def _finished(problem: Problem) -> Problem:
    schema, features, labels, folds = (
        problem.schema,
        problem.features,
        problem.labels,
        problem.folds,
    )
    rows_fingerprint = fingerprint_rows(labels, folds, problem.source_rows)
    problem = replace(problem, rows_fingerprint=rows_fingerprint)
    extra = int((problem.source_rows == EXTRA_ROW).sum())
    return replace(
        problem,
        fingerprint=problem.outline.fingerprint_with(features),
        notes=(*diagnostics.describe(schema, labels, folds, problem.metric, extra), *problem.notes),
        warnings=(
            *problem.warnings,
            *diagnostics.rare_classes(labels, folds),
            *diagnostics.doubtful_classes(labels),
            *diagnostics.leaks(schema, features, labels, folds.training),
            *diagnostics.crossing_duplicates(problem.row_hashes, folds),
        ),
    )


def _own_metric(spec: ProblemSpec) -> Any:
    is_built_in = isinstance(spec.metric, str) and ":" not in spec.metric
    return None if is_built_in else spec.metric


def _source_hash(code: Any) -> str:
    """So that editing a metric or a transform makes a new revision."""
    try:
        return hashlib.sha256(inspect.getsource(code).encode()).hexdigest()
    except (OSError, TypeError):
        return ""
