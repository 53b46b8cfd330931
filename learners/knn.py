"""Nearest neighbours."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..problem.errors import StackyardError
from ..problem.labels import Scores, Task
from ..problem.problem import Problem
from .base import DirectLearner, Start, number
from .fitting import Job, Predictor
from .matrices import Floats, Indices, Matrix, chunks
from .shape import Shape, shape_of
from .space import Choice, Int, Params, Space

_CHUNK_CELLS = 1_000_000
_GROUP = 16
_SPARE = 4  # Extra candidates, measured exactly, so that rounding does not pick the neighbours.


class Knn(DirectLearner):
    """A row's sample weight multiplies its vote."""

    name = "knn"
    views = ("standard", "robust", "weighted", "screened")
    joint_labels = holds_rows = True
    most_rows = 30_000
    cost_exponent = 1.0
    prediction_exponent = 0.9

    def dimensions(self, problem: Problem) -> Space:
        return {"n_neighbors": Int(2, 100, log=True), "weights": Choice(("distance", "uniform"))}

    def portfolio(self, problem: Problem) -> Iterable[Start]:
        shape = shape_of(problem)
        view = "robust" if shape.columns else "standard"
        yield Start({"n_neighbors": 10, "view": "weighted"}, 9.5 if shape.rows < 20_000 else 22)
        yield Start({"n_neighbors": 30, "view": view}, 26)

    def fit_seconds(self, shape: Shape, view: str, params: Params) -> float:
        width = shape.width(view)
        pair = 1e-9 + width * (4e-11 if number(params, "p", 2) == 2 else 1e-9)
        return (
            shape.rows
            / 4
            * (shape.rows * pair + number(params, "n_neighbors", 5) * (width + 60) * 4e-9)
        )

    def parameter_names(self, problem: Problem) -> Collection[str]:
        return ("n_neighbors", "weights", "p")

    def estimator(self, task: Task, params: Params, seed: int) -> Any:
        from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

        return (KNeighborsRegressor if task is Task.REGRESSION else KNeighborsClassifier)(**params)

    def fit(self, job: Job) -> Predictor:
        labels, weights = job.labels, job.params.get("weights") or "uniform"
        count = int(number(job.params, "n_neighbors", 5))
        if weights not in ("uniform", "distance") or count < 1:
            raise StackyardError(
                "knn needs n_neighbors of 1 or more, and weights of 'uniform' or 'distance'."
            )
        many = labels.task is Task.MULTICLASS
        return Neighbours(
            np.ascontiguousarray(job.X),
            labels.y.astype(np.int32) if many else labels.perfect_scores,
            labels.n_outputs,
            None if labels.weight is None else labels.weight.astype(np.float32),
            min(count, len(labels)),
            weights == "distance",
            number(job.params, "p", 2),
        )


@dataclass(frozen=True, eq=False)
class Neighbours(Predictor):
    """`targets` holds a class for each point, or else a row of outputs."""

    points: Floats
    targets: Any
    outputs: int
    weight: Floats | None
    count: int
    by_distance: bool
    power: float

    def predict(self, X: Matrix) -> Scores:
        X = X.astype(self.points.dtype, copy=False)
        cells = len(self.points) + (self.count + _SPARE) * X.shape[1]
        return np.concatenate(
            [self._vote(X[rows]) for rows in chunks(len(X), _CHUNK_CELLS // cells)]
        )

    def _vote(self, X: Floats) -> Scores:
        candidates = np.sort(self._candidates(X), axis=1)
        gaps = self.points.take(candidates, axis=0) - X[:, None, :]
        distances = np.linalg.norm(gaps, ord=self.power, axis=2)
        order = np.argsort(distances, axis=1, kind="stable")[:, : self.count]
        rows = np.arange(len(X))[:, None]
        nearest, distances = candidates[rows, order], distances[rows, order]
        votes = np.ones(nearest.shape)
        if self.by_distance:
            same = distances == 0
            votes = np.where(same[:, :1], same, votes / np.where(same, 1, distances))
        if self.weight is not None:
            votes *= self.weight[nearest]
        votes /= votes.sum(axis=1, keepdims=True)
        if self.targets.ndim == 2:
            return np.asarray(np.einsum("rn,rno->ro", votes, self.targets[nearest]), np.float32)
        cells = (rows * self.outputs + self.targets[nearest]).ravel()
        shares = np.bincount(cells, votes.ravel(), len(X) * self.outputs)
        return shares.reshape(len(X), self.outputs).astype(np.float32)

    @cached_property
    def _padded(self) -> Floats:
        """Columns whose product with [x, 1] ranks the points as distance does, in whole groups."""
        size, width = self.points.shape
        padded = np.zeros((width + 1, size + -size % _GROUP), dtype=self.points.dtype)
        padded[:width, :size] = -2 * self.points.T
        padded[width] = 1e30
        padded[width, :size] = (self.points**2).sum(axis=1)
        return padded

    def _candidates(self, X: Floats) -> Indices:
        wanted = min(self.count + _SPARE, len(self.points))
        if self.power != 2:
            from scipy.spatial.distance import cdist

            return _smallest(cdist(X, self.points, "minkowski", p=self.power), wanted)
        ranks = np.hstack([X, np.ones((len(X), 1), X.dtype)]) @ self._padded
        groups = ranks.shape[1] // _GROUP
        if groups < 4 * wanted:
            return _smallest(ranks, wanted)
        # The nearest k points lie in the k groups with the nearest members, and a minimum is far
        # cheaper than a partition.
        best = _smallest(ranks.reshape(len(X), _GROUP, groups).min(axis=1), wanted)
        members = (best[:, :, None] + groups * np.arange(_GROUP)).reshape(len(X), -1)
        rows = np.arange(len(X))[:, None]
        return np.asarray(members[rows, _smallest(ranks[rows, members], wanted)])


def _smallest(values: Floats, count: int) -> Indices:
    return np.argpartition(values, count - 1, axis=1)[:, :count]
