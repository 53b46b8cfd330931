"""Linear support vector machines, with calibrated scores."""

from collections.abc import Collection, Iterable
from typing import Any

from ..problem.labels import Labels, Rows, Task
from ..problem.problem import Problem
from .base import DirectLearner, Start
from .fitting import Job, Predictor
from .linear import LinearModel
from .margins import on_standard_target, sharpness, standardised
from .matrices import Floats, Matrix
from .shape import Shape, shape_of
from .space import Choice, Float, Params, Space


class LinearSvm(DirectLearner):
    name = "linear_svm"
    views = ("standard", "robust", "bins", "pairs", "stressed")
    imports = ("sklearn.svm", "scipy.optimize")
    vocabulary = 200_000

    def dimensions(self, problem: Problem) -> Space:
        if problem.labels.task is Task.REGRESSION:
            return {
                "C": Float(0.001, 1.0, log=True),
                "tol": Choice((0.01,)),
                "max_iter": Choice((200,)),
            }
        if shape_of(problem).sparse:
            # The dual solver's tolerance is on another scale: 0.1 is liblinear's own default.
            solver = {"dual": Choice((True,)), "tol": Choice((0.1,)), "max_iter": Choice((50,))}
            return {"C": Float(0.03, 5.0, log=True), **solver}
        return {"C": Float(0.001, 3.0, log=True), "dual": Choice((False,)), "tol": Choice((0.01,))}

    def portfolio(self, problem: Problem) -> Iterable[Start]:
        shape = shape_of(problem)
        view = "bins" if shape.offers("bins") else "standard"
        yield (
            Start({"C": 0.8, "view": view}, 2)
            if shape.sparse
            else Start({"C": 0.03, "view": view}, 34)
        )
        yield Start({"C": 0.8, "view": "stressed"}, 11)

    def fit_seconds(self, shape: Shape, view: str, params: Params) -> float:
        entries = shape.rows * (shape.width(view) + shape.tokens)
        return 0.01 + entries * shape.outputs * (2e-8 if shape.sparse else 6e-8)

    def parameter_names(self, problem: Problem) -> Collection[str]:
        names: Collection[str] = self._machine(problem.labels.task, {}, 0).get_params()
        return names

    def estimator(self, task: Task, params: Params, seed: int) -> Any:
        return on_standard_target(task, self._machine(task, params, seed))

    def fit(self, job: Job) -> Predictor:
        labels, units = standardised(job.labels)

        def fit(X: Matrix, labels: Labels) -> LinearModel:
            machine = self._machine(labels.task, job.params, job.seed)
            return LinearModel.of(labels.task, machine.fit(X, labels.y, labels.weight), X)

        def margins(train: Rows, valid: Rows) -> Floats:
            return fit(job.X[train], labels.take(train)).margins(job.X[valid])

        scale = units.spread if labels.task is Task.REGRESSION else sharpness(labels, margins)
        return fit(job.X, labels).scaled(scale, units.mean)

    def _machine(self, task: Task, params: Params, seed: int) -> Any:
        from sklearn.svm import LinearSVC, LinearSVR

        kind = LinearSVR if task is Task.REGRESSION else LinearSVC
        return kind(**{"random_state": seed, **params})
