"""The one place that scores a recipe: fit it without a fold, predict that fold, and pool."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..model.blend import Blend
from ..model.blend_combiners import Array
from ..problem.features import Features
from ..problem.folds import Folds
from ..problem.labels import REJECTED, Labels, Prediction, Rows, Scores
from ..problem.metrics import Metric, Reads
from .auto import joined
from .bootstrap import Interval, gain_between, resample, spread
from .candidates import Candidate
from .fitting import Fitter
from .recipe import Recipe

_ROWS_THAT_SET_THE_SCALE = 5000


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`prediction` has a row for each of `rows`, and `fold_scores` an entry for each split."""

    prediction: Prediction
    rows: Rows
    score: float
    interval: Interval
    fold_scores: tuple[float, ...]

    @property
    def fold_mean(self) -> float:
        return float(np.ma.masked_invalid(self.fold_scores).mean())

    @property
    def fold_std(self) -> float:
        return float(np.ma.masked_invalid(self.fold_scores).std())


@dataclass(frozen=True, eq=False)
class Contrast:
    """An evaluation, with its gain over a baseline on the same resampled rows."""

    evaluation: Evaluation
    gain: float
    gain_interval: Interval


def cross_fit(
    recipe: Recipe,
    candidates: Sequence[Candidate],
    labels: Labels,
    metric: Metric,
    folds: Folds,
    features: Features | None = None,
) -> Evaluation:
    fitter = Fitter(candidates, labels, metric, folds, features)
    return evaluate(fitter, [held_out_prediction(fitter, recipe)], recipe.seed)[0].evaluation


def evaluated_rows(fitter: Fitter) -> Rows:
    return np.sort(np.concatenate([split.valid for split in fitter.outer_splits]))


def held_out_prediction(fitter: Fitter, recipe: Recipe) -> Prediction:
    """For each of `evaluated_rows`, the prediction of a blend that never saw its fold."""
    return pooled_prediction(fitter, held_out_blends(fitter, recipe))


def held_out_blends(fitter: Fitter, recipe: Recipe) -> list[Blend]:
    return [fitter.fit(recipe, split.train).blend for split in fitter.outer_splits]


def pooled_prediction(fitter: Fitter, blends: list[Blend]) -> Prediction:
    splits = fitter.outer_splits
    parts = [fitter.predict(b, split.valid) for b, split in zip(blends, splits, strict=True)]
    if fitter.metric.reads is Reads.RANKING:
        parts = _on_one_scale(fitter, blends, parts)
    pooled = joined(parts)
    order = np.argsort(np.concatenate([split.valid for split in splits]), kind="stable")
    return Prediction(pooled.scores[order], pooled.decisions[order])


def _on_one_scale(fitter: Fitter, blends: list[Blend], parts: list[Prediction]) -> list[Prediction]:
    """Give every fold's blend the same distribution, keeping each one's order.

    A pooled ranking compares rows across folds, so it would reward or punish blends for their
    scales and offsets alone. The mappings come from scores on common rows, never from labels.
    """
    common = fitter.scored[:: -(-len(fitter.scored) // _ROWS_THAT_SET_THE_SCALE)]
    quantiles = np.array([np.sort(fitter.predict(b, common).scores, axis=0) for b in blends])
    if (quantiles == quantiles[0]).all():
        return parts
    shared = quantiles.mean(axis=0, dtype=np.float64)
    return [
        Prediction(_mapped(part.scores, own, shared), part.decisions)
        for part, own in zip(parts, quantiles, strict=True)
    ]


def _mapped(scores: Scores, own: Array, shared: Array) -> Scores:
    result = np.empty_like(scores)
    for output in range(scores.shape[1]):
        knots, starts, counts = np.unique(own[:, output], return_index=True, return_counts=True)
        levels = np.add.reduceat(shared[:, output], starts) / counts
        result[:, output] = np.interp(scores[:, output], [-1e-9, *knots, 1 + 1e-9], [0, *levels, 1])
    return result


def evaluate(fitter: Fitter, predictions: Sequence[Prediction], seed: int) -> list[Contrast]:
    """Score held-out predictions, each against the first."""
    rows, metric = evaluated_rows(fitter), fitter.metric
    labels = fitter.labels.take(rows)
    table = resample(metric, labels, predictions, seed)
    place = np.full(len(fitter.labels), -1)
    place[rows] = np.arange(len(rows))
    folds = [(at := place[split.valid])[at >= 0] for split in fitter.folds.splits]
    contrasts = []
    for prediction, scores in zip(predictions, table, strict=True):
        fold_scores = tuple(
            metric.score(labels.take(at), prediction.scores[at], prediction.decisions[at])
            if len(at)
            else np.nan
            for at in folds
        )
        evaluation = Evaluation(prediction, rows, float(scores[0]), spread(scores), fold_scores)
        contrasts.append(Contrast(evaluation, *gain_between(metric, scores, table[0])))
    return contrasts


def rejected_share(labels: Labels, prediction: Prediction) -> float:
    """The share of decisions that a majority vote left open."""
    return float(np.mean(prediction.decisions == REJECTED)) if labels.classes else 0.0
