"""The predictions and labels that one fit may look at."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..model.blend import Blend
from ..model.blend_combiners import Array
from ..problem.features import Features
from ..problem.labels import Labels, Prediction, Rows, Task
from ..problem.metrics import METRICS, Metric
from ..problem.scoring import is_positive

# What one label is searched on, where the multilabel metric is not the mean of its binary self.
_PER_LABEL = {"f1_macro": "f1"}


@dataclass(frozen=True)
class Step:
    """One step of a climb: the member taken, its weight in that step, and the fitted score."""

    member: str
    weight: float
    score: float


@dataclass(frozen=True)
class Tried:
    """One option that `auto` compared, with its score on rows that did not fit it."""

    method: str
    score: float
    chosen: bool


@dataclass(frozen=True, eq=False)
class Fit:
    """A blend, with how the search came to it."""

    blend: Blend
    steps: tuple[Step, ...] = ()
    tried: tuple[Tried, ...] = ()


@dataclass(frozen=True, eq=False)
class Pool:
    """`scores` is members by rows by outputs, and `fold` is each row's fold."""

    keys: tuple[str, ...]
    latency_ms: Array
    scores: Array
    labels: Labels
    metric: Metric
    fold: Array
    features: Features | None = None

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def task(self) -> Task:
        return self.labels.task

    @cached_property
    def row_weights(self) -> Array:
        """Weights with a mean of one."""
        weight = self.labels.weight
        if weight is None or not weight.any():
            return np.ones(len(self.labels))
        return np.asarray(weight / weight.mean())

    @cached_property
    def member_losses(self) -> Array:
        return np.array([self.loss(scores) for scores in self.scores])

    def loss(self, scores: Array, decisions: Array | None = None) -> float:
        """Lower is better, and an undefined score is the worst."""
        loss = self.metric.loss(self.metric.score(self.labels, scores, decisions))
        return np.inf if np.isnan(loss) else loss

    def predict(self, blend: Blend) -> Prediction:
        members = [self.scores[self.keys.index(key)] for key in blend.members]
        return blend.predict(members, self.features)

    def take(self, rows: Rows) -> Self:
        return replace(
            self,
            scores=self.scores.take(rows, axis=1),
            labels=self.labels.take(rows),
            fold=self.fold[rows],
            features=None if self.features is None else self.features.take(rows),
        )

    def only(self, members: Rows) -> Self:
        return replace(
            self,
            keys=self.keys_of(members),
            latency_ms=self.latency_ms[members],
            scores=self.scores[members],
        )

    def keys_of(self, members: Rows) -> tuple[str, ...]:
        return tuple(self.keys[member] for member in members)

    def per_label(self) -> list[Self]:
        """A binary pool for each label of a multilabel problem; otherwise this pool alone."""
        if self.task is not Task.MULTILABEL:
            return [self]
        name = _PER_LABEL.get(self.metric.name, self.metric.name)
        return [
            replace(
                self,
                scores=np.ascontiguousarray(self.scores[:, :, label : label + 1]),
                labels=replace(
                    self.labels,
                    task=Task.BINARY,
                    y=is_positive(self.labels, label).astype(np.int64),
                    classes=(0, 1),
                ),
                metric=METRICS.get(name, METRICS["log_loss"]),
            )
            for label in range(self.labels.n_outputs)
        ]
