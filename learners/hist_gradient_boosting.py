"""scikit-learn's histogram gradient boosting."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..problem.errors import StackyardError
from ..problem.labels import Task
from ..problem.problem import Problem
from .base import DirectLearner, Start, number
from .fitting import Job, Predictor
from .shape import Shape, shape_of
from .space import Choice, Float, Int, Params, Space
from .trees import Nodes, Trees


class HistGradientBoosting(DirectLearner):
    """It cannot pause between rounds cheaply, so their number is tuned like any parameter."""

    name = "hist_gradient_boosting"
    views = ("encoded", "raw", "targets", "ratios", "screened")
    imports = ("sklearn.ensemble",)
    cost_exponent = 1.0

    def dimensions(self, problem: Problem) -> Space:
        return {
            "learning_rate": Float(0.02, 0.2, log=True),
            "max_iter": Int(50, 500, log=True),
            "max_leaf_nodes": Int(4, 127, log=True),
            "min_samples_leaf": Int(3, 100, log=True),
            "max_features": Float(0.2, 1.0),
            "l2_regularization": Float(0.01, 30.0, log=True),
            "early_stopping": Choice((False,)),
        }

    def portfolio(self, problem: Problem) -> Iterable[Start]:
        point: Params = {
            "learning_rate": 0.07,
            "max_iter": 120,
            "max_leaf_nodes": int(np.clip(shape_of(problem).rows ** 0.5 / 6, 6, 63)),
            "min_samples_leaf": 20,
            "max_features": 0.4,
            "l2_regularization": 3.0,
        }
        yield Start(point, 28)

    def fit_seconds(self, shape: Shape, view: str, params: Params) -> float:
        leaves, width = (
            min(number(params, "max_leaf_nodes", 31), shape.rows / 20 + 2),
            shape.width(view),
        )
        tree = 5e-4 + leaves * (5e-5 + 2e-6 * width) + shape.rows * (width + 14) * 3e-9
        return number(params, "max_iter", 100) * shape.outputs * tree

    def estimator(self, task: Task, params: Params, seed: int) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        regression = task is Task.REGRESSION
        kind = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
        return kind(**{"random_state": seed, **params})

    def fit(self, job: Job) -> Predictor:
        labels = job.labels
        model = self.estimator(labels.task, job.params, job.seed)
        if model.categorical_features not in (None, "from_dtype"):
            raise StackyardError(
                f"{self.name} does not take 'categorical_features'. Name them with --categorical."
            )
        # Its own stopping split is stratified, which a class of one row makes impossible.
        if labels.classes and model.early_stopping == "auto" and np.bincount(labels.y).min() < 2:
            model.set_params(early_stopping=False)
        # It cannot bin a column that has no value at all.
        X = np.where(np.isnan(job.X).all(axis=0), 0.0, job.X)
        model.fit(X, labels.y, sample_weight=labels.weight)
        # No public attribute holds the trees; a test checks these against `predict`.
        trees = [_nodes(tree.nodes) for trees in model._predictors for tree in trees]
        link = "exp" if model.loss in ("poisson", "gamma") else labels.task
        return Trees.of(trees, labels.n_outputs, model._baseline_prediction.ravel(), 1.0, link)


def _nodes(nodes: Any) -> Nodes:
    return Nodes(
        nodes["is_leaf"].astype(bool),
        nodes["feature_idx"],
        nodes["num_threshold"],
        nodes["missing_go_to_left"].astype(bool),
        nodes["left"],
        nodes["right"],
        nodes["value"][:, None],
    )
