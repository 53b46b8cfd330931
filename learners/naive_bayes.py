"""Naive Bayes: multinomial on the view "counts", Gaussian on "standard"."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..problem.errors import StackyardError
from ..problem.labels import Labels, Rows, Scores, Task
from ..problem.problem import Problem
from .base import DirectLearner, Start
from .fitting import Job, Predictor
from .links import link
from .margins import sharpness
from .matrices import Floats, Matrix, is_dense
from .shape import Shape, shape_of
from .space import Choice, Float, Params, Space

_GAUSSIAN = ("var_smoothing",)
_MULTINOMIAL = ("alpha", "fit_prior", "force_alpha")


class NaiveBayes(DirectLearner):
    """With `calibrate`, its overconfident odds are softened on an inner split."""

    name = "naive_bayes"
    views = ("standard", "counts")
    imports = ("sklearn.naive_bayes", "scipy.optimize")
    vocabulary = 200_000
    cost_exponent = 1.0

    def default_view(self, problem: Problem) -> str:
        shape = shape_of(problem)
        return "counts" if shape.sparse or shape.categories else "standard"

    def searched_views(self, problem: Problem) -> tuple[str, ...]:
        return (self.default_view(problem),)

    def unsuitable(self, problem: Problem) -> str | None:
        if problem.labels.task is Task.REGRESSION:
            return "it predicts classes, not numbers"
        matrix = problem.features.sparse
        if shape_of(problem).wide and matrix is not None and matrix.data.min(initial=0) < 0:
            return "the sparse matrix has negative values, which are not counts"
        return None

    def dimensions(self, problem: Problem) -> Space:
        if self.default_view(problem) == "counts":
            return {"alpha": Float(0.002, 2.0, log=True), "calibrate": Choice((True,))}
        return {"var_smoothing": Float(1e-6, 1.0, log=True), "calibrate": Choice((True,))}

    def portfolio(self, problem: Problem) -> Iterable[Start]:
        if shape_of(problem).sparse:
            yield Start({"alpha": 0.05}, 0.5)
        elif self.default_view(problem) == "counts":
            yield Start({"alpha": 1.0}, 33)
        else:
            yield Start({"var_smoothing": 0.01}, 33)

    def fit_seconds(self, shape: Shape, view: str, params: Params) -> float:
        return 0.01 + shape.rows * (shape.width(view) + shape.tokens) * (shape.outputs + 8) * 2e-9

    def parameter_names(self, problem: Problem) -> Collection[str]:
        return (*_GAUSSIAN, *_MULTINOMIAL, "calibrate")

    def estimator(self, task: Task, params: Params, seed: int) -> Any:
        return _estimator("standard", params)

    def fit(self, job: Job) -> Predictor:
        if job.view == "standard" and not is_dense(job.X):
            raise StackyardError("naive_bayes needs the view 'counts' for text or many categories.")

        def fit(X: Matrix, labels: Labels, scale: float = 1.0) -> BayesModel:
            fitted = _estimator(job.view, job.params).fit(X, labels.y, sample_weight=labels.weight)
            return BayesModel.of(fitted, X, scale)

        def margins(train: Rows, valid: Rows) -> Floats:
            return fit(job.X[train], job.labels.take(train)).margins(job.X[valid])

        scale = sharpness(job.labels, margins) if job.params.get("calibrate") else 1.0
        return fit(job.X, job.labels, scale)


def _estimator(view: str, params: Params) -> Any:
    from sklearn.naive_bayes import GaussianNB, MultinomialNB

    kind, names = (MultinomialNB, _MULTINOMIAL) if view == "counts" else (GaussianNB, _GAUSSIAN)
    return kind(**{name: params[name] for name in names if name in params})


@dataclass(frozen=True, eq=False)
class BayesModel(Predictor):
    """Log likelihoods as a polynomial of the columns, with one output if there are two classes."""

    linear: Floats
    square: Floats | None
    constant: Floats

    @classmethod
    def of(cls, fitted: Any, X: Matrix, scale: float) -> "BayesModel":
        def outputs(by_class: Floats) -> Floats:
            kept = by_class[1:] - by_class[:1] if len(by_class) == 2 else by_class
            return np.ascontiguousarray(scale * kept.T)

        if not hasattr(fitted, "theta_"):
            linear = outputs(fitted.feature_log_prob_).astype(X.dtype)
            return cls(linear, None, outputs(fitted.class_log_prior_))
        means, variances = fitted.theta_, np.maximum(fitted.var_, 1e-12)
        spread = (np.log(variances) + means**2 / variances).sum(axis=1)
        constant = np.log(fitted.class_prior_) - spread / 2
        return cls(outputs(means / variances), outputs(-0.5 / variances), outputs(constant))

    def margins(self, X: Matrix) -> Floats:
        margins: Floats = X @ self.linear + self.constant
        return margins if self.square is None else margins + X**2 @ self.square

    def predict(self, X: Matrix) -> Scores:
        return link(Task.BINARY if len(self.constant) == 1 else Task.MULTICLASS, self.margins(X))
