"""Fit a recipe on chosen rows, from the shortlist on, and predict other rows with it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache, cached_property
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from ..model.blend import Blend
from ..model.blend_combiners import Array
from ..problem.errors import StackyardError, suggestion
from ..problem.features import Features
from ..problem.folds import Folds, Split
from ..problem.labels import Labels, Prediction, Rows, Task
from ..problem.metrics import Metric
from .auto import joined
from .candidates import Candidate, Library
from .methods import METHODS, check_recipe, fit_pool
from .pool import Fit, Pool
from .recipe import Recipe
from .splitting import make_folds

# Weights are a few dozen numbers: more rows than this cost time and change nothing.
_MOST_CELLS = 40_000_000
_MOST_AUTO_CELLS = 12_000_000
_MOST_AUTO_ROWS = 150_000
_FEWEST_AUTO_SCORES = 50_000
_FEWEST_ROWS = 2000
_CELLS_PREDICTED_AT_ONCE = 8_000_000


_thread_pools = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[Any]:
    """The matrices are thin: more threads only fight with the workers and change the rounding."""
    limit: AbstractContextManager[Any] = _thread_pools().limit(limits=1, user_api="blas")
    return limit


def rows_searched(recipe: Recipe, n_members: int, n_outputs: int) -> int:
    """The most rows that one fit looks at."""
    if recipe.search_rows is not None:
        return recipe.search_rows
    width = n_members * n_outputs
    if recipe.method == "auto":
        fewest = max(_FEWEST_AUTO_SCORES // n_outputs, _FEWEST_ROWS)
        return max(min(_MOST_AUTO_CELLS // width, _MOST_AUTO_ROWS), fewest)
    return max(_MOST_CELLS // width, _FEWEST_ROWS)


class Fitter:
    """One library of candidates with its labels and folds, shared by every fit on them."""

    def __init__(
        self,
        candidates: Sequence[Candidate],
        labels: Labels,
        metric: Metric,
        folds: Folds,
        features: Features | None = None,
    ) -> None:
        self.labels, self.metric, self.folds = labels, metric, folds
        self._features = features
        # Each scored row belongs to the first split that validates it.
        self._fold = np.full(len(labels), -1)
        for number, split in reversed(list(enumerate(folds.splits))):
            self._fold[split.valid] = number
        self.scored = np.flatnonzero(self._fold >= 0)
        self.library = Library(candidates, metric, self.scored)

    @cached_property
    def outer_splits(self) -> list[Split]:
        """Splits of the scored rows that validate each at most once.

        Later repeats add no rows. The first block in time has nothing before it to fit on.
        """
        splits = [
            Split(split.train[self._fold[split.train] >= 0], np.flatnonzero(self._fold == number))
            for number, split in enumerate(self.folds.splits)
        ]
        if not any(len(split.train) and len(split.valid) for split in splits):
            inner = make_folds(self.labels.take(self.scored), 5, seed=0).splits
            splits = [Split(self.scored[s.train], self.scored[s.valid]) for s in inner]
        if usable := [split for split in splits if len(split.train) and len(split.valid)]:
            return usable
        raise StackyardError(
            "There are too few rows, groups or times to score an ensemble on rows that it did "
            "not see. Bring more, or use more folds."
        )

    def fit(self, recipe: Recipe, rows: Rows | None = None) -> Fit:
        """Fit on `rows` (default: all scored rows), reading no other row's label or score."""
        check_recipe(recipe, self.labels.task, self.metric)
        keys = self._shortlist(recipe, rows)
        rows = self.scored if rows is None else rows
        rows = self._sample(rows, rows_searched(recipe, len(keys), self.labels.n_outputs), recipe)
        scores = np.empty((len(keys), len(rows), self.labels.n_outputs), dtype=np.float32)
        for member, key in enumerate(keys):
            scores[member] = self._rows_of(key, rows)
        pool = Pool(
            keys=tuple(keys),
            latency_ms=np.array([self.library.candidates[key].latency_ms for key in keys]),
            scores=scores,
            labels=self.labels.take(rows),
            metric=self.metric,
            fold=self._fold[rows],
            features=self._features_of(rows) if recipe.passthrough else None,
        )
        return fit_pool(pool, recipe)

    def predict(self, blend: Blend, rows: Rows) -> Prediction:
        size = max(_CELLS_PREDICTED_AT_ONCE // (len(blend.members) * self.labels.n_outputs), 1)
        needs_features = blend.weights is None
        parts = []
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            members = [self._rows_of(key, part) for key in blend.members]
            parts.append(
                blend.predict(members, self._features_of(part) if needs_features else None)
            )
        return joined(parts)

    def _rows_of(self, key: str, rows: Rows) -> Array:
        oof = self.library.oof(key)
        if len(rows) == len(oof):
            return oof
        # `take` is faster, but first copies all of a column that is a view of a wider matrix.
        return oof.take(rows, axis=0) if oof.flags.c_contiguous else oof[rows]

    def _features_of(self, rows: Rows) -> Features | None:
        return None if self._features is None else self._features.take(rows)

    def _shortlist(self, recipe: Recipe, rows: Rows | None) -> list[str]:
        if recipe.weights is not None:
            known = self.library.candidates
            for key in recipe.weights:
                if key not in known:
                    advice = suggestion(str(key), known)
                    raise StackyardError(f"weights names '{key}', which is not a model. {advice}")
            return [key for key in known if recipe.weights.get(key, 0) > 0]
        splits = np.arange(len(self.folds.splits)) if rows is None else self._splits_within(rows)
        per_family = METHODS[recipe.method].per_family
        return self.library.shortlist(splits, per_family, recipe.max_latency_ms)

    def _splits_within(self, rows: Rows) -> Rows:
        """The splits whose fold scores tell nothing about the rows held out from this fit."""
        if self.folds.forward and self._fold[rows].max() < self._fold.max():
            return np.unique(self._fold[rows])
        seen = np.zeros(len(self.labels), dtype=bool)
        seen[rows] = True
        return np.flatnonzero([seen[split.valid].all() for split in self.folds.splits])

    def _sample(self, rows: Rows, most: int, recipe: Recipe) -> Rows:
        if len(rows) <= most:
            return rows
        shuffled = np.random.default_rng(recipe.seed).permutation(rows)
        if self.labels.task in (Task.BINARY, Task.MULTICLASS):
            by_class = np.argsort(self.labels.y[shuffled].astype(np.int16), kind="stable")
            shuffled = shuffled[by_class]
        return np.sort(shuffled[np.linspace(0, len(rows) - 1, most).astype(np.intp)])
