"""The metrics that trials and ensembles are scored on."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import StackyardError, suggestion
from .labels import Labels, Scores, Task, decide


class Reads(Enum):
    """What a metric looks at in a prediction."""

    RANKING = auto()
    PROBABILITIES = auto()
    DECISIONS = auto()
    VALUES = auto()


@dataclass(frozen=True)
class Metric:
    name: str
    greater_is_better: bool
    reads: Reads
    tasks: frozenset[Task]
    function: Callable[[Labels, NDArray[Any]], float]

    def score(self, labels: Labels, scores: Scores, decisions: NDArray[Any] | None = None) -> float:
        """The weighted score, or NaN where it is undefined, as AUC is on one class."""
        if self.reads is not Reads.DECISIONS:
            return self.function(labels, scores)
        return self.function(
            labels, decide(labels.task, scores) if decisions is None else decisions
        )

    def loss(self, score: float) -> float:
        """The score, signed so that lower is better."""
        return -score if self.greater_is_better else score


def _roc_auc(labels: Labels, scores: Scores) -> float:
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(labels.perfect_scores, scores, sample_weight=labels.weight))


def _log_loss(labels: Labels, scores: Scores) -> float:
    truth = labels.perfect_scores
    clipped = np.clip(scores.astype(np.float64), 1e-7, 1 - 1e-7)
    if labels.task is Task.MULTICLASS:
        losses = -(truth * np.log(clipped)).sum(axis=1)
    else:
        losses = -np.log(np.where(truth == 1, clipped, 1 - clipped)).mean(axis=1)
    return float(np.average(losses, weights=labels.weight))


def _rmse(labels: Labels, scores: Scores) -> float:
    return float(np.sqrt(np.average((labels.y - scores[:, 0]) ** 2, weights=labels.weight)))


_CLASSIFICATION = frozenset(Task) - {Task.REGRESSION}
METRICS = {
    metric.name: metric
    for metric in (
        Metric("roc_auc", True, Reads.RANKING, _CLASSIFICATION, _roc_auc),
        Metric("log_loss", False, Reads.PROBABILITIES, _CLASSIFICATION, _log_loss),
        Metric("rmse", False, Reads.VALUES, frozenset({Task.REGRESSION}), _rmse),
    )
}
_DEFAULTS = {
    Task.BINARY: "roc_auc",
    Task.MULTICLASS: "log_loss",
    Task.REGRESSION: "rmse",
    Task.MULTILABEL: "roc_auc",
}


def get_metric(wanted: str | Callable[..., float] | None, task: Task) -> Metric:
    name = _DEFAULTS[task] if wanted is None else str(wanted)
    if name not in METRICS:
        raise StackyardError(f"Unknown metric '{name}'. {suggestion(name, METRICS)}")
    return METRICS[name]
