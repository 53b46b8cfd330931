"""The loss of a weighted mean as a function of its weights, fast where a metric allows."""

from collections.abc import Callable

import numpy as np

from ..model.blend_combiners import Array, as_probabilities
from ..problem.labels import Rows, Task
from ..problem.metrics import Reads
from ..problem.scoring import SMALLEST_PROBABILITY, is_positive, probability_of_truth, sorted_auc
from .pool import Pool

_RANKING_MARGIN = 0.01
_CELLS_IN_CACHE = 2**18
_CELLS_WORTH_COMPILING = 3_000_000
_ROWS_WORTH_BINNING = 10_000


def margin_for(pool: Pool) -> float:
    """Clipping would tie the rows that negative weights push outside [0, 1]."""
    return _RANKING_MARGIN if pool.metric.reads is Reads.RANKING else 0.0


def moved(weights: Array, member: int, share: float) -> Array:
    """The weights of `(1 - share) * current + share * member`."""
    result = (1 - share) * weights
    result[member] += share
    return result


class _Mixer:
    """Weighted sums of rows. The last is kept: a search scores a point, then moves from it."""

    def __init__(self, rows: Array) -> None:
        self._rows = rows
        self._weights = np.zeros(len(rows))
        self._sum = np.zeros(rows.shape[1], dtype=np.float32)

    def __call__(self, weights: Array) -> Array:
        if not np.array_equal(weights, self._weights):
            used = np.flatnonzero(weights)
            self._weights = weights.copy()
            if 3 * len(used) > len(weights):
                self._sum = weights.astype(np.float32) @ self._rows
            else:
                self._sum = np.zeros_like(self._sum)
                for member in used:
                    self._sum += np.float32(weights[member]) * self._rows[member]
        return self._sum


