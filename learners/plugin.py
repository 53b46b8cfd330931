"""Any scikit-learn-compatible estimator as a learner."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..problem.errors import StackyardError, suggestion
from ..problem.labels import Rows, Scores, Task
from ..problem.problem import Problem
from .base import DirectLearner, Start
from .fitting import Job, Predictor
from .foreign import Foreign
from .links import link
from .margins import sharpness
from .matrices import Floats, Matrix
from .shape import Shape
from .space import Choice, Dimension, Int, Params, Space, Value
from .views import VIEWS


class SklearnLearner(DirectLearner):
    """A plug-in: `SklearnLearner("lda", LinearDiscriminantAnalysis(), {"tol": Float(1e-5, 0.1)})`.

    `estimator` is an instance or a class. A classifier may come with a `regressor` to use on
    regression tasks. With `sparse`, it gets text as TF-IDF columns and takes wide sparse matrices.
    `starts` are the points to try first; what they leave out is the middle of its range.
    """

    cost_exponent = 1.4  # Unknown, so on the safe side.
    prediction_exponent = 0.5

    def __init__(
        self,
        name: str,
        estimator: Any,
        space: Space | None = None,
        *,
        regressor: Any = None,
        views: Sequence[str] = ("standard",),
        sparse: bool = False,
        starts: Sequence[Params] = (),
    ) -> None:
        for view in views:
            if view not in VIEWS:
                raise StackyardError(f"{name}: unknown view '{view}'. {suggestion(view, VIEWS)}")
        given = [each for each in (estimator, regressor) if each is not None]
        self._estimators = [each() if isinstance(each, type) else each for each in given]
        self._space, self._starts = dict(space or {}), starts
        self.name, self.views, self.vocabulary = name, tuple(views), 100_000 if sparse else 0
        self.imports = ("skops.io",)

    def default_view(self, problem: Problem) -> str:
        return self.views[0]

    def dimensions(self, problem: Problem) -> Space:
        return self._space

    def portfolio(self, problem: Problem) -> Iterable[Start]:
        middle = {name: _middle(dimension) for name, dimension in self._space.items()}
        points = ({**middle, **point} for point in self._starts or [{}])
        return (Start(point, 5 + 10 * place) for place, point in enumerate(points))

    def fit_seconds(self, shape: Shape, view: str, params: Params) -> float:
        return 0.05 + shape.rows * (shape.width(view) + shape.tokens) * 2e-6

    def unsuitable(self, problem: Problem) -> str | None:
        task = problem.labels.task
        if (estimator := self._for(task)) is None:
            return f"it has no {'regressor' if task is Task.REGRESSION else 'classifier'}"
        if problem.labels.weight is not None and _weight_parameter(estimator) is None:
            return "its fit takes no sample_weight"
        return super().unsuitable(problem)

    def parameter_names(self, problem: Problem) -> Collection[str]:
        return {name for estimator in self._estimators for name in estimator.get_params()}

    def estimator(self, task: Task, params: Params, seed: int) -> Any:
        from sklearn.base import clone

        estimator = clone(self._for(task))
        unseeded = {
            name: seed
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        }
        return estimator.set_params(**{**unseeded, **params})

    def fit(self, job: Job) -> Predictor:
        labels = job.labels

        def fit(rows: Rows) -> Any:
            estimator, weights = self.estimator(labels.task, job.params, job.seed), {}
            if labels.weight is not None:
                weights[str(_weight_parameter(estimator))] = labels.weight[rows]
            # Indexing copies, so an estimator that writes to its input cannot spoil the cache.
            estimator.fit(job.X[rows], labels.y[rows], **weights)
            return estimator

        def margins(train: Rows, valid: Rows) -> Floats:
            return np.reshape(fit(train).decision_function(job.X[valid]), (len(valid), -1))

        fitted = fit(np.arange(len(labels)))
        methods = ("predict",) if labels.task is Task.REGRESSION else _CLASSIFIER_METHODS
        method = next(name for name in methods if hasattr(fitted, name))
        scale = sharpness(labels, margins) if method == "decision_function" else 1.0
        return SklearnModel(labels.task, labels.n_outputs, Foreign.of(fitted), method, scale)

    def _for(self, task: Task) -> Any:
        from sklearn.base import is_classifier

        wanted = task is not Task.REGRESSION
        return next((each for each in self._estimators if is_classifier(each) == wanted), None)


_CLASSIFIER_METHODS = ("predict_proba", "decision_function", "predict")


def _middle(dimension: Dimension) -> Value:
    if isinstance(dimension, Choice):
        return dimension.values[0]
    low, high = dimension.low, dimension.high
    middle = math.sqrt(low * high) if dimension.log else (low + high) / 2
    return round(middle) if isinstance(dimension, Int) else middle


def _weight_parameter(estimator: Any) -> str | None:
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (inner := _weight_parameter(last)) and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


@dataclass(frozen=True, eq=False)
class SklearnModel(Predictor):
    task: str
    outputs: int
    estimator: Foreign
    method: str
    sharpness: float

    def predict(self, X: Matrix) -> Scores:
        output = np.reshape(getattr(self.estimator.fitted, self.method)(X.copy()), (X.shape[0], -1))
        if self.method == "decision_function":
            return link(self.task, self.sharpness * output)
        if self.method == "predict" and self.task == Task.MULTICLASS:
            output = output == np.arange(self.outputs)
        return output[:, -self.outputs :].astype(np.float32)
