"""The methods whose result is a weighted mean of scores or of votes."""

from dataclasses import replace

import numpy as np

from ..model.blend import Blend
from ..model.blend_combiners import Array, Average, Vote, rescale
from ..problem.labels import Task, decide
from ..problem.metrics import METRICS
from . import searches
from .objectives import margin_for
from .pool import Fit, Pool, Step
from .recipe import Recipe

_RANK_KNOTS = 4096


def _average(
    pool: Pool,
    recipe: Recipe,
    weights: Array,
    steps: tuple[Step, ...] = (),
    scaling: tuple[Array, Array] | None = None,
) -> Fit:
    weights = weights.reshape(len(pool), -1)
    used = np.flatnonzero(weights.any(axis=1))
    knots, levels = (None, None) if scaling is None else (part[used] for part in scaling)
    average = Average(pool.task, weights[used], knots, levels, margin_for(pool))
    return Fit(Blend(recipe.method, pool.keys_of(used), average), steps)


def _search(pool: Pool, recipe: Recipe, search: searches.Search) -> searches.Found:
    found = [search(part, recipe) for part in pool.per_label()]
    return np.column_stack([weights for weights, _ in found]), () if found[1:] else found[0][1]


def searched(search: searches.Search, pool: Pool, recipe: Recipe) -> Fit:
    return _average(pool, recipe, *_search(pool, recipe, search))


def _equal(pool: Pool) -> Array:
    return np.full(len(pool), 1 / len(pool))


def _given(pool: Pool, recipe: Recipe) -> Array | None:
    if recipe.weights is None:
        return None
    weights = np.array([recipe.weights[key] for key in pool.keys], dtype=np.float64)
    return np.asarray(weights / weights.sum())


def best(pool: Pool, recipe: Recipe) -> Fit:
    return _average(pool, recipe, (np.arange(len(pool)) == pool.member_losses.argmin()) * 1.0)


def mean(pool: Pool, recipe: Recipe) -> Fit:
    return _average(pool, recipe, _equal(pool))


def weighted(pool: Pool, recipe: Recipe) -> Fit:
    if (weights := _given(pool, recipe)) is None:
        return searched(searches.descend, pool, recipe)
    return _average(pool, recipe, weights)


def greedy(pool: Pool, recipe: Recipe) -> Fit:
    if not recipe.scale:
        return searched(searches.greedy, pool, recipe)
    knots = np.stack([pool.scores.min(axis=1), pool.scores.max(axis=1)], axis=2)
    levels = np.where(knots[:, :, :1] == knots[:, :, 1:], 0.5, [0.0, 1.0])
    scaled = replace(pool, scores=np.stack(list(map(rescale, pool.scores, knots, levels))))
    return _average(pool, recipe, *_search(scaled, recipe, searches.greedy), (knots, levels))


def rank(pool: Pool, recipe: Recipe) -> Fit:
    """The mean of each member's rank among the fitted rows, kept as a mapping from scores."""
    n_members, n_rows, n_outputs = pool.scores.shape
    places = np.linspace(0, n_rows - 1, min(n_rows, _RANK_KNOTS)).round().astype(np.intp)
    knots = np.empty((n_members, n_outputs, len(places)), dtype=np.float32)
    levels = np.empty_like(knots)
    for member, output in np.ndindex(n_members, n_outputs):
        order = np.argsort(pool.scores[member, :, output])
        ranked = pool.scores[member, order, output]
        mass = np.concatenate([[0], pool.row_weights[order].cumsum()]) / n_rows
        knots[member, output] = at = ranked[places]
        below, through = ranked.searchsorted(at), ranked.searchsorted(at, side="right")
        levels[member, output] = (mass[below] + mass[through]) / 2
    return _average(pool, recipe, _equal(pool), scaling=(knots, levels))


def _vote(pool: Pool, recipe: Recipe, weights: Array, needs_majority: bool = False) -> Fit:
    weights = weights.reshape(len(pool), -1)
    used = np.flatnonzero(weights.any(axis=1))
    vote = Vote(pool.task, weights[used], needs_majority, int(recipe.seed))
    return Fit(Blend(recipe.method, pool.keys_of(used), vote))


def plurality(pool: Pool, recipe: Recipe) -> Fit:
    return _vote(pool, recipe, _equal(pool))


def majority(pool: Pool, recipe: Recipe) -> Fit:
    return _vote(pool, recipe, _equal(pool), needs_majority=True)


def weighted_vote(pool: Pool, recipe: Recipe) -> Fit:
    if (weights := _given(pool, recipe)) is None:
        weights = np.column_stack([_odds_of_being_right(part) for part in pool.per_label()])
    return _vote(pool, recipe, weights)


def _odds_of_being_right(pool: Pool) -> Array:
    """Log odds against chance: the best weights for voters whose errors are independent."""
    score = METRICS["accuracy"].function
    right = np.array([score(pool.labels, decide(pool.task, scores)) for scores in pool.scores])
    right = right.clip(1e-6, 1 - 1e-6)
    n_wrong_classes = pool.labels.n_outputs - 1 if pool.task is Task.MULTICLASS else 1
    odds = np.log(right * n_wrong_classes / (1 - right)).clip(0)
    return np.asarray(odds / odds.sum()) if odds.sum() > 0 else _equal(pool)
