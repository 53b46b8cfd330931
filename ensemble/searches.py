"""Searches for the weights of a mean. Each returns weights that sum to one, and its steps."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..model.blend_combiners import Array
from ..problem.labels import Rows
from ..problem.metrics import Reads
from .objectives import Objective, moved, objective_for
from .pool import Pool, Step
from .recipe import Recipe

Found: TypeAlias = tuple[Array, tuple[Step, ...]]
Search: TypeAlias = Callable[[Pool, Recipe], Found]

# A smaller relative gain is rounding, and would only add a member.
_LEAST_GAIN = 1e-9
_COARSE_POINTS = 10
_FEW_ROWS = 5000
_FINEST_SHARE = 1e-3
_MOST_DESCENT_MOVES = 200


def _improves(loss: float, on: float) -> bool:
    return bool(loss < on - _LEAST_GAIN * abs(loss))


def _step(objective: Objective, member: int, share: float, loss: float) -> Step:
    return Step(objective.pool.keys[member], float(share), objective.score(float(loss)))


def greedy(pool: Pool, recipe: Recipe) -> Found:
    """Selection with replacement. Each bag chooses among a random half of the members."""
    objective, everyone = objective_for(pool), np.arange(len(pool))
    if recipe.bags == 1:
        return select(objective, recipe.steps, lambda _: everyone)
    random = np.random.default_rng(recipe.seed)
    total = np.zeros(len(pool))
    for _ in range(recipe.bags):
        bag = np.sort(random.permutation(everyone)[: (len(pool) + 1) // 2])
        total += select(objective, recipe.steps, lambda _, bag=bag: bag)[0]  # type: ignore[misc]
    return total / recipe.bags, ()


def select(objective: Objective, n_steps: int, allowed: Callable[[Array], Rows]) -> Found:
    """Add the best of `allowed(weights)` at each step, and keep the best of all the steps."""
    weights = np.zeros(objective.size)
    kept, kept_loss, n_kept, steps = weights, np.inf, 0, []
    for count in range(1, n_steps + 1):
        members = allowed(weights)
        shares = np.full(len(members), 1 / count)
        screened = objective.screen(weights, members, shares)
        member = members[objective.best_move(weights, members, shares, screened)]
        weights = moved(weights, member, 1 / count)
        loss = objective.loss(weights)
        steps.append(_step(objective, member, 1 / count, loss))
        if count == 1 or _improves(loss, kept_loss):
            kept, kept_loss, n_kept = weights, loss, count
    return kept, tuple(steps[:n_kept])


def hill_climb(pool: Pool, recipe: Recipe, most_members: float = np.inf) -> Found:
    low, high = recipe.weight_range
    n_points = int((high - low) / recipe.weight_step + 1e-9) + 1
    grid = (low + recipe.weight_step * np.arange(n_points)).round(12)
    if not recipe.per_fold:
        return _climb(objective_for(pool), grid, most_members)
    folds = [pool.take(np.flatnonzero(pool.fold == fold)) for fold in np.unique(pool.fold)]
    return np.mean([_climb(objective_for(fold), grid)[0] for fold in folds], axis=0), ()


def _climb(objective: Objective, grid: Array, most_members: float = np.inf) -> Found:
    weights = objective.best_member()
    loss = objective.loss(weights)
    steps = [_step(objective, int(weights.argmax()), 1.0, loss)]
    unused = np.flatnonzero(weights == 0)
    while len(unused) and len(steps) < most_members:
        table = _screen_grid(objective, weights, unused, grid)
        members, shares = unused.repeat(len(grid)), np.tile(grid, len(unused))
        move = objective.best_move(weights, members, shares, table.ravel())
        trial = moved(weights, members[move], shares[move])
        if not _improves(trial_loss := objective.loss(trial), loss):
            break
        weights, loss, unused = trial, trial_loss, unused[unused != members[move]]
        steps.append(_step(objective, members[move], shares[move], loss))
    return weights, tuple(steps)


def _screen_grid(objective: Objective, weights: Array, members: Rows, grid: Array) -> Array:
    """Losses as members by shares, infinite where a coarser look showed nothing to find."""
    table = np.full((len(members), len(grid)), np.inf)
    seen = np.zeros(table.shape, dtype=bool)

    def look(wanted: Array) -> None:
        rows, columns = np.nonzero(wanted & ~seen)
        if len(rows):
            table[rows, columns] = objective.screen(weights, members[rows], grid[columns])
            seen[rows, columns] = True

    points = np.arange(len(grid))
    stride = max(len(grid) // _COARSE_POINTS, 1)
    if _is_jagged(objective.pool):
        stride = 1
    look((points % stride == 0) | (points == points[-1]))
    while stride > 1:
        reach, stride = stride, max(stride // 3, 1)
        distance = np.abs(points - table.argmin(axis=1)[:, None])
        look((distance < reach) & (distance % stride == 0))
    leader, point = np.unravel_index(table.argmin(), table.shape)
    look((np.arange(len(members))[:, None] == leader) & (np.abs(points - point) <= 6))
    return table


def _is_jagged(pool: Pool) -> bool:
    """On few rows, and for counts of right decisions, the loss has many local optima."""
    steps_are_large = 10 if pool.metric.reads is Reads.DECISIONS else 1
    return bool(pool.scores[0].size < _FEW_ROWS * steps_are_large)


def descend(pool: Pool, recipe: Recipe) -> Found:
    """Non-negative weights, by moving towards or away from one member at a time."""
    objective = objective_for(pool)
    return _descend(objective, objective.best_member()), ()


def _descend(objective: Objective, weights: Array) -> Array:
    loss, size = objective.loss(weights), 0.5
    for _ in range(_MOST_DESCENT_MOVES):
        held = np.flatnonzero((weights > 0) & (weights < 1))
        members = np.concatenate([np.arange(objective.size), held])
        away = np.minimum(size, weights[held] / (1 - weights[held]))
        shares = np.concatenate([np.full(objective.size, size), -away])
        screened = objective.screen(weights, members, shares)
        move = objective.best_move(weights, members, shares, screened)
        trial = moved(weights, members[move], shares[move])
        trial[trial < 1e-12] = 0
        if _improves(trial_loss := objective.loss(trial), loss):
            weights, loss = trial / trial.sum(), trial_loss
        elif (size := size / 2) < _FINEST_SHARE:
            break
    return weights


def restart(pool: Pool, recipe: Recipe) -> Found:
    """Climb from the best member and from random weights, and keep the best summit."""
    objective = objective_for(pool)
    starts = np.random.default_rng(recipe.seed).dirichlet(np.ones(len(pool)), recipe.restarts)
    summits = [_descend(objective, start) for start in (objective.best_member(), *starts)]
    return min(summits, key=objective.loss), ()


def _on_simplex(point: Array) -> Array:
    """Negative coordinates mean zero, so that an optimiser can drop a member altogether."""
    weights = point.clip(0)
    return weights / weights.sum() if weights.any() else np.full(len(point), 1 / len(point))


def _optimise(pool: Pool, run: Callable[..., Array]) -> Found:
    objective = objective_for(pool)
    start = objective.best_member()
    first = objective.loss(start)
    if len(pool) == 1 or not np.isfinite(first):
        return start, ()

    def change(point: Array) -> float:
        return (objective.rough_loss(_on_simplex(point)) - first) / (abs(first) or 1.0)

    found = _on_simplex(run(change, [(-0.5, 1.0)] * len(pool), 0.99 * start))
    return (found if objective.loss(found) < first else start), ()


def anneal(pool: Pool, recipe: Recipe) -> Found:
    from scipy.optimize import dual_annealing

    def run(change: Callable[[Array], float], bounds: object, start: Array) -> Array:
        result = dual_annealing(
            # In hundredths of a percent, the size of a step that the temperature should allow.
            lambda point: 1e4 * change(point),
            bounds,
            x0=start,
            maxfun=recipe.evaluations,
            initial_temp=50.0,
            no_local_search=True,
            rng=recipe.seed,
        )
        return np.asarray(result.x)

    return _optimise(pool, run)


def genetic(pool: Pool, recipe: Recipe) -> Found:
    from scipy.optimize import differential_evolution

    def run(change: Callable[[Array], float], bounds: object, start: Array) -> Array:
        population = np.random.default_rng(recipe.seed).uniform(-0.5, 1, (30, len(pool)))
        result = differential_evolution(
            change,
            bounds,
            x0=start,
            init=population,
            maxiter=max(recipe.evaluations // len(population) - 1, 1),
            tol=0,
            polish=False,
            rng=recipe.seed,
        )
        return np.asarray(result.x)

    return _optimise(pool, run)
