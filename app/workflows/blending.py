"""Blend predictions that are already made, in memory or in files, with no workspace."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..ensemble.members import Members, check_same_order, columns_by_model
from ..ensemble.outside import read_predictions
from ..ensemble.outside_blend import BlendResult, blend_members, find_target, make_recipe
from ..ensemble.pairing import pair_files
from ..ensemble.prediction_files import Truth, read_oof_files, read_test_files
from ..ensemble.recipe import Recipe
from ..ensemble.splitting import check_groups_whole, folds_from, make_folds
from ..model.blend_combiners import Array
from ..problem.building import check_spec
from ..problem.encoding import Encoder
from ..problem.errors import StackyardError
from ..problem.folds import Folds, Split
from ..problem.labels import Label, Labels
from ..problem.metrics import get_metric
from ..problem.reading import read_table
from ..problem.schema import Schema
from ..problem.spec import ProblemSpec
from ..problem.submission import follow_submission, submission_columns
from ..problem.table import ReadOptions, as_table
from ..problem.writing import write_table
from .inputs import check_not_an_input

N_FOLDS = 5
MetricChoice = str | Callable[..., float] | None


@dataclass(frozen=True, eq=False)
class FileBlend:
    """`result.weights` is by file stem. `holds` says what a submission's columns are."""

    result: BlendResult
    out: Path | None = None
    n_rows: int = 0
    holds: str | None = None

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        result, weights = self.result, self.result.weights
        return {
            "metric": result.metric,
            "score": result.score,
            "interval": None if result.interval is None else list(result.interval),
            "best_single": result.best_single,
            "fitted_score": result.fitted_score,
            "method": result.method,
            "weights": dict.fromkeys(result.blend.members)
            if weights is None
            else weights.to_dict(),
            "scores": result.member_scores,
            "out": None if self.out is None else str(self.out),
            "notes": [*result.notes, *filter(None, [self.holds])],
            "warnings": list(result.warnings),
        }


def blend(
    oof: Any,
    y: Any,
    method: str = "auto",
    metric: MetricChoice = None,
    *,
    cross_fit: bool = True,
    task: str | None = None,
    positive: Label | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    folds: Any = N_FOLDS,
    features: Any = None,
    **options: Any,
) -> BlendResult:
    """Combine out-of-fold predictions, and score the result on rows that did not fit it.

    `oof` has a column per model: a DataFrame or an array. Where a model has a column per class
    or label, it is a dict or list of arrays or frames. `folds` is a count, or each row's fold.
    `options` are the fields of `Recipe`, such as `weights`, `steps`, `stacker` and `seed`.
    """
    truth = as_table(y if hasattr(y, "shape") else np.asarray(y), "y")
    columns = columns_by_model(oof, len(truth))
    check_same_order(
        columns,
        y=y,
        sample_weight=sample_weight,
        groups=groups,
        time=time,
        folds=folds,
        features=features,
    )
    recipe = make_recipe(Recipe(method), list(columns), options)
    wide = any(np.ndim(column) > 1 and np.shape(column)[1] > 1 for column in columns.values())
    spec = ProblemSpec(tuple(truth.positions), task, metric, positive=positive)
    target = find_target(truth, spec, recipe, wide)
    known, rows = target.labels(truth)
    if len(rows) < len(truth):
        raise StackyardError(f"y has no label in {len(truth) - len(rows):,} rows. Drop those rows.")
    labels = Labels(
        known.task,
        known.y,
        known.classes,
        weight=_row_weights(sample_weight, len(known)),
        groups=_codes(groups, len(known), "groups"),
        time=_codes(time, len(known), "time"),
    )
    scorer = get_metric(metric, labels.task)
    members = Members.read(columns, Schema(target, Encoder(())), scorer, recipe)
    encoder = None if features is None else Encoder.fit(as_table(features, "features"))
    passed = None if encoder is None else encoder.features(features)
    if passed is not None and len(passed) != len(labels):
        raise StackyardError(f"features has {len(passed):,} rows, and y has {len(labels):,}.")
    if cross_fit or recipe.per_fold:
        splits = _folds(folds, labels, recipe.seed)
    else:
        splits = Folds((Split(rows[:0], rows),))
    return blend_members(recipe, members, labels, scorer, splits, cross_fit, passed, encoder)


