"""The table of methods, and one fit of a recipe: limits, method, calibration and threshold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..model.blend_combiners import Array
from ..problem.errors import StackyardError
from ..problem.labels import Rows, Task
from ..problem.metrics import METRICS, Metric, Reads
from . import averaging, searches
from .auto import auto
from .candidates import KEPT_PER_FAMILY
from .finishing import calibrated, thresholded
from .objectives import objective_for
from .pool import Fit, Pool
from .recipe import Recipe
from .stacking import stack


@dataclass(frozen=True)
class Method:
    """`per_family` is one where every member counts alike, so a family does not count thrice.

    `cost` is roughly the nanoseconds that a fit takes for each row and member.
    """

    fit: Callable[[Pool, Recipe], Fit]
    cost: float
    per_family: int = KEPT_PER_FAMILY
    needs_classes: bool = False
    votes: bool = False


METHODS = {
    "auto": Method(auto, 80),
    "best": Method(averaging.best, 15),
    "mean": Method(averaging.mean, 5, per_family=1),
    "weighted": Method(averaging.weighted, 150),
    "rank": Method(averaging.rank, 120, per_family=1, needs_classes=True),
    "plurality": Method(averaging.plurality, 10, per_family=1, needs_classes=True, votes=True),
    "majority": Method(averaging.majority, 10, per_family=1, needs_classes=True, votes=True),
    "weighted_vote": Method(averaging.weighted_vote, 15, 1, needs_classes=True, votes=True),
    "hill_climb": Method(partial(averaging.searched, searches.hill_climb), 300),
    "restart": Method(partial(averaging.searched, searches.restart), 1500),
    "anneal": Method(partial(averaging.searched, searches.anneal), 600),
    "genetic": Method(partial(averaging.searched, searches.genetic), 600),
    "greedy": Method(averaging.greedy, 40),
    "stack": Method(stack, 30),
}


def unsuitable(recipe: Recipe, task: Task, metric: Metric) -> str | None:
    """Why the recipe makes no sense for this task and metric, if it does not."""
    method = METHODS[recipe.method]
    if task is Task.REGRESSION:
        if method.needs_classes:
            return f"The method '{recipe.method}' needs classes. For regression use mean or auto."
        for option in ("scale", "calibrate", "threshold"):
            if getattr(recipe, option):
                return f"The option '{option}' needs classes. Leave it out for regression."
    if method.votes and (recipe.threshold or recipe.calibrate):
        return f"The method '{recipe.method}' counts votes. Leave out calibrate and threshold."
    if recipe.threshold and metric.reads is not Reads.DECISIONS:
        return f"A threshold does not change {metric.name}. Use a metric such as f1 or accuracy."
    return None


def check_recipe(recipe: Recipe, task: Task, metric: Metric) -> None:
    if reason := unsuitable(recipe, task, metric):
        raise StackyardError(reason)


def fit_pool(pool: Pool, recipe: Recipe) -> Fit:
    fit = METHODS[recipe.method].fit(pool, recipe)
    used = np.isin(pool.keys, fit.blend.members)
    if not _within_limits(recipe, used.sum(), pool.latency_ms[used].sum()):
        pool = pool.only(_affordable_members(pool, recipe))
        fit = METHODS[recipe.method].fit(pool, recipe)
    blend = fit.blend
    # Ranks and min-max scaled scores are in order, but are no longer probabilities.
    rescaled = recipe.method == "rank" or (recipe.method == "greedy" and recipe.scale)
    needed = rescaled and pool.metric.reads is not Reads.RANKING
    if recipe.calibrate or (needed and recipe.calibrate is None):
        blend = calibrated(blend, pool)
    if recipe.threshold or (blend.thresholds and blend is not fit.blend):
        blend = thresholded(blend, pool)
    if pool.metric.name == "rmsle":
        blend = replace(blend, floor=0.0)
    return replace(fit, blend=blend)


def _within_limits(recipe: Recipe, count: Array, latency_ms: Array) -> Array:
    few = count <= (recipe.max_members or np.inf)
    return np.asarray(few & (latency_ms <= (recipe.max_latency_ms or np.inf)))


def _affordable_members(pool: Pool, recipe: Recipe) -> Rows:
    """The members that greedy selection takes when it may not pass the limits."""

    def allowed(weights: Array) -> Rows:
        held = weights > 0
        count, latency = held.sum() + 1, pool.latency_ms[held].sum() + pool.latency_ms
        return np.flatnonzero(held | _within_limits(recipe, count, latency))

    if pool.task is Task.MULTILABEL:
        # Members are shared by the labels, so all their rows are judged together.
        y = pool.labels.y.reshape(-1).astype(np.int64)
        weight = pool.row_weights.repeat(pool.labels.n_outputs)
        labels = replace(pool.labels, task=Task.BINARY, y=y, classes=(0, 1), weight=weight)
        scores = pool.scores.reshape(len(pool), -1, 1)
        pool = replace(pool, scores=scores, labels=labels, metric=METRICS["brier"])
    return np.flatnonzero(searches.select(objective_for(pool), recipe.steps, allowed)[0])
