"""The loss of a weighted mean as a function of its weights, fast where a metric allows."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..model.blend_combiners import Array, Average
from ..problem.labels import Rows, Task
from ..problem.metrics import Reads
from ..problem.scoring import SMALLEST_PROBABILITY, is_positive, probability_of_truth, sorted_auc
from .pool import Pool

_RANKING_MARGIN = 0.01
_CELLS_IN_CACHE = 2**17


def margin_for(pool: Pool) -> float:
    """Clipping would tie the rows that negative weights push outside [0, 1]."""
    return _RANKING_MARGIN if pool.metric.reads is Reads.RANKING else 0.0


def moved(weights: Array, member: int, share: float) -> Array:
    """The weights of `(1 - share) * current + share * member`."""
    result = (1 - share) * weights
    result[member] += share
    return result


def _mix(weights: Array, rows: Array) -> Array:
    used = np.flatnonzero(weights)
    if 3 * len(used) > len(weights):
        return np.asarray(weights.astype(np.float32) @ rows)
    return np.asarray(weights[used].astype(np.float32) @ rows[used])


class Objective:
    """Works for any metric, by calling it. Weights sum to one, and a lower loss is better."""

    doubt = 0.0
    """Moves that `screen` puts this close to its best one may truly be better."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.size = len(pool)

    def loss(self, weights: Array) -> float:
        average = Average(self.pool.task, weights[:, None], margin=margin_for(self.pool))
        return self.pool.loss(average.combine(self.pool.scores))

    def score(self, loss: float) -> float:
        return self.pool.metric.loss(loss)

    def screen(self, weights: Array, members: Rows, shares: Array) -> Array:
        """Near enough the loss after each move to tell which are worth an exact look."""
        pool = self.pool
        current = _mix(weights, pool.scores.reshape(self.size, -1)).reshape(pool.scores.shape[1:])
        # An average with a negative weight brings whatever it is given back to probabilities.
        repair = Average(pool.task, np.array([[1.0], [-1e-300]]), margin=margin_for(pool))
        signed = pool.task is not Task.REGRESSION and min(weights.min(), shares.min()) < 0
        losses = []
        for member, share in zip(members, shares.tolist(), strict=True):
            trial = (1 - share) * current + share * pool.scores[member]
            losses.append(pool.loss(repair.combine([trial, trial]) if signed else trial))
        return np.array(losses)

    def best_move(self, weights: Array, members: Rows, shares: Array, screened: Array) -> int:
        """The index of the best of the screened moves, deciding close calls exactly."""
        finalists = np.argsort(screened, kind="stable")[:4]
        finalists = finalists[screened[finalists] <= screened[finalists[0]] + self.doubt]
        if len(finalists) == 1 or not self.doubt:
            return int(finalists[0])
        exact = [self.loss(moved(weights, members[move], shares[move])) for move in finalists]
        return int(finalists[np.argmin(exact)])

    @cached_property
    def member_losses(self) -> Array:
        return np.array([self.loss(weights) for weights in np.eye(self.size)])

    def best_member(self) -> Array:
        """The weights of the best single member."""
        return moved(np.zeros(self.size), int(self.member_losses.argmin()), 1.0)


class SquaredError(Objective):
    """RMSE, R² and Brier follow from the members' residual products, whatever the rows."""

    def __init__(self, pool: Pool) -> None:
        super().__init__(pool)
        self._products = residual_products(pool)[0] / len(pool.labels)
        self._loss_of: Callable[[Array], Array] = np.sqrt if pool.metric.name == "rmse" else np.abs
        if pool.metric.name == "r2":
            y, weight = pool.labels.y, pool.row_weights
            variance = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
            self._loss_of = lambda error: error / (variance or 1.0) - 1

    def loss(self, weights: Array) -> float:
        if self.pool.task is not Task.REGRESSION and weights.min() < 0:
            return super().loss(weights)
        return float(self._loss_of(np.abs(weights @ self._products @ weights)))

    def screen(self, weights: Array, members: Rows, shares: Array) -> Array:
        shared = self._products @ weights
        errors = (
            (1 - shares) ** 2 * (weights @ shared)
            + 2 * shares * (1 - shares) * shared[members]
            + shares**2 * self._products[members, members]
        )
        return self._loss_of(np.abs(errors))


