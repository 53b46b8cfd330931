"""How much one column says about the labels, to choose which columns are worth combining."""

import numpy as np

from ..problem.labels import Labels, Task
from .matrices import Floats, Indices


def standard_targets(labels: Labels, most: int = 8) -> Floats:
    """The truth with zero mean and unit variance; of many classes, only the commonest."""
    if labels.task is Task.MULTICLASS:
        common = np.argsort(-np.bincount(labels.y), kind="stable")[:most]
        truth = (labels.y[:, None] == common).astype(np.float64)
    else:
        truth = labels.y.reshape(len(labels), -1).astype(np.float64)
        truth = truth[:, np.argsort(-truth.var(axis=0), kind="stable")[:most]]
    truth = truth - np.average(truth, axis=0, weights=labels.weight)
    spread = truth.std(axis=0)
    return np.asarray(truth / np.where(spread > 0, spread, 1.0))


def relevance(codes: Indices, labels: Labels) -> float:
    """The variance that the levels explain, beyond what as many random levels would."""
    counts = np.bincount(codes)
    return sum(
        float(((np.bincount(codes, target) ** 2 - counts) / (counts + 5)).sum())
        for target in standard_targets(labels).T
    )
