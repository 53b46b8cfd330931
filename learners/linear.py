"""Logistic and ridge regression."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..problem.labels import Scores, Task
from ..problem.problem import Problem
from .base import DirectLearner, Start, number
from .fitting import Job, Predictor
from .links import link
from .matrices import Floats, Matrix
from .shape import Shape, shape_of
from .space import Choice, Float, Params, Space


class Linear(DirectLearner):
    name = "linear"
    views = ("standard", "robust", "bins", "pairs", "bin_targets", "screened")
    imports = ("sklearn.linear_model",)
    vocabulary = 200_000

    def dimensions(self, problem: Problem) -> Space:
        if problem.labels.task is Task.REGRESSION:
            return {"alpha": Float(0.01, 1000.0, log=True)}
        if shape_of(problem).sparse:
            return {"C": Float(0.3, 300.0, log=True), "max_iter": Choice((100,))}
        return {"C": Float(0.003, 100.0, log=True), "max_iter": Choice((150,))}

    def portfolio(self, problem: Problem) -> Iterable[Start]:
        shape = shape_of(problem)

        def start(view: str, C: float, order: float) -> Start:
            penalty = {"alpha": 1 / C} if problem.labels.task is Task.REGRESSION else {"C": C}
            return Start({"view": view, **penalty}, order)

        view, late = "bins" if shape.offers("bins") else "standard", 12 * shape.many_outputs
        if shape.sparse:
            yield start(view, 1.0 if shape.regression else 20.0, 3 + late)
            yield start("standard", 0.3 if shape.regression else 4.0, 16 + late)
        else:
            first = 2 if shape.many_numbers else 6
            yield start(view, 0.1 if shape.rows < 3000 else 0.3, first + late)
            yield start("standard", 0.1, 15)
        # Where most levels are rare, they are the signal, and a strong penalty would erase it.
        rare = shape.levels + shape.coded_levels > max(shape.rows / 3, 3000)
        yield start("pairs", 0.5 if rare else 0.03, (3 if rare else 13) + late)
        yield start("pairs", 0.05 if rare else 0.3 if shape.rows > 5000 else 0.01, 22 + late)

    def fit_seconds(self, shape: Shape, view: str, params: Params) -> float:
        sparse = shape.sparse or view == "pairs"
        entries = shape.rows * (shape.width(view) + shape.tokens)
        step = 3e-4 + entries * (shape.outputs + 2) * (7e-10 if sparse else 1.5e-10)
        step += shape.outputs * (shape.rows * 3e-8 + sparse * min(entries / 20, 1e5) * 8e-8)
        return 0.25 * number(params, "max_iter", 100) * step

    def estimator(self, task: Task, params: Params, seed: int) -> Any:
        from sklearn.linear_model import LogisticRegression, Ridge

        kind = Ridge if task is Task.REGRESSION else LogisticRegression
        return kind(**{"random_state": seed, **params})

    def fit(self, job: Job) -> Predictor:
        labels = job.labels
        # Ridge would round the targets to the matrix's float32.
        X = job.X.astype(np.float64, copy=False) if labels.task is Task.REGRESSION else job.X
        estimator = self.estimator(labels.task, job.params, job.seed)
        return LinearModel.of(
            labels.task, estimator.fit(X, labels.y, sample_weight=labels.weight), X
        )


@dataclass(frozen=True, eq=False)
class LinearModel(Predictor):
    task: str
    weights: Floats
    intercepts: Floats

    @classmethod
    def of(cls, task: Task, fitted: Any, X: Matrix) -> Self:
        weights = np.ascontiguousarray(np.atleast_2d(fitted.coef_).T, dtype=X.dtype)
        return cls(task, weights, np.atleast_1d(fitted.intercept_).astype(np.float64))

    def margins(self, X: Matrix) -> Floats:
        return np.asarray(X @ self.weights + self.intercepts)

    def predict(self, X: Matrix) -> Scores:
        return link(self.task, self.margins(X))

    def scaled(self, factor: float, shift: float = 0.0) -> Self:
        return replace(
            self, weights=self.weights * factor, intercepts=self.intercepts * factor + shift
        )
