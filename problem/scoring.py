"""The arithmetic of each built-in metric. All take row weights and agree with scikit-learn."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .errors import StackyardError
from .labels import Labels, Scores, Task

Array: TypeAlias = NDArray[Any]

SMALLEST_PROBABILITY = float(np.finfo(np.float32).eps)
"""Log loss clips here, as scikit-learn does on float32."""


def _mean(labels: Labels, per_row: Array) -> float:
    if labels.weight is None:
        return float(per_row.mean(dtype=np.float64)) if len(per_row) else np.nan
    total = labels.weight.sum()
    return float(labels.weight @ per_row / total) if total > 0 else np.nan


def is_positive(labels: Labels, output: int) -> NDArray[np.bool_]:
    """The rows that belong to one column of the scores."""
    if labels.task is Task.MULTILABEL:
        return np.asarray(labels.y[:, output] == 1)
    return np.asarray(labels.y == (output if labels.task is Task.MULTICLASS else 1))


def _over_outputs(
    labels: Labels, scores: Scores, one: Callable[[Array, Array, Array | None], float]
) -> float:
    """The mean over the classes or labels on which `one` is defined."""
    if not np.isfinite(scores).all():
        return np.nan
    values = [
        one(is_positive(labels, output), np.ascontiguousarray(scores[:, output]), labels.weight)
        for output in range(labels.n_outputs)
    ]
    defined = [value for value in values if not np.isnan(value)]
    return sum(defined) / len(defined) if defined else np.nan


def _mass_by_score(positive: Array, scores: Array, weight: Array | None) -> tuple[Array, Array]:
    """The weight of positives and of negatives at each distinct score, highest first."""
    order = np.argsort(scores)[::-1]
    ranked = scores[order]
    starts = np.flatnonzero(np.concatenate([[True], ranked[1:] != ranked[:-1]]))
    mass = np.ones(len(order)) if weight is None else weight[order]
    hits = mass * positive[order]
    return np.add.reduceat(hits, starts), np.add.reduceat(mass - hits, starts)


def sorted_auc(negatives: Array, positives: Array) -> float:
    """The unweighted AUC of two ascending arrays. Sorting values beats sorting indices."""
    if len(positives) > len(negatives):
        return 1 - sorted_auc(positives, negatives)
    below = negatives.searchsorted(positives)
    tied = np.flatnonzero(negatives.take(below, mode="clip") == positives)
    ties = negatives.searchsorted(positives[tied], side="right") - below[tied]
    return float((below.sum() + ties.sum() / 2) / (len(negatives) * len(positives)))


def _binary_auc(positive: Array, scores: Array, weight: Array | None) -> float:
    if positive.all() or not positive.any():
        return np.nan
    if weight is None:
        return sorted_auc(np.sort(scores.compress(~positive)), np.sort(scores.compress(positive)))
    hits, misses = _mass_by_score(positive, scores, weight)
    pairs = hits.sum() * misses.sum()
    return float(misses @ (hits.cumsum() - hits / 2) / pairs) if pairs > 0 else np.nan


def _binary_average_precision(positive: Array, scores: Array, weight: Array | None) -> float:
    if not positive.any():
        return np.nan
    hits, misses = _mass_by_score(positive, scores, weight)
    if not (found := hits > 0).any():
        return np.nan
    precision = hits.cumsum()[found] / (hits + misses).cumsum()[found]
    return float(hits[found] @ precision / hits.sum())


def roc_auc(labels: Labels, scores: Scores) -> float:
    return _over_outputs(labels, scores, _binary_auc)


def average_precision(labels: Labels, scores: Scores) -> float:
    return _over_outputs(labels, scores, _binary_average_precision)


def probability_of_truth(labels: Labels, scores: Scores) -> Scores:
    """What `scores` (..., rows, outputs) gave to what happened: one column, or one a label."""
    if labels.task is Task.MULTICLASS:
        return scores[..., np.arange(len(labels)), labels.y, None]
    given: Scores = scores - (1 - labels.perfect_scores)
    return np.abs(given, out=given)


def log_loss(labels: Labels, scores: Scores) -> float:
    given = probability_of_truth(labels, scores).astype(np.float64)
    logs = np.log(given.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY))
    return -_mean(labels, logs.mean(axis=1))


def brier(labels: Labels, scores: Scores) -> float:
    errors = scores.astype(np.float64) - labels.perfect_scores
    per_row = np.einsum("ij,ij->i", errors, errors)
    return _mean(labels, per_row) / (labels.n_outputs if labels.task is Task.MULTILABEL else 1)


def _counts(labels: Labels, decisions: Array) -> tuple[Array, Array, Array]:
    """Per class or label: the weight rightly chosen, truly there, and chosen.

    A rejected row is chosen for nothing, so it counts as a miss.
    """
    if labels.task is Task.MULTILABEL:
        weight = np.ones(len(labels)) if labels.weight is None else labels.weight
        true, chosen = labels.y == 1, decisions == 1
        return weight @ (true & chosen), weight @ true, weight @ chosen
    table = _confusion(labels, decisions)
    return table[:, 1:].diagonal(), table.sum(axis=1), table[:, 1:].sum(axis=0)


def _confusion(labels: Labels, decisions: Array) -> Array:
    """True classes by chosen classes, with the rejected rows in a first column."""
    n = max(len(labels.classes), 2)
    cells = labels.y.astype(np.intp, copy=False) * (n + 1) + decisions + 1
    return np.bincount(cells, labels.weight, n * (n + 1)).reshape(n, n + 1).astype(np.float64)


def accuracy(labels: Labels, decisions: Array) -> float:
    right = labels.y == decisions
    return _mean(labels, right.all(axis=1) if labels.task is Task.MULTILABEL else right)


def _mean_ratio(above: Array, below: Array) -> float:
    present = below > 0
    return float((above[present] / below[present]).mean()) if present.any() else np.nan


def balanced_accuracy(labels: Labels, decisions: Array) -> float:
    right, true, _ = _counts(labels, decisions)
    return _mean_ratio(right, true)


def f1(labels: Labels, decisions: Array) -> float:
    """Of the positive class; on multilabel problems, of all labels' decisions pooled."""
    counted = slice(None) if labels.task is Task.MULTILABEL else slice(1, 2)
    right, true, chosen = (count[counted].sum() for count in _counts(labels, decisions))
    return float(2 * right / (true + chosen)) if true + chosen > 0 else 0.0