def blend_files(
    oof: Sequence[str | Path],
    truth: Path,
    spec: ProblemSpec,
    recipe: Recipe | None = None,
    *,
    tests: Sequence[Path] = (),
    out: Path | None = None,
    sample_submission: Path | None = None,
    weights: Sequence[float] | None = None,
    options: ReadOptions | None = None,
    cross_fit: bool = True,
) -> FileBlend:
    """Blend OOF files against the labels in `truth`, and their test files into `out`.

    A test file is named as in "oof.csv=sub.csv", or is in `tests` in the order of `oof`, or is
    found by its name. `weights` are in the order of `oof`. Of `spec`, this reads the target,
    task, metric, positive, id, group, time_column, weight, folds and fold_column.
    """
    recipe, options = recipe or Recipe(), options or ReadOptions()
    check_spec(spec)
    if sample_submission is not None and out is None:
        raise StackyardError("--sample-submission shapes the file that --out names. Add --out.")
    pairs = pair_files(oof, tests, need_tests=out is not None)
    if weights is not None:
        recipe = make_recipe(recipe, [pair.name for pair in pairs], {"weights": weights})
    if out is not None:
        paths = (path for pair in pairs for path in (pair.oof, pair.test))
        check_not_an_input(out, truth, sample_submission, *paths)
    known = Truth.read(
        read_table(truth, options), read_predictions(pairs[0].oof, options), spec, recipe
    )
    metric = get_metric(spec.metric, known.labels.task)
    sample = None if sample_submission is None else read_table(sample_submission, options)
    if sample is not None:
        submission_columns(sample, known.schema, metric)
    read = read_oof_files(pairs, known, options)
    scores, fold = read.scores, read.fold
    names, sources = {key: key for key in scores}, {pair.name: str(pair.oof) for pair in pairs}
    members = Members.checked(known.schema, names, sources, scores, read.columns, metric, recipe)
    if fold is None:
        folds = make_folds(known.labels, spec.folds or N_FOLDS, recipe.seed)
    else:
        folds = folds_from(fold, known.labels)
    test = None if out is None else read_test_files(pairs, members, sample, options)
    result = blend_members(recipe, members, known.labels, metric, folds, cross_fit)
    result = replace(result, notes=(*known.notes, read.note, *result.notes))
    if out is None or test is None:
        return FileBlend(result)
    result = replace(
        result, notes=(*result.notes, *test.notes), warnings=(*result.warnings, *test.warnings)
    )
    prediction = result.blend.predict([test.scores[key] for key in result.blend.members])
    frame, holds = test.schema.prediction_frame(test.table, prediction), None
    if sample is not None:
        frame, holds = follow_submission(frame, sample, test.schema, metric)
    write_table(frame, out)
    return FileBlend(result, out, len(frame), holds)


def _per_row(values: Any, n_rows: int, name: str) -> Array:
    array = np.asarray(values)
    if array.shape != (n_rows,) or pd.isna(array).any():
        raise StackyardError(f"{name} must hold one value for each of the {n_rows:,} rows.")
    return array


def _row_weights(values: Any, n_rows: int) -> Array | None:
    if values is None:
        return None
    weights = pd.to_numeric(_per_row(values, n_rows, "sample_weight"), errors="coerce")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise StackyardError("sample_weight must hold non-negative numbers, and not all zero.")
    return np.asarray(weights, dtype=np.float64)


def _codes(values: Any, n_rows: int, name: str) -> Array | None:
    if values is None:
        return None
    return np.asarray(pd.factorize(_per_row(values, n_rows, name), sort=True)[0], dtype=np.int64)


def _folds(given: Any, labels: Labels, seed: int) -> Folds:
    if not isinstance(given, int | np.integer):
        fold = pd.factorize(_per_row(given, len(labels), "folds"), sort=True)[0]
        check_groups_whole(fold, labels, "`folds`")
        return folds_from(fold, labels)
    if given < 2:
        raise StackyardError(f"folds must be at least 2, not {given}.")
    return make_folds(labels, int(given), seed)
