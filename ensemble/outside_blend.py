"""A blend of outside predictions, and what its user gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from ..model.blend import Blend
from ..model.blend_combiners import Array
from ..problem.encoding import Encoder
from ..problem.errors import StackyardError, suggestion
from ..problem.features import Features
from ..problem.folds import Folds
from ..problem.labels import REJECTED, Label, Labels, Prediction, Task
from ..problem.metrics import METRICS, Metric, check_metric_name
from ..problem.spec import ProblemSpec
from ..problem.table import Table
from ..problem.targets import Target, infer_target
from .bootstrap import Interval
from .building import Ensemble, build_ensemble, fit_alone
from .members import Members, check_same_order, columns_by_model
from .methods import METHODS, check_recipe
from .oof_checks import OofChecker
from .pool import Step, Tried
from .recipe import Recipe


@dataclass(frozen=True, eq=False)
class BlendResult:
    """`score` is cross-fitted. With `cross_fit=False` it is `fitted_score`, and has no interval.

    `ensemble` holds the rest of a cross-fitted result, such as the held-out predictions.
    `member_scores` are each model's own, on the rows that `score` is on.
    """

    blend: Blend = field(repr=False)
    members: Members = field(repr=False)
    metric: str
    score: float
    fitted_score: float
    interval: Interval | None = None
    best_single: float | None = None
    member_scores: dict[Any, float] = field(default_factory=dict, repr=False)
    steps: tuple[Step, ...] = field(default=(), repr=False)
    comparison: tuple[Tried, ...] = field(default=(), repr=False)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    ensemble: Ensemble | None = field(default=None, repr=False)
    encoder: Encoder | None = field(default=None, repr=False)

    @property
    def method(self) -> str:
        return self.blend.method

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.members.schema.classes

    @property
    def weights(self) -> pd.Series | None:
        """By model, with zero for those not used. None for a non-linear stack."""
        if (weights := self.blend.weights) is None:
            return None
        names = self.members.names
        return pd.Series([weights.get(key, 0.0) for key in names], list(names.values()))

    @property
    def label_weights(self) -> pd.DataFrame | None:
        """Models by labels, where each label of a multilabel problem has weights of its own."""
        if (weights := self.blend.label_weights) is None:
            return None
        names = self.members.names
        frame = pd.DataFrame(weights, list(self.blend.members), list(self.classes))
        return frame.reindex(list(names), fill_value=0.0).rename(index=names)

    def predict(self, test_predictions: Any, features: Any = None) -> Array:
        """Blended probabilities or values, from the models' predictions laid out as `oof` was.

        Binary and regression give one number a row; otherwise a column for each of `classes`.
        """
        scores = self._predict(test_predictions, features).scores
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_labels(self, test_predictions: Any, features: Any = None) -> Array:
        """The decisions in the labels of `y`, with None where a majority vote rejects."""
        decisions = self._predict(test_predictions, features).decisions
        task = self.members.schema.task
        if task is Task.REGRESSION:
            return decisions
        classes = (0, 1) if task is Task.MULTILABEL else self.classes
        if (decisions == REJECTED).any():
            return np.asarray(np.array([*classes, None], dtype=object)[decisions])
        return np.asarray(np.array(classes)[decisions])

    def _predict(self, test_predictions: Any, features: Any) -> Prediction:
        check_same_order(columns_by_model(test_predictions, None), features=features)
        scores = self.members.read_test(test_predictions, self.blend.members)
        passed = self.encoder.features(features) if self.encoder and features is not None else None
        return self.blend.predict(scores, passed)


def make_recipe(base: Recipe, names: Sequence[Any], options: Mapping[str, Any]) -> Recipe:
    """`base` with `options`, whose weights may be by model or in the order of `names`."""
    known = [option.name for option in fields(Recipe)]
    for name in options:
        if name not in known:
            raise StackyardError(f"Unknown option '{name}'. {suggestion(name, known)}")
    if (weights := options.get("weights")) is not None:
        if not hasattr(weights, "items"):
            if len(weights) != len(names):
                raise StackyardError(f"There are {len(weights)} weights for {len(names)} models.")
            weights = dict(zip(names, weights, strict=True))
        options = {**options, "weights": {str(name): float(w) for name, w in weights.items()}}
    return replace(base, **options)


def find_target(truth: Table, spec: ProblemSpec, recipe: Recipe, wide: bool) -> Target:
    """The task, from the labels and from whether a model has several columns (`wide`)."""
    if spec.task is not None or len(spec.target) > 1:
        task = None if spec.task is None else Task(spec.task)
        return infer_target(truth, spec.target, task, spec.positive)
    if isinstance(spec.metric, str):
        check_metric_name(spec.metric)
    tasks = METRICS[spec.metric].tasks if spec.metric in METRICS else frozenset(Task)
    if tasks == {Task.REGRESSION}:
        return infer_target(truth, spec.target, Task.REGRESSION, spec.positive)
    column = truth.frame[spec.target[0]]
    if column.dtype.kind in "biu" and column.min() == 0 and column.max() == 1:
        return infer_target(truth, spec.target, Task.BINARY, spec.positive)
    target = infer_target(truth, spec.target, None, spec.positive)
    classify = wide or Task.REGRESSION not in tasks
    if target.task is Task.REGRESSION and wide:
        return infer_target(truth, spec.target, Task.MULTICLASS, spec.positive)
    numbers = not any(isinstance(label, str) for label in target.classes)
    votes = METHODS[recipe.method].votes
    if target.task is Task.MULTICLASS and numbers and not (classify or votes):
        return infer_target(truth, spec.target, Task.REGRESSION, spec.positive)
    return target


def blend_members(
    recipe: Recipe,
    members: Members,
    labels: Labels,
    metric: Metric,
    folds: Folds,
    cross_fit: bool = True,
    features: Features | None = None,
    encoder: Encoder | None = None,
) -> BlendResult:
    check_recipe(recipe, labels.task, metric)
    if recipe.max_latency_ms is not None:
        raise StackyardError("Predictions have no latency. Use max_members, not max_latency_ms.")
    candidates = members.candidates(len(folds.splits))
    if not cross_fit:
        fit, score = fit_alone(recipe, candidates, labels, metric, folds, features)
        return BlendResult(
            fit.blend,
            members,
            metric.name,
            score=score,
            fitted_score=score,
            steps=fit.steps,
            comparison=fit.tried,
            notes=(*members.notes, *recipe.notes),
            encoder=encoder,
        )
    checker, scores = OofChecker(labels, folds.scored, metric), {}
    for key, source in members.sources.items():
        checker.refuse_swapped(source, members.oof[key])
        scores[source] = checker.score(members.oof[key])
    ensemble = build_ensemble(recipe, candidates, labels, metric, folds, features)
    rows = ensemble.evaluation.rows
    truth = labels.take(rows)
    poor = (checker.too_poor(members.sources[key], oof) for key, oof in members.oof.items())
    return BlendResult(
        ensemble.blend,
        members,
        metric.name,
        score=ensemble.evaluation.score,
        fitted_score=ensemble.fitted_score,
        interval=ensemble.evaluation.interval,
        best_single=ensemble.best_single.score,
        member_scores={
            name: metric.score(truth, members.oof[key][rows]) for key, name in members.names.items()
        },
        steps=ensemble.steps,
        comparison=ensemble.comparison,
        notes=(*members.notes, *ensemble.notes),
        warnings=(*checker.too_good_among(scores), *filter(None, poor)),
        ensemble=ensemble,
        encoder=encoder,
    )