def f1_macro(labels: Labels, decisions: Array) -> float:
    right, true, chosen = _counts(labels, decisions)
    if labels.task is Task.MULTILABEL:
        return float((2 * right / np.where(right > 0, true + chosen, 1)).mean())
    return _mean_ratio(2 * right, true + chosen)


def mcc(labels: Labels, decisions: Array) -> float:
    table = _confusion(labels, decisions)
    true, chosen = table.sum(axis=1), table.sum(axis=0)
    if np.count_nonzero(true) < 2 or np.count_nonzero(chosen) < 2:
        return 0.0
    total = true.sum()
    covariance = table[:, 1:].trace() * total - true @ chosen[1:]
    return float(covariance / np.sqrt((total**2 - true @ true) * (total**2 - chosen @ chosen)))


def quadratic_kappa(labels: Labels, decisions: Array) -> float:
    """Classes are ordered as in `labels.classes`. A rejected row is as far off as can be."""
    table = _confusion(labels, decisions)
    order = np.arange(len(table))
    cost = np.column_stack([np.maximum(order, order[::-1]), order[:, None] - order]) ** 2
    expected = table.sum(axis=1) @ cost @ table.sum(axis=0)
    return float(1 - (cost * table).sum() * table.sum() / expected) if expected > 0 else np.nan


def rmse(labels: Labels, scores: Scores) -> float:
    return float(np.sqrt(_mean(labels, np.square(labels.y - scores[:, 0]))))


def mae(labels: Labels, scores: Scores) -> float:
    return _mean(labels, np.abs(labels.y - scores[:, 0]))


def rmsle(labels: Labels, scores: Scores) -> float:
    """A negative prediction counts as zero, so that one stray row does not void a model."""
    if (labels.y <= -1).any():
        raise StackyardError(
            f"rmsle needs targets above -1, and one is {labels.y.min():g}. Use rmse or mae."
        )
    errors = np.log1p(labels.y) - np.log1p(np.maximum(scores[:, 0], 0), dtype=np.float64)
    return float(np.sqrt(_mean(labels, np.square(errors))))


def r2(labels: Labels, scores: Scores) -> float:
    variance = _mean(labels, np.square(labels.y - _mean(labels, labels.y)))
    if not variance > 0 or labels.y.min() == labels.y.max():
        return np.nan
    return 1 - rmse(labels, scores) ** 2 / variance