def residual_products(pool: Pool) -> tuple[Array, Array]:
    """Weighted sums over rows: of each two members' residuals multiplied, and of the residuals."""
    n_members, n_rows, n_outputs = pool.scores.shape
    labels = pool.labels
    truth = labels.y[:, None] if pool.task is Task.REGRESSION else labels.perfect_scores
    products, sums = np.zeros((n_members, n_members)), np.zeros(n_members)
    chunk = max(_CELLS_IN_CACHE // (n_members * n_outputs), 256)
    for start in range(0, n_rows, chunk):
        rows = slice(start, start + chunk)
        residuals = pool.scores[:, rows].astype(np.float64)
        residuals -= truth[rows]
        roots = np.sqrt(pool.row_weights[rows]).repeat(n_outputs)
        flat = residuals.reshape(n_members, -1)
        if labels.weight is not None:
            flat *= roots
        products += flat @ flat.T
        sums += flat @ roots
    return products, sums


class LogLoss(Objective):
    """Only the probability of the true class matters, however many classes there are."""

    def __init__(self, pool: Pool) -> None:
        super().__init__(pool)
        self._given = np.ascontiguousarray(probability_of_truth(pool.labels, pool.scores)[:, :, 0])
        self._mass = pool.row_weights / len(pool.labels)
        self._mass32 = self._mass.astype(np.float32)

    def loss(self, weights: Array) -> float:
        if self.pool.task is Task.MULTICLASS and weights.min() < 0:
            return super().loss(weights)
        given = _mix(weights, self._given).clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
        return float(-self._mass @ np.log(given))

    def screen(self, weights: Array, members: Rows, shares: Array) -> Array:
        signed = min(weights.min(), shares.min()) < 0
        if signed and self.pool.task is Task.MULTICLASS:
            return super().screen(weights, members, shares)
        current = _mix(weights, self._given)
        trial, losses = np.empty_like(current), np.empty(len(members))
        for share in np.unique(shares).tolist():
            kept = (1 - share) * current
            if not signed:
                kept += SMALLEST_PROBABILITY
            for move in np.flatnonzero(shares == share):
                np.multiply(self._given[members[move]], share, out=trial)
                trial += kept
                if signed:
                    trial.clip(SMALLEST_PROBABILITY, 1, out=trial)
                losses[move] = -(np.log(trial, out=trial) @ self._mass32)
        return losses

    @cached_property
    def member_losses(self) -> Array:
        return self.screen(np.zeros(self.size), np.arange(self.size), np.ones(self.size))


class _OneAgainstRest:
    """One output's scores, with the rows of the rarer side first."""

    def __init__(self, pool: Pool, output: int, positive: Array) -> None:
        from .kernels import BinnedPairs

        self.flipped = 2 * positive.sum() < len(positive)
        first = positive if self.flipped else ~positive
        order = np.concatenate([np.flatnonzero(first), np.flatnonzero(~first)])
        self.n_first = int(first.sum())
        self.scores = pool.scores[:, :, output].take(order, axis=1)
        self._ends = np.column_stack([self.scores.min(axis=1), self.scores.max(axis=1)]).tolist()
        weight = pool.row_weights[order]
        self.pairs = weight[: self.n_first].sum() * weight[self.n_first :].sum()
        self._binned = BinnedPairs(weight, self.n_first)

    def exact(self, weights: Array) -> float:
        values = _mix(weights, self.scores)
        auc = sorted_auc(np.sort(values[: self.n_first]), np.sort(values[self.n_first :]))
        return 1 - auc if self.flipped else auc

    def screen(self, weights: Array, members: Rows, shares: Array) -> Array:
        current = _mix(weights, self.scores)
        least, most = float(current.min()), float(current.max())
        counts = []
        for member, share in zip(members.tolist(), shares.tolist(), strict=True):
            low, high = sorted(share * end for end in self._ends[member])
            low, high = low + (1 - share) * least, high + (1 - share) * most
            counts.append(self._binned.count(current, self.scores[member], share, low, high))
        aucs: Array = np.array(counts) / self.pairs
        return 1 - aucs if self.flipped else aucs


class Auc(Objective):
    """Screens with histograms, and sorts only for the finalists."""

    def __init__(self, pool: Pool) -> None:
        super().__init__(pool)
        sides = [
            _OneAgainstRest(pool, output, is_positive(pool.labels, output))
            for output in range(pool.labels.n_outputs)
        ]
        self._sides = [side for side in sides if side.pairs > 0]
        self.doubt = 0.5 / len(pool.labels)

    def loss(self, weights: Array) -> float:
        if self.pool.task is Task.BINARY and self.pool.labels.weight is None and self._sides:
            return -self._sides[0].exact(weights)
        return super().loss(weights)

    def screen(self, weights: Array, members: Rows, shares: Array) -> Array:
        if not self._sides:
            return np.full(len(members), np.inf)
        return np.asarray(
            -np.mean([side.screen(weights, members, shares) for side in self._sides], axis=0)
        )

    def best_member(self) -> Array:
        nothing, members, shares = np.zeros(self.size), np.arange(self.size), np.ones(self.size)
        screened = self.screen(nothing, members, shares)
        return moved(nothing, self.best_move(nothing, members, shares, screened), 1.0)


_FAST: dict[str, type[Objective]] = {
    "roc_auc": Auc,
    "log_loss": LogLoss,
    "brier": SquaredError,
    "rmse": SquaredError,
    "r2": SquaredError,
}


def objective_for(pool: Pool) -> Objective:
    """For a pool of any task but multilabel, which is searched label by label."""
    return _FAST.get(pool.metric.name, Objective)(pool)
