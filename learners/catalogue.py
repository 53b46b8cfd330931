"""The table of learners: those built in, and those installed as entry points."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from ..problem.errors import StackyardError, suggestion

if TYPE_CHECKING:
    from ..problem.problem import Problem
    from .base import Learner

ENTRY_POINTS = "stackyard.learners"

_BUILT_IN = {
    "lightgbm": ("lightgbm", "LightGBM"),
    "xgboost": ("xgboost", "XGBoost"),
    "catboost": ("catboost", "CatBoost"),
    "random_forest": ("forests", "RandomForest"),
    "extra_trees": ("forests", "ExtraTrees"),
    "hist_gradient_boosting": ("hist_gradient_boosting", "HistGradientBoosting"),
    "linear": ("linear", "Linear"),
    "linear_svm": ("linear_svm", "LinearSvm"),
    "svm": ("svm", "Svm"),
    "knn": ("knn", "Knn"),
    "gaussian_process": ("gaussian_process", "GaussianProcess"),
    "mlp": ("mlp", "Mlp"),
    "naive_bayes": ("naive_bayes", "NaiveBayes"),
}
LEARNER_NAMES = tuple(_BUILT_IN)


@cache
def get_learner(name: str) -> Learner:
    if name in _BUILT_IN:
        module, kind = _BUILT_IN[name]
        learner: Learner = getattr(import_module(f".{module}", __package__), kind)()
        return learner
    from importlib.metadata import entry_points

    from .base import Learner

    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        known = [*LEARNER_NAMES, *sorted(installed.names)]
        raise StackyardError(f"Unknown learner '{name}'. {suggestion(name, known)}")
    found = installed[name].load()
    if not isinstance(found, Learner) or found.name != name:
        raise StackyardError(
            f"The entry point '{name}' ({installed[name].value}) must be a learner of that name, "
            f"such as SklearnLearner('{name}', estimator, space)."
        )
    return found


def default_learners(problem: Problem) -> tuple[str, ...]:
    """The built-in learners that suit the problem."""
    return tuple(name for name in LEARNER_NAMES if get_learner(name).unsuitable(problem) is None)
