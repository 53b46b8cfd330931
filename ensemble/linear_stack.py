"""Non-negative ridge regression on logits, by Newton's method."""

import numpy as np

from ..model.blend import Blend
from ..model.blend_combiners import Array, LinearStack, from_logits, to_logits
from ..problem.labels import Task
from ..problem.metrics import Reads
from ..problem.scoring import probability_of_truth
from .objectives import residual_products
from .pool import Fit, Pool

# The pull towards equal weights, against a likelihood summed over rows: it restrains a small
# table and fades on a large one.
_PENALTY = 15.0
_BIAS_PENALTY = 5.0
# A member below this share of the largest weight is not worth its time at prediction.
_LEAST_SHARE = 0.15
_MOST_ITERATIONS = 25
_CURVATURE_CELLS = 40_000


def linear_stack(pool: Pool, penalty: float = _PENALTY) -> Fit:
    floor = _floor(pool)
    if pool.task is Task.REGRESSION:
        solved = [_least_squares(pool, penalty)]
    else:
        solved = [_logistic(part, penalty, floor) for part in pool.per_label()]
    weights = np.column_stack([weights for weights, _ in solved])
    bias = np.concatenate([bias for _, bias in solved])
    used = np.flatnonzero(weights.any(axis=1)) if weights.any() else np.arange(1)
    stack = LinearStack(pool.task, weights[used], bias, floor)
    return Fit(Blend("stack", pool.keys_of(used), stack))


def _floor(pool: Pool) -> float:
    """A ranking gains from muting the members' extremes, which log loss would miss."""
    if pool.metric.reads is not Reads.RANKING:
        return 1e-4 if pool.task is Task.MULTICLASS else 1e-5
    shares = pool.labels.perfect_scores.mean(axis=0)
    return max(0.01 * float(np.minimum(shares, 1 - shares).min()), 1e-5)


def _minimise(hessian: Array, pull: Array, free: Array) -> Array:
    """The minimum of x'Hx/2 - pull'x where the `free` weights are >= 0 and the others 0.

    Entries of x past the weights are biases, which are unbounded and solved for first.
    """
    from scipy.optimize import nnls

    n, used = len(free), np.flatnonzero(free)
    cross = hessian[n:, used]
    biases = np.linalg.solve(hessian[n:, n:], np.column_stack([cross, pull[n:]]))
    reduced = hessian[np.ix_(used, used)] - cross.T @ biases[:, :-1]
    values, vectors = np.linalg.eigh(reduced)
    roots = np.sqrt(values.clip(max(values[-1] * 1e-12, 1e-12)))
    target = vectors.T @ (pull[used] - cross.T @ biases[:, -1]) / roots
    result = np.zeros(len(pull))
    result[used] = nnls(roots[:, None] * vectors.T, target, maxiter=50 * len(used))[0]
    result[n:] = biases[:, -1] - biases[:, :-1] @ result[used]
    return result


def _worth_keeping(weights: Array) -> Array:
    return np.asarray(weights >= _LEAST_SHARE * weights.max())


def _least_squares(pool: Pool, penalty: float) -> tuple[Array, Array]:
    n, n_rows = len(pool), len(pool.labels)
    centre = np.average(pool.labels.y, weights=pool.row_weights)
    spread = (pool.labels.y - centre) * pool.row_weights
    variation = spread @ (pool.labels.y - centre)
    # Sums of residuals keep their digits where the target is far from zero.
    products, sums = residual_products(pool)
    along = np.array([(scores[:, 0] - pool.labels.y) @ spread for scores in pool.scores])
    noise = max(products.diagonal().min() / n_rows, 1e-12 * variation / n_rows, 1e-300)
    hessian = np.empty((n + 1, n + 1))
    hessian[:n, :n] = (products + along + along[:, None] + variation) / noise + penalty * np.eye(n)
    hessian[n, :n] = hessian[:n, n] = sums / np.sqrt(noise)
    hessian[n, n] = n_rows
    pull = np.append((along + variation) / noise + penalty / n, 0.0)
    first = _minimise(hessian, pull, np.ones(n, dtype=bool))
    solution = _minimise(hessian, pull, _worth_keeping(first[:n]))
    weights = solution[:n]
    return weights, solution[n:] * np.sqrt(noise) + centre * (1 - weights.sum())


