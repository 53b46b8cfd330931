"""A Gaussian process that learns how much each column matters. Classes are fitted as 0 and 1."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from ..problem.errors import StackyardError
from ..problem.labels import Labels, Rows, Scores, Task
from ..problem.problem import Problem
from .base import DirectLearner, Start, number
from .fitting import Job, Predictor
from .inner import inner_holdout
from .links import cross_entropy, fit_sharpness, link
from .matrices import Floats, Indices, Matrix
from .shape import Shape, shape_of
from .similarity import Descent, Kernel, Points, cholesky, learn_kernel
from .space import Choice, Float, Int, Params, Space

EXACT_ROWS = 2800
"""A fold with more rows is cut into regions, each with an exact process on the rows around it."""

_STEPS, _BATCH = 60, 224
_EXPERT_ROWS = 1800
_REGION_ROWS = 850
_SOFTNESSES = (0.02, 0.08, 0.3)
_CALIBRATION_CELLS = 20_000


class GaussianProcess(DirectLearner):
    name = "gaussian_process"
    views = ("robust", "bins", "bin_targets", "screened")
    imports = ("scipy.linalg", "scipy.optimize")
    joint_labels = holds_rows = True
    most_rows = 60_000
    cost_exponent = 1.0

    def default_view(self, problem: Problem) -> str:
        return self.views[0]

    def dimensions(self, problem: Problem) -> Space:
        return {
            "shrinkage": Float(0.02, 3.0, log=True),
            "max_iter": Int(40, 600, log=True),
            "batch_size": Choice((_BATCH, 400)),
        }

    def portfolio(self, problem: Problem) -> Iterable[Start]:
        shape = shape_of(problem)
        # On a long table of two classes it seldom adds to the trees.
        late = (3 + 7 * (problem.labels.task is Task.BINARY)) * (shape.rows > 20_000)
        late += 5 * shape.many_numbers
        binned = shape.binned_view
        yield Start({"shrinkage": 0.4, "max_iter": _STEPS}, 1.1 + late)
        yield Start({"shrinkage": 0.8, "max_iter": _STEPS, "view": binned}, 5.5 + late)
        yield Start({"shrinkage": 0.5, "max_iter": 200, "view": binned}, 15 + late)
        yield Start({"shrinkage": 0.15, "max_iter": 150}, 17 + late)
        yield Start({"shrinkage": 1.5, "max_iter": 100, "batch_size": 400}, 21 + late)

    def fit_seconds(self, shape: Shape, view: str, params: Params) -> float:
        width = shape.width(view)
        descent = _descent(params)
        batch = min(descent.batch, shape.rows) / _BATCH
        learning: float = descent.steps * (1.2e-3 * batch**2.5 + width * 7e-6 * batch)
        size = shape.rows if shape.rows <= EXACT_ROWS else _EXPERT_ROWS
        experts = 1 if shape.rows <= EXACT_ROWS else shape.rows / _REGION_ROWS
        pairs = size * (experts * size / 2 + shape.rows / 4)
        return learning + pairs * (4e-9 + width * 4e-11) + experts * size**3 * 4e-12

    def parameter_names(self, problem: Problem) -> Collection[str]:
        return tuple(self.dimensions(problem))

    def fit(self, job: Job) -> Predictor:
        X, labels = job.X.astype(np.float32, copy=False), job.labels
        weight = np.ones(len(X)) if labels.weight is None else labels.weight / labels.weight.mean()
        weight = weight.clip(1e-6).astype(np.float32)
        truth = labels.y[:, None] if labels.task is Task.REGRESSION else labels.perfect_scores
        mean = np.average(truth, axis=0, weights=weight)
        spread = float(np.sqrt(truth.var(axis=0).mean())) or 1.0
        Y = ((truth - mean) / spread).astype(np.float32)
        kernel = learn_kernel(X, Y, weight, _descent(job.params), job.seed)

        X = X * kernel.scales
        centres = _centres(X, job.seed)
        distances = np.sqrt(Points(centres).squared_distances(X))
        region, excess = distances.argmin(axis=1), distances - distances.min(axis=1, keepdims=True)
        # Rows set aside go last, where the factor gives their prediction from the others for free.
        split, rank = inner_holdout(labels), np.ones(len(X), dtype=np.int8)
        rank[split.train], rank[split.valid] = 0, 2
        experts, held_out = [], np.full(truth.shape, np.nan)
        for index in range(len(centres)):
            rows = np.arange(len(X)) if len(X) <= EXACT_ROWS else _around(excess[:, index])
            rows = rows[np.argsort(rank[rows], kind="stable")]
            seen = int((rank[rows] == 0).sum())
            coefficients, offset, rest = _solve(X[rows], Y[rows], weight[rows], kernel, seen)
            experts.append((rows.astype(np.int32), coefficients * spread, offset * spread + mean))
            own = (region[rows[seen:]] == index) & (rank[rows[seen:]] == 2)
            held_out[rows[seen:][own]] = rest[own] * spread + mean
        calibration = _calibration(labels, held_out)
        return Experts(
            labels.task, kernel.scales, kernel.power, X, centres, tuple(experts), *calibration
        )


def _descent(params: Params) -> Descent:
    steps, batch = number(params, "max_iter", _STEPS), number(params, "batch_size", _BATCH)
    shrinkage = number(params, "shrinkage", 0.4)
    if steps < 0 or shrinkage < 0 or not 2 <= batch <= EXACT_ROWS:
        raise StackyardError(
            "gaussian_process needs a max_iter and a shrinkage of 0 or more, "
            f"and a batch_size from 2 to {EXACT_ROWS}."
        )
    return Descent(int(steps), int(batch), shrinkage)


def _centres(X: Floats, seed: int) -> Floats:
    """A few rounds of k-means."""
    count = 1 if len(X) <= EXACT_ROWS else round(len(X) / _REGION_ROWS)
    sample = X[np.random.default_rng(seed).permutation(len(X))[: 200 * count]]
    centres = sample[:count]
    for _ in range(6):
        nearest = Points(centres).squared_distances(sample).argmin(axis=1)
        centres = np.array([sample[nearest == each].mean(axis=0) for each in np.unique(nearest)])
    return centres


def _around(excess: Floats) -> Rows:
    """A region's own rows, and those nearest to its border."""
    return np.argpartition(excess, _EXPERT_ROWS)[:_EXPERT_ROWS]


