"""Tune models in parallel, track every trial, and register an honestly scored ensemble."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .estimators import StackyardClassifier, StackyardRegressor
    from .learners.plugin import SklearnLearner
    from .learners.space import Choice, Float, Int
    from .problem.errors import StackyardError
    from .workflows.blending import blend
    from .workflows.exchanging import folds, log_oof
    from .workflows.predicting import load

__all__ = [
    "Choice",
    "Float",
    "Int",
    "SklearnLearner",
    "StackyardClassifier",
    "StackyardError",
    "StackyardRegressor",
    "blend",
    "folds",
    "load",
    "log_oof",
]

# Imported on first use, so that `--help` is quick and blending loads neither Optuna nor MLflow.
_HOMES = {
    "Choice": ".learners.space",
    "Float": ".learners.space",
    "Int": ".learners.space",
    "SklearnLearner": ".learners.plugin",
    "StackyardClassifier": ".estimators",
    "StackyardError": ".problem.errors",
    "StackyardRegressor": ".estimators",
    "blend": ".workflows.blending",
    "folds": ".workflows.exchanging",
    "load": ".workflows.predicting",
    "log_oof": ".workflows.exchanging",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