class _Likelihood:
    """The negative log likelihood of a point: a weight per member, then a bias per output."""

    def __init__(self, pool: Pool, floor: float) -> None:
        self._pool = pool
        self._logits = to_logits(pool.task, pool.scores, floor)
        self._flat = self._logits.reshape(len(pool), -1)
        self._mass = pool.row_weights.astype(np.float32)[:, None]

    def at(self, point: Array) -> tuple[float, Array]:
        """The value, and the probabilities that the derivatives need."""
        pool = self._pool
        weights, bias = np.split(point.astype(np.float32), [len(pool)])
        chances = from_logits(pool.task, (weights @ self._flat).reshape(-1, len(bias)) + bias)
        given = probability_of_truth(pool.labels, chances)[:, 0]
        return float(-pool.row_weights @ np.log(given + 1e-30)), chances

    def gradient(self, chances: Array) -> Array:
        errors = (chances - self._pool.labels.perfect_scores) * self._mass
        return np.concatenate([self._flat @ errors.ravel(), errors.sum(axis=0, dtype=np.float64)])

    def hessian(self, chances: Array) -> Array:
        if self._pool.task is not Task.MULTICLASS:
            roots = np.sqrt(chances * (1 - chances) * self._mass)[:, 0]
            scaled = self._flat * roots
            cross = (scaled @ roots)[:, None]
            return np.block([[scaled @ scaled.T, cross], [cross.T, roots @ roots]]).astype(float)
        rows, mass = self._uncertain_rows(chances)
        chances, logits = chances[rows], self._logits.take(rows, axis=1)
        weighed = chances * mass
        roots = np.sqrt(weighed)
        logits -= np.einsum("mik,ik->mi", logits, chances)[:, :, None]
        logits *= roots
        flat = logits.reshape(len(logits), -1)
        cross = np.einsum("mik,ik->mk", logits, roots)
        corner = np.diag(weighed.sum(axis=0)) - weighed.T @ chances
        return np.block([[flat @ flat.T, cross], [cross.T, corner]]).astype(float)

    def _uncertain_rows(self, chances: Array) -> tuple[Array, Array]:
        """A sample that stands for all rows' curvature, which only steers the steps."""
        wanted = max(_CURVATURE_CELLS // chances.shape[1], 1000)
        if len(chances) <= wanted:
            return np.arange(len(chances)), self._mass
        doubt = (1.0001 - chances.max(axis=1).astype(float)) * self._mass[:, 0]
        marks = (np.arange(wanted) + 0.5) * doubt.sum() / wanted
        rows, counts = np.unique(doubt.cumsum().searchsorted(marks), return_counts=True)
        stands_for = counts * doubt.sum() / (wanted * doubt[rows])
        return rows, self._mass[rows] * stands_for[:, None].astype(np.float32)


def _logistic(pool: Pool, penalty: float, floor: float) -> tuple[Array, Array]:
    n, n_outputs = len(pool), pool.labels.n_outputs
    likelihood = _Likelihood(pool, floor)
    prior = np.concatenate([np.full(n, 1 / n), np.zeros(n_outputs)])
    strength = np.concatenate([np.full(n, penalty), np.full(n_outputs, _BIAS_PENALTY)])

    def evaluate(point: Array) -> tuple[float, Array]:
        value, chances = likelihood.at(point)
        return value + strength @ (point - prior) ** 2 / 2, chances

    def newton(point: Array, free: Array) -> Array:
        value, chances = evaluate(point)
        for _ in range(_MOST_ITERATIONS):
            gradient = likelihood.gradient(chances) + strength * (point - prior)
            hessian = likelihood.hessian(chances) + np.diag(strength)
            step = _minimise(hessian, hessian @ point - gradient, free) - point
            if -gradient @ step < 1e-3 + 1e-5 * value:
                return np.asarray(point + step)
            for _ in range(12):
                trial, trial_chances = evaluate(point + step)
                if trial < value:
                    break
                step /= 2
            else:
                break
            point, value, chances = point + step, trial, trial_chances
        return point

    point = newton(prior, np.ones(n, dtype=bool))
    keep = _worth_keeping(point[:n])
    if point[:n][~keep].any():
        point[:n] *= keep
        point = newton(point, keep)
    return point[:n], point[n:]
