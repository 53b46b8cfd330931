"""From a model's raw margins to predictions."""

import numpy as np

from ..problem.labels import Labels, Scores, Task
from .matrices import Floats

_TINY = 1e-7


def link(task: str, margins: Floats) -> Scores:
    """`task` is a `Task`, or "exp" for a regression on the logarithm of the mean."""
    if task == Task.REGRESSION:
        return margins.astype(np.float32, copy=False)
    if task == "exp":
        return np.asarray(np.exp(margins), dtype=np.float32)
    if task == Task.MULTICLASS:
        # The floor keeps float32 out of its slow subnormal range.
        odds = np.exp(np.maximum(margins - margins.max(axis=1, keepdims=True), -40))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True), dtype=np.float32)
    return np.asarray(1 / (1 + np.exp(-np.clip(margins, -40, 40))), dtype=np.float32)


def cross_entropy(labels: Labels, scores: Scores) -> float:
    if labels.task is Task.MULTICLASS:
        likelihood = scores[np.arange(len(labels)), labels.y][:, None]
    else:
        likelihood = np.where(labels.perfect_scores == 1, scores, 1 - scores)
    losses = -np.log(np.maximum(likelihood, _TINY)).mean(axis=1, dtype=np.float64)
    return float(np.average(losses, weights=labels.weight))


def fit_sharpness(labels: Labels, margins: Floats) -> float:
    """The factor on `margins` with the least log loss. It never changes a decision."""
    from scipy.optimize import minimize_scalar

    spread = float(np.abs(margins - margins.mean(axis=1, keepdims=True)).mean())
    spread = spread or float(np.abs(margins).mean()) or 1.0
    # Smoothed targets, as in Platt's method, keep the factor finite on separable rows.
    doubt = 1 / (len(labels) + 2)
    truth = labels.perfect_scores
    if labels.task is not Task.MULTICLASS:
        margins, truth = np.hstack([0 * margins, margins]), np.hstack([1 - truth, truth])
    truth = truth * (1 - doubt) + doubt / truth.shape[1]
    shifted = (margins - margins.max(axis=1, keepdims=True)).astype(np.float64) / spread
    expected = (truth * shifted).sum(axis=1)

    def loss(exponent: float) -> float:
        factor = np.exp(exponent)
        losses = np.log(np.exp(factor * shifted).sum(axis=1)) - factor * expected
        return float(np.average(losses, weights=labels.weight))

    best = minimize_scalar(loss, bounds=(-5, 5), method="bounded", options={"xatol": 0.01})
    return float(np.exp(best.x)) / spread
