"""One learner's search, in the terms of scikit-learn's GridSearchCV."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from .learners.space import Value
    from .problem.problem import Problem
    from .studies.results import Searched


@dataclass(frozen=True, eq=False)
class StudyResults:
    """Greater is better, as in scikit-learn: losses are negated. `study` keeps the metric's sign.

    `study` is a copy of the Optuna study, in memory.
    """

    best_params_: dict[str, Value]
    best_score_: float
    best_index_: int
    n_splits_: int
    cv_results_: dict[str, Any] = field(repr=False)
    study: Any = field(repr=False)
    best_estimator_: Any = field(default=None, repr=False)

    @classmethod
    def of(cls, searched: Searched, problem: Problem, fixed: Collection[str]) -> Self:
        """`fixed` parameters belong to the estimator, so they are not listed."""
        n_splits, n_points = len(problem.folds.splits), len(searched.claims)
        scores = np.full((n_points, n_splits), np.nan)
        pooled, fitting, predicting = np.full((3, n_points), np.nan)
        for at, claim in enumerate(searched.claims):
            if result := claim.outcome.result:
                scores[at], pooled[at] = result.fold_scores, result.score
                fitting[at], predicting[at] = result.fit_seconds, result.predict_seconds
        if not problem.metric.greater_is_better:
            scores, pooled = -scores, -pooled
        # A fold with one class has no AUC. With no fold to go by, all rows together decide.
        defined = np.ma.masked_invalid(scores)
        means = np.ma.filled(defined.mean(axis=1), pooled)
        ranks = _ranks(means)
        params = [
            {name: value for name, value in claim.config.point.items() if name not in fixed}
            for claim in searched.claims
        ]
        names = dict.fromkeys(name for point in params for name in point)
        results = {
            # Trials are timed as a whole, since their folds may grow side by side.
            "mean_fit_time": fitting / n_splits,
            "std_fit_time": np.full(n_points, np.nan),
            "mean_score_time": predicting / n_splits,
            "std_score_time": np.full(n_points, np.nan),
            **{f"param_{name}": _column(params, name) for name in names},
            "params": params,
            **{f"split{at}_test_score": column for at, column in enumerate(scores.T)},
            "mean_test_score": means,
            "std_test_score": np.ma.filled(defined.std(axis=1), np.nan),
            "rank_test_score": ranks,
        }
        best = int(ranks.argmin())
        return cls(params[best], float(means[best]), best, n_splits, results, searched.study)


def _ranks(means: NDArray[np.float64]) -> NDArray[np.int32]:
    """Ties share the better rank, and trials with no score share the last."""
    losses = np.where(np.isnan(means), np.inf, -means)
    return (np.searchsorted(np.sort(losses), losses) + 1).astype(np.int32)


def _column(params: Sequence[dict[str, Value]], name: str) -> Any:
    """Masked where a trial has no such parameter."""
    present = [name in point for point in params]
    values = [point[name] for point in params if name in point]
    dtype = np.array(values).dtype
    column = np.ma.MaskedArray(
        np.empty(len(params), object if dtype.kind == "U" else dtype), mask=True
    )
    column[present] = np.array(values, column.dtype)
    return column
