"""One configuration on one problem: from a split's rows to the jobs that its learner fits."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..problem.features import Features
from ..problem.folds import Split
from ..problem.labels import Labels, Rows
from ..problem.problem import Problem
from .base import Learner
from .cache import cache_of
from .clock import Clock, OutOfTime
from .config import Config
from .fitting import Job, Predictor
from .heads import Heads
from .matrices import Matrix, rows_are_alike, size_in_bytes
from .member import FoldModel
from .tokens import Counts, count, counted, join, text_chunks
from .views import View

if TYPE_CHECKING:
    from .transforming import Transform


@dataclass(frozen=True, eq=False)
class Mould:
    """A fold model that lacks only its predictors."""

    transform: Transform | None
    view: View
    heads: Heads

    def fill(self, predictors: Sequence[Predictor]) -> FoldModel:
        return FoldModel(self.transform, self.view, self.heads, tuple(predictors))


@dataclass(frozen=True, eq=False)
class Trial:
    """`features` are the problem's, with any text already counted."""

    problem: Problem
    features: Features
    learner: Learner
    config: Config
    threads: int

    @cached_property
    def splits(self) -> tuple[Split, ...]:
        """The problem's, and for forward folds a last one that refits and validates nothing."""
        folds = self.problem.folds
        refit = [Split(folds.training, np.empty(0, dtype=np.intp))] if folds.forward else []
        return (*folds.splits, *refit)

    @cached_property
    def sizes(self) -> list[int]:
        """How many rows each split trains on."""
        return [min(len(s.train), self.config.rows or len(s.train)) for s in self.splits]

    def prepare(self, index: int, most_valid: int | None = None) -> tuple[Mould, list[Job], Matrix]:
        """A split's jobs and validation matrix. `most_valid` shortens that, for a timing probe."""
        split, config, cache = self.splits[index], self.config, cache_of(self.problem)
        rows, valid_rows = self._training_rows(split), split.valid[:most_valid]
        labels = self.problem.labels.take(rows)
        name, vocabulary = self.learner.view_of(self.problem, config), self.learner.vocabulary
        place = (index, len(rows), len(valid_rows))
        sparse_width = vocabulary if self.features.texts.shape[1] else bool(vocabulary)
        key = (place, name, vocabulary if self.problem.transform else sparse_width)

        def make_view() -> tuple[Transform | None, View, Matrix, Matrix]:
            # A refit validates nothing, but libraries refuse to predict no rows.
            shown = valid_rows if len(valid_rows) else rows[:1]
            if self.problem.transform is None:
                transform, train, valid = None, self.features.take(rows), self.features.take(shown)
            else:
                transform, train, valid = cache.get(
                    place, lambda: self._transform(rows, labels, shown), _transformed_bytes
                )
            view, X = View.fit(name, train, labels, vocabulary)
            return transform, view, X, view.apply(valid)

        transform, view, X, valid = cache.get(
            key, make_view, lambda made: 2 * size_in_bytes(made[3]) + size_in_bytes(made[2])
        )
        logarithmic = self.problem.metric.name == "rmsle" and bool(labels.y.min() >= 0)
        heads, tasks = Heads.split(labels, self.learner.joint_labels, logarithmic)
        if rows_are_alike(X):
            heads, tasks = Heads.prior(labels), []
        jobs = [
            Job(
                X,
                task,
                valid,
                name,
                view.categorical,
                config.params,
                config.seed,
                self.threads,
                cache,
                (key, head),
            )
            for head, task in enumerate(tasks)
        ]
        return Mould(transform, view, heads), jobs, valid

    def _training_rows(self, split: Split) -> Rows:
        labels, rows, most = self.problem.labels, split.train, self.config.rows
        if labels.weight is not None:
            rows = rows[labels.weight[rows] > 0]
        if most is None or len(rows) <= most:
            return rows
        order = np.random.default_rng(0).permutation(len(rows))
        if labels.classes and labels.y.ndim == 1:
            # A row of each class goes first, so that a sample loses no rare class.
            firsts = np.unique(labels.y[rows[order]], return_index=True)[1]
            order = np.concatenate([order[firsts], np.delete(order, firsts)])
        return np.sort(rows[order[:most]])

    def _transform(
        self, rows: Rows, labels: Labels, valid: Rows
    ) -> tuple[Transform, Features, Features]:
        from .transforming import Transform

        features = self.problem.features
        transform, train = Transform.fit(self.problem, features.take(rows), labels)
        return transform, counted(train), counted(transform.apply(features.take(valid)))


def _transformed_bytes(made: tuple[Transform, Features, Features]) -> int:
    return len(made[0].transformer.data) + sum(
        part.numbers.nbytes
        + part.categories.nbytes
        + 2000 * part.texts.size
        + (0 if part.sparse is None else size_in_bytes(part.sparse))
        for part in made[1:]
    )


def counted_features(problem: Problem, clock: Clock) -> Features:
    """The problem's features with their text counted, once for each worker."""
    features = problem.features
    if not features.texts.shape[1] or problem.transform is not None:
        return features

    def count_all() -> Features:
        pieces = list(text_chunks(features.texts))
        parts: list[Counts] = []
        began = time.perf_counter()
        for rows in pieces:
            parts.append(count(features.texts[rows]))
            each = (time.perf_counter() - began) / len(parts)
            if each * (len(pieces) - len(parts)) > clock.left:
                raise OutOfTime(3 * each * len(pieces))
        return counted(features, join(parts))

    # Every trial needs the counts, so they are kept whatever their size.
    return cache_of(problem).keep("counts", count_all)