class Objective:
    """Works for any metric, by calling it. Weights sum to one, and a lower loss is better."""

    doubt = 0.0
    """Moves that `screen` puts this close to its best one may truly be better."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.size = len(pool)

    def loss(self, weights: Array) -> float:
        return self._loss_of_blend(self._blend(weights), signed=weights.min() < 0)

    def rough_loss(self, weights: Array) -> float:
        """Near enough the loss to steer a search that scores thousands of blends."""
        return self.loss(weights)

    def _blend(self, weights: Array) -> Array:
        return np.tensordot(weights.astype(np.float32), self.pool.scores, axes=1)

    def _loss_of_blend(self, scores: Array, signed: bool) -> float:
        pool = self.pool
        if signed and pool.task is not Task.REGRESSION:
            scores = as_probabilities(pool.task, scores, margin_for(pool))
        return pool.loss(scores)

    def score(self, loss: float) -> float:
        return self.pool.metric.loss(loss)

    def screen(self, weights: Array, members: Rows, shares: Array) -> Array:
        """Near enough the loss after each move to tell which are worth an exact look."""
        current, signed = self._blend(weights), min(weights.min(), shares.min()) < 0
        trials = (
            (1 - share) * current + share * self.pool.scores[member]
            for member, share in zip(members, shares.tolist(), strict=True)
        )
        return np.array([self._loss_of_blend(trial, signed) for trial in trials])

    def best_move(self, weights: Array, members: Rows, shares: Array, screened: Array) -> int:
        """The index of the best of the screened moves, deciding close calls exactly."""
        finalists = np.argsort(screened, kind="stable")[:4]
        finalists = finalists[screened[finalists] <= screened[finalists[0]] + self.doubt]
        if len(finalists) == 1 or not self.doubt:
            return int(finalists[0])
        exact = [self.loss(moved(weights, members[move], shares[move])) for move in finalists]
        return int(finalists[np.argmin(exact)])

    def best_member(self) -> Array:
        """The weights of the best single member."""
        nothing, members, shares = np.zeros(self.size), np.arange(self.size), np.ones(self.size)
        screened = self.screen(nothing, members, shares)
        return moved(nothing, self.best_move(nothing, members, shares, screened), 1.0)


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
    with np.errstate(all="ignore"):
        products, sums = _residual_products(pool, np.float32)
    # Single precision is twice as fast, and enough unless its squares overflow or vanish.
    if np.isfinite(products).all() and products.diagonal().min() > 1e-20:
        return products, sums
    return _residual_products(pool, np.float64)


def _residual_products(pool: Pool, dtype: type) -> tuple[Array, Array]:
    n_members, n_rows, n_outputs = pool.scores.shape
    labels = pool.labels
    truth = labels.y[:, None] if pool.task is Task.REGRESSION else labels.perfect_scores
    truth = truth.astype(dtype)
    roots: Array = np.sqrt(pool.row_weights).astype(dtype)
    products, sums = np.zeros((n_members, n_members)), np.zeros(n_members)
    chunk = max(_CELLS_IN_CACHE // (n_members * n_outputs), 256)
    for start in range(0, n_rows, chunk):
        rows = slice(start, start + chunk)
        residuals = pool.scores[:, rows] - truth[rows]
        if labels.weight is not None:
            residuals *= roots[rows, None]
        flat = residuals.reshape(n_members, -1)
        products += flat @ flat.T
        sums += flat @ roots[rows].repeat(n_outputs)
    return products, sums


class LogLoss(Objective):
    """Only the probability of the true class matters, however many classes there are."""

    doubt = 2e-7

    def __init__(self, pool: Pool) -> None:
        super().__init__(pool)
        self._given = np.ascontiguousarray(probability_of_truth(pool.labels, pool.scores)[:, :, 0])
        self._mix = _Mixer(self._given)
        self._mass = pool.row_weights / len(pool.labels)
        self._mass32 = self._mass.astype(np.float32)
        self._compiled = pool.labels.weight is None and self._given.size > _CELLS_WORTH_COMPILING

    def loss(self, weights: Array) -> float:
        if self.pool.task is Task.MULTICLASS and weights.min() < 0:
            return super().loss(weights)
        given = self._mix(weights).clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
        return float(-self._mass @ np.log(given))

    def screen(self, weights: Array, members: Rows, shares: Array) -> Array:
        signed = min(weights.min(), shares.min()) < 0
        if signed and self.pool.task is Task.MULTICLASS:
            return super().screen(weights, members, shares)
        current = self._mix(weights)
        losses = np.empty(len(members))
        for share in np.unique(shares).tolist():
            moves = np.flatnonzero(shares == share)
            kept = (1 - share) * current + SMALLEST_PROBABILITY
            losses[moves] = -self._mean_logs(kept, members[moves], share, signed)
        return losses

    def _mean_logs(self, kept: Array, members: Rows, share: float, signed: bool) -> Array:
        means = np.empty(len(members))
        if self._compiled and not signed:
            from .kernels import mean_logs

            mean_logs(kept, self._given, members.astype(np.int64), share, means)
            return means
        trial = np.empty_like(kept)
        for at, member in enumerate(members):
            np.multiply(self._given[member], share, out=trial)
            trial += kept
            if signed:
                trial.clip(SMALLEST_PROBABILITY, 1, out=trial)
            means[at] = np.log(trial, out=trial) @ self._mass32
        return means

    def _loss_of_blend(self, scores: Array, signed: bool) -> float:
        """For several classes and a negative weight, where clipping changes each row's sum."""
        scores.clip(0, 1, out=scores)
        given = probability_of_truth(self.pool.labels, scores)[:, 0]
        sums = scores @ np.ones(scores.shape[1], dtype=np.float32)
        return float(-self._mass @ np.log((given / sums).clip(SMALLEST_PROBABILITY)))


class _OneAgainstRest:
    """One output's scores, with the rows of the rarer side first."""

    def __init__(self, pool: Pool, output: int, positive: Array) -> None:
        from .kernels import BinnedPairs

        self.flipped = 2 * positive.sum() < len(positive)
        first = positive if self.flipped else ~positive
        order = np.concatenate([np.flatnonzero(first), np.flatnonzero(~first)])
        self.n_first = int(first.sum())
        self.scores = pool.scores[:, :, output].take(order, axis=1)
        self._mix = _Mixer(self.scores)
        self._ends = np.column_stack([self.scores.min(axis=1), self.scores.max(axis=1)]).tolist()
        weight = pool.row_weights[order]
        self.pairs = weight[: self.n_first].sum() * weight[self.n_first :].sum()
        self._binned = BinnedPairs(weight, self.n_first)

    def exact(self, weights: Array) -> float:
        values = self._mix(weights)
        auc = sorted_auc(np.sort(values[: self.n_first]), np.sort(values[self.n_first :]))
        return 1 - auc if self.flipped else auc

    def screen(self, weights: Array, members: Rows, shares: Array) -> Array:
        current = self._mix(weights)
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

    def rough_loss(self, weights: Array) -> float:
        if len(self.pool.labels) < _ROWS_WORTH_BINNING:
            return self.loss(weights)
        return float(self.screen(weights, np.zeros(1, dtype=np.intp), np.zeros(1))[0])

    def screen(self, weights: Array, members: Rows, shares: Array) -> Array:
        if not self._sides:
            return np.full(len(members), np.inf)
        return np.asarray(
            -np.mean([side.screen(weights, members, shares) for side in self._sides], axis=0)
        )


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