def _solve(
    X: Floats, Y: Floats, weight: Floats, kernel: Kernel, seen: int
) -> tuple[Floats, Floats, Floats]:
    """Coefficients and an offset; and what the first `seen` rows alone predict for the others."""
    from scipy.linalg import solve_triangular

    points, similarities = Points(X), np.zeros((len(X), len(X)), dtype=np.float32)
    for rows in points.pieces(len(X)):
        similarities[rows, : rows.stop] = points.similarities(X[rows], kernel.power, rows.stop)
    factor = cholesky(similarities, kernel.noise / weight)
    offset = np.average(Y, axis=0, weights=weight)
    half = solve_triangular(factor, Y - offset, lower=True, check_finite=False)
    coefficients = solve_triangular(factor, half, lower=True, trans="T", check_finite=False)
    return coefficients, offset.astype(np.float64), factor[seen:, :seen] @ half[:seen] + offset


def _margins(task: str, values: Floats, softness: float) -> Floats:
    """Fitted values are nearly probabilities, but can stray below 0 and above 1."""

    def logarithm(values: Floats) -> Floats:
        return np.asarray(np.log(np.logaddexp(0, np.maximum(values / softness, -30))))

    return logarithm(values) - (0 if task == Task.MULTICLASS else logarithm(1 - values))


def _calibration(labels: Labels, held_out: Floats) -> tuple[float, float]:
    """The softness and sharpness with the least log loss on the rows that have a prediction."""
    rows = np.flatnonzero(np.isfinite(held_out[:, 0]))
    if labels.task is Task.REGRESSION or len(rows) < 20:
        return _SOFTNESSES[1], 1.0
    rows = rows[:: 1 + len(rows) // max(_CALIBRATION_CELLS // labels.n_outputs, 1500)]
    labels, values = labels.take(rows), held_out[rows]
    if labels.task is Task.MULTILABEL:
        labels = Labels(Task.BINARY, labels.y.astype(np.int64).ravel(), (0, 1))
        values = values.reshape(-1, 1)
    tried = []
    for softness in _SOFTNESSES:
        margins = _margins(labels.task, values, softness)
        sharpness = fit_sharpness(labels, margins)
        loss = cross_entropy(labels, link(labels.task, sharpness * margins))
        tried.append((loss, softness, sharpness))
    return min(tried)[1:]


@dataclass(frozen=True, eq=False)
class Experts(Predictor):
    """For each of `centres`: which of `points` it uses, their coefficients, and an offset."""

    task: str
    scales: Floats
    power: float
    points: Floats
    centres: Floats
    experts: tuple[tuple[Indices, Floats, Floats], ...]
    softness: float
    sharpness: float

    def predict(self, X: Matrix) -> Scores:
        X = X.astype(np.float32, copy=False) * self.scales
        region = Points(self.centres).squared_distances(X).argmin(axis=1)
        values: Floats = np.empty((len(X), len(self.experts[0][2])))
        for index in np.unique(region):
            used, coefficients, offset = self.experts[index]
            points, asked = Points(self.points.take(used, axis=0)), np.flatnonzero(region == index)
            # Coefficients are large and cancel, so the sum needs float64.
            coefficients = coefficients.astype(np.float64)
            for piece in points.pieces(len(asked)):
                rows = asked[piece]
                values[rows] = points.similarities(X[rows], self.power) @ coefficients + offset
        if self.task != Task.REGRESSION:
            values = self.sharpness * _margins(self.task, values, self.softness)
        return link(self.task, values)
