"""Small synthetic problems, and parameters that make every learner quick."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from stackyard.learners.catalogue import get_learner
from stackyard.learners.config import Config
from stackyard.problem.building import build_problem
from stackyard.problem.spec import ProblemSpec
from stackyard.problem.table import as_table

QUICK = {
    "lightgbm": {"learning_rate": 0.3, "num_leaves": 4},
    "xgboost": {"learning_rate": 0.3, "max_depth": 2},
    "catboost": {"learning_rate": 0.4, "depth": 2, "border_count": 16},
    "random_forest": {"n_estimators": 8},
    "extra_trees": {"n_estimators": 8},
    "hist_gradient_boosting": {"max_iter": 10, "learning_rate": 0.3, "max_bins": 16},
    "gaussian_process": {"max_iter": 15},
    "mlp": {"hidden_layer_sizes": "16", "learning_rate_init": 0.02},
}


def _frame(task, rows=240, mixed=True):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "v(g)"])
    signal = 2 * frame["a"] + frame["b"] + 0.3 * random.normal(size=rows)
    if mixed:
        frame["colour"] = random.choice(["red", "green", "blue", "grey", None], rows)
        frame["code"] = random.integers(0, 6, rows)
        signal += frame["colour"] == "red"
    frame.loc[random.random(rows) < 0.1, "b"] = np.nan
    targets = {
        "binary": {"y": (signal > 0).astype(int)},
        "multiclass": {"y": np.digitize(signal, [-1, 1])},
        "regression": {"y": 100 + 10 * signal},
        "multilabel": {"y": (signal > 0).astype(int), "y2": (frame["a"] < -0.5).astype(int)},
    }
    return frame.assign(**targets[task])


def _problem(frame, task, **spec):
    target = ("y", "y2") if task == "multilabel" else ("y",)
    spec = ProblemSpec(**{"target": target, "task": task, "folds": 3, "repeats": 1, **spec})
    return build_problem(as_table(frame), spec)


def _quick_config(name, problem, **params):
    point = get_learner(name).starts(problem)[0].point
    return Config.from_point(name, {**point, **QUICK.get(name, {}), **params}, seed=3)


def _with_labels(problem, **changes):
    return replace(problem, labels=replace(problem.labels, **changes))


@pytest.fixture(scope="session")
def make_frame():
    return _frame


@pytest.fixture(scope="session")
def problem_of():
    return _problem


@pytest.fixture(scope="session")
def make_problem():
    @cache
    def make(task, rows=240, mixed=True, **spec):
        return _problem(_frame(task, rows, mixed), task, **spec)

    return make


@pytest.fixture(scope="session")
def quick_config():
    """The learner's first start, made quick."""
    return _quick_config


@pytest.fixture(scope="session")
def with_labels():
    return _with_labels
