"""Kernel support vector machines: exact on small tables, on sampled landmarks on large ones."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..problem.errors import StackyardError, suggestion
from ..problem.labels import Labels, Rows, Scores, Task
from ..problem.problem import Problem
from .base import DirectLearner, Start, number
from .config import Config
from .fitting import Job, Predictor
from .inner import inner_holdout
from .links import fit_sharpness, link
from .margins import class_weighted, on_standard_target, sharpness, standardised
from .matrices import Floats, Matrix, chunks, squared_distances
from .packing import Packed
from .shape import Shape, shape_of
from .space import Float, Params, Space

EXACT_ROWS = 3000

_KERNELS = ("rbf", "linear", "poly", "sigmoid")
_CHUNK_CELLS = 2_000_000


class Svm(DirectLearner):
    name = "svm"
    views = ("standard", "robust", "weighted", "screened")
    imports = ("sklearn.svm", "scipy.optimize", "scipy.linalg")
    holds_rows = True
    most_rows = 100_000
    prediction_exponent = 0.1

    def dimensions(self, problem: Problem) -> Space:
        gamma = _usual_gamma(shape_of(problem))
        return {"C": Float(0.1, 100.0, log=True), "gamma": Float(gamma / 20, gamma * 20, log=True)}

    def portfolio(self, problem: Problem) -> Iterable[Start]:
        shape = shape_of(problem)
        gamma, view = _usual_gamma(shape), "robust" if shape.columns else "standard"
        weighted: Params = {"C": 5.0, "gamma": gamma * 1.5, "view": "weighted"}
        yield Start(weighted, 9 if shape.rows < 20_000 else 19)
        yield Start({"C": 10.0, "gamma": gamma * 4, "view": view}, 12 if shape.many_outputs else 25)
        yield Start({"C": 3.0, "gamma": gamma, "view": view}, 27)

    def fit_seconds(self, shape: Shape, view: str, params: Params) -> float:
        per_pair = 1e-8 + shape.width(view) * 1e-10
        if shape.rows <= EXACT_ROWS:
            return 0.01 + shape.rows**2 * (2 * per_pair + 1.5e-8 * shape.outputs)
        landmarks = _landmarks(shape.rows, params)
        return shape.rows * landmarks * (1.3 * per_pair + landmarks * 3e-11) + landmarks**3 * 6e-11

    def parameter_names(self, problem: Problem) -> Collection[str]:
        own = "epsilon" if problem.labels.task is Task.REGRESSION else "class_weight"
        return ("C", "kernel", "gamma", "degree", "coef0", "tol", "max_iter", "n_components", own)

    def estimator(self, task: Task, params: Params, seed: int) -> Any:
        from sklearn.multiclass import OneVsRestClassifier

        machine = on_standard_target(task, _machine(task, params))
        return OneVsRestClassifier(machine) if task is Task.MULTICLASS else machine

    def make_estimator(self, problem: Problem, config: Config) -> Any:
        exact = len(problem.folds.training) <= EXACT_ROWS
        return super().make_estimator(problem, config) if exact else None

    def fit(self, job: Job) -> Predictor:
        X, (labels, units) = job.X.astype(np.float64), standardised(job.labels)
        solve = _exact if len(X) <= EXACT_ROWS else _approximate
        kernel, weights, intercepts = solve(X, labels, job)
        return KernelModel(
            labels.task, kernel, weights * units.spread, intercepts * units.spread + units.mean
        )


def _usual_gamma(shape: Shape) -> float:
    return float(f"{1 / max(shape.numbers + 0.7 * shape.categories + shape.text, 1):.3g}")


def _landmarks(rows: int, params: Params) -> int:
    return min(
        int(number(params, "n_components", np.clip((1.2e10 / rows) ** 0.5, 300, 1200))), rows
    )


def _machine(task: Task, params: Params) -> Any:
    from sklearn.svm import SVC, SVR

    given = {name: value for name, value in params.items() if name != "n_components"}
    return SVR(**given) if task is Task.REGRESSION else SVC(**given)


@dataclass(frozen=True, eq=False)
class Kernel(Packed):
    """Similarities to `points`."""

    points: Floats
    kind: str
    gamma: float
    degree: float
    coef0: float

    @classmethod
    def of(cls, points: Floats, X: Floats, params: Params) -> "Kernel":
        if (kind := str(params.get("kernel", "rbf"))) not in _KERNELS:
            raise StackyardError(f"svm has no kernel '{kind}'. {suggestion(kind, _KERNELS)}")
        spread = 1.0 if params.get("gamma") == "auto" else float(X.var()) or 1.0
        gamma = number(params, "gamma", 1 / (X.shape[1] * spread))
        return cls(points, kind, gamma, number(params, "degree", 3), number(params, "coef0", 0))

    @cached_property
    def _norms(self) -> Floats:
        return np.asarray((self.points**2).sum(axis=1))

    def __call__(self, X: Floats) -> Floats:
        if self.kind == "rbf":
            distances = squared_distances(X, self.points, self._norms)
            distances *= -self.gamma
            return np.exp(np.maximum(distances, -60, out=distances), out=distances)
        products: Floats = X @ self.points.T
        if self.kind == "linear":
            return products
        products = self.gamma * products + self.coef0
        return products**self.degree if self.kind == "poly" else np.tanh(products)

    def times(self, X: Floats, weights: Floats) -> Floats:
        pieces = chunks(len(X), _CHUNK_CELLS // max(len(self.points), 1))
        return np.concatenate([self(X[rows]) @ weights for rows in pieces])


def _exact(X: Floats, labels: Labels, job: Job) -> tuple[Kernel, Floats, Floats]:
    """One machine for each class against the rest, all on one matrix of similarities."""
    similarities = Kernel.of(X, X, job.params)(X)
    machine = _machine(labels.task, {**job.params, "kernel": "precomputed"})

    def solve(similarities: Floats, labels: Labels) -> tuple[Floats, Floats]:
        targets = labels.y[:, None] if labels.task is Task.REGRESSION else labels.perfect_scores
        weights, intercepts = np.zeros(targets.shape), np.zeros(targets.shape[1])
        for output, target in enumerate(targets.T):
            machine.fit(similarities, target, sample_weight=labels.weight)
            weights[machine.support_, output] = machine.dual_coef_[0]
            intercepts[output] = machine.intercept_[0]
        return weights, intercepts

    def margins(train: Rows, valid: Rows) -> Floats:
        columns = similarities.take(train, axis=1)
        weights, intercepts = solve(columns[train], labels.take(train))
        return columns[valid] @ weights + intercepts

    scale = 1.0 if labels.task is Task.REGRESSION else sharpness(labels, margins)
    weights, intercepts = solve(similarities, labels)
    used = weights.any(axis=1)
    return Kernel.of(X[used], X, job.params), scale * weights[used], scale * intercepts


def _approximate(X: Floats, labels: Labels, job: Job) -> tuple[Kernel, Floats, Floats]:
    """A least-squares machine on landmarks (Nystroem's method): one solve for all classes."""
    from scipy.linalg import solve

    split = inner_holdout(labels)
    aside = (
        split.valid if len(split.train) and labels.task is not Task.REGRESSION else split.valid[:0]
    )
    rest = np.setdiff1d(np.arange(len(X)), aside)
    chosen = np.random.default_rng(job.seed).permutation(rest)[: _landmarks(len(X), job.params)]
    kernel = Kernel.of(X[chosen], X, job.params)
    weight = class_weighted(labels, job.params.get("class_weight"))
    roots = np.ones((len(X), 1)) if weight is None else np.sqrt(weight)[:, None]
    targets = (
        labels.y[:, None] if labels.task is Task.REGRESSION else 2.0 * labels.perfect_scores - 1
    )
    intercepts = np.average(targets, axis=0, weights=weight).astype(np.float64)
    gram = (kernel(kernel.points) + 1e-6 * np.eye(len(chosen))) / number(job.params, "C", 1.0)
    moments = np.zeros((len(chosen), targets.shape[1]))

    def add(rows: Rows) -> Floats:
        for piece in chunks(len(rows), _CHUNK_CELLS // len(chosen)):
            part = rows[piece]
            similarities = kernel(X[part])
            similarities *= roots[part]
            gram[:] += similarities.T @ similarities
            moments[:] += similarities.T @ (roots[part] * (targets[part] - intercepts))
        return np.asarray(solve(gram, moments, assume_a="gen", check_finite=False))

    weights, scale = add(rest), 1.0
    if len(aside):
        # The sums carry over, so calibrating on rows set aside costs only one more solve.
        scale = fit_sharpness(labels.take(aside), kernel.times(X[aside], weights) + intercepts)
        weights = add(aside)
    return kernel, scale * weights, scale * intercepts


@dataclass(frozen=True, eq=False)
class KernelModel(Predictor):
    task: str
    kernel: Kernel
    weights: Floats
    intercepts: Floats

    def predict(self, X: Matrix) -> Scores:
        return link(
            self.task, self.kernel.times(X.astype(np.float64), self.weights) + self.intercepts
        )
