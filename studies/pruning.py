"""Stopping hopeless trials."""

import math
from collections.abc import Sequence
from statistics import fmean

from ..problem.metrics import Metric
from .claims import Claim


class HopelessError(Exception):
    """Raised inside cross-validation to end it."""


def fold_losses(scores: Sequence[float], metric: Metric) -> list[float]:
    return [metric.loss(score) for score in scores if math.isfinite(score)]


def best_losses(trials: Sequence[Claim], metric: Metric) -> list[float]:
    """The fold losses of the best complete trial. Empty if there is none."""
    results = (claim.outcome.result for claim in trials)
    losses = (fold_losses(result.fold_scores, metric) for result in results if result)
    return min(filter(None, losses), key=fmean, default=[])


class Pruner:
    """Stops a trial once its running mean is worse than the best trial's worst fold.

    Unlike a rank test, this rule can act after the first of five folds.
    """

    def __init__(self, rival_losses: Sequence[float], metric: Metric, n_folds: int) -> None:
        self._bar = max(rival_losses)
        self._metric = metric
        self._n_folds = n_folds
        self._scores: dict[int, float] = {}

    def __call__(self, fold: int, score: float) -> None:
        self._scores[fold] = score
        losses = fold_losses(list(self._scores.values()), self._metric)
        if losses and len(self._scores) < self._n_folds and fmean(losses) > self._bar:
            mean, bar = self._metric.loss(fmean(losses)), self._metric.loss(self._bar)
            raise HopelessError(
                f"After {len(self._scores)} of {self._n_folds} folds its mean {self._metric.name} "
                f"was {mean:.5g}, worse than {bar:.5g}, the worst fold of its learner's best trial."
            )
