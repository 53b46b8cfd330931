"""Fitted decision rules, for metrics that the likeliest class does not serve best."""

from dataclasses import dataclass

import numpy as np

from ..problem.labels import Scores, Task
from .blend_combiners import Array


@dataclass(frozen=True, eq=False)
class Thresholds:
    """Binary and multilabel: positive above `values`, one for each output.

    Multiclass: the likeliest class after multiplying by `values`; or, if `ordinal`, the class
    that the expected class index falls in when cut at `values`.
    """

    task: Task
    values: Array
    ordinal: bool = False

    def decide(self, scores: Scores) -> Array:
        if self.ordinal:
            return np.asarray(self.values.searchsorted(expected_class(scores)))
        if self.task is Task.MULTICLASS:
            return np.asarray((scores * self.values).argmax(axis=1))
        positive = (scores > self.values).astype(np.int64)
        return positive if self.task is Task.MULTILABEL else positive[:, 0]


def expected_class(scores: Scores) -> Array:
    return np.asarray((scores * np.arange(scores.shape[1])).sum(axis=1))
