"""The metrics that trials and ensembles are scored on."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from inspect import Parameter, signature
from typing import Any

from numpy.typing import NDArray

from . import scoring
from .errors import StackyardError, listed, suggestion
from .labels import Labels, Scores, Task, decide
from .plugins import load_plugin, plugin_reference


class Reads(Enum):
    """What a metric looks at in a prediction."""

    RANKING = auto()
    PROBABILITIES = auto()
    DECISIONS = auto()
    VALUES = auto()


@dataclass(frozen=True)
class Metric:
    """A user's own function is named by its `module:name` reference."""

    name: str
    greater_is_better: bool
    reads: Reads
    tasks: frozenset[Task]
    function: Callable[[Labels, NDArray[Any]], float]

    def score(self, labels: Labels, scores: Scores, decisions: NDArray[Any] | None = None) -> float:
        """The weighted score, or NaN where it is undefined, as AUC is on one class."""
        if self.reads is not Reads.DECISIONS:
            return self.function(labels, scores)
        return self.function(
            labels, decide(labels.task, scores) if decisions is None else decisions
        )

    def loss(self, score: float) -> float:
        """The score, signed so that lower is better."""
        return -score if self.greater_is_better else score


_BINARY, _MULTICLASS = frozenset({Task.BINARY}), frozenset({Task.MULTICLASS})
_ONE_CLASS = _BINARY | _MULTICLASS
_CLASSIFICATION = _ONE_CLASS | {Task.MULTILABEL}
_REGRESSION = frozenset({Task.REGRESSION})

METRICS = {
    function.__name__: Metric(function.__name__, greater_is_better, reads, tasks, function)
    for function, greater_is_better, reads, tasks in (
        (scoring.roc_auc, True, Reads.RANKING, _CLASSIFICATION),
        (scoring.average_precision, True, Reads.RANKING, _CLASSIFICATION),
        (scoring.log_loss, False, Reads.PROBABILITIES, _CLASSIFICATION),
        (scoring.brier, False, Reads.PROBABILITIES, _CLASSIFICATION),
        (scoring.accuracy, True, Reads.DECISIONS, _CLASSIFICATION),
        (scoring.balanced_accuracy, True, Reads.DECISIONS, _ONE_CLASS),
        (scoring.f1, True, Reads.DECISIONS, _CLASSIFICATION - _MULTICLASS),
        (scoring.f1_macro, True, Reads.DECISIONS, _CLASSIFICATION),
        (scoring.mcc, True, Reads.DECISIONS, _ONE_CLASS),
        (scoring.quadratic_kappa, True, Reads.DECISIONS, _ONE_CLASS),
        (scoring.rmse, False, Reads.VALUES, _REGRESSION),
        (scoring.mae, False, Reads.VALUES, _REGRESSION),
        (scoring.rmsle, False, Reads.VALUES, _REGRESSION),
        (scoring.r2, True, Reads.VALUES, _REGRESSION),
    )
}
_DEFAULTS = {
    Task.BINARY: "roc_auc",
    Task.MULTICLASS: "log_loss",
    Task.REGRESSION: "rmse",
    Task.MULTILABEL: "roc_auc",
}


def check_metric_name(name: str) -> None:
    """Refuse an unknown metric before any data is read. A `module:name` is not imported."""
    if name not in METRICS and ":" not in name:
        raise StackyardError(f"Unknown metric '{name}'. {suggestion(name, METRICS)}")


def get_metric(wanted: str | Callable[..., float] | None, task: Task) -> Metric:
    """A built-in metric, the task's default, or a user's function or its `module:name`."""
    if callable(wanted):
        return user_metric(wanted, task)
    name = _DEFAULTS[task] if wanted is None else wanted
    check_metric_name(name)
    if name not in METRICS:
        return user_metric(load_plugin(name), task, name)
    if task not in METRICS[name].tasks:
        suited = listed(metric.name for metric in METRICS.values() if task in metric.tasks)
        raise StackyardError(
            f"The metric '{name}' does not suit a {task} task. Choose from: {suited}."
        )
    return METRICS[name]


def user_metric(function: Callable[..., float], task: Task, name: str | None = None) -> Metric:
    """Wrap `function(y_true, y_pred, sample_weight=...)`.

    Its attribute `greater_is_better` gives the direction; scikit-learn's endings `_score`,
    `_loss`, `_error` and `_deviance` do too. Its attribute `reads` is "decisions" (the default),
    "probabilities" or "ranking". Classes arrive as indices, in the order of `labels.classes`.
    """
    if not callable(function):
        raise StackyardError(f"The metric '{name}' is not a function.")
    name = name or plugin_reference(function)
    reads = _what_it_reads(function, task, name)
    call = _UserFunction(function, name, reads)
    return Metric(name, _direction(function, name), reads, frozenset({task}), call)


def _direction(function: Callable[..., float], name: str) -> bool:
    if (stated := getattr(function, "greater_is_better", None)) is not None:
        return bool(stated)
    if name.endswith(("score", "loss", "error", "deviance")):
        return name.endswith("score")
    raise StackyardError(
        f"The metric '{name}' does not say which way is better. After its definition, write "
        f"{name.rpartition(':')[2]}.greater_is_better = True (or False)."
    )


def _what_it_reads(function: Callable[..., float], task: Task, name: str) -> Reads:
    if task is Task.REGRESSION:
        return Reads.VALUES
    choices = {reads.name.lower(): reads for reads in Reads if reads is not Reads.VALUES}
    # scikit-learn's own metrics say it by the name of their second argument.
    by_argument = {"y_score": "ranking", "y_proba": "probabilities", "y_prob": "probabilities"}
    implied = [by_argument[word] for word in signature(function).parameters if word in by_argument]
    stated = str(getattr(function, "reads", implied[0] if implied else "decisions"))
    if stated not in choices:
        raise StackyardError(f"The metric '{name}' reads '{stated}'. {suggestion(stated, choices)}")
    return choices[stated]


@dataclass(frozen=True)
class _UserFunction:
    function: Callable[..., float]
    name: str
    reads: Reads

    def __call__(self, labels: Labels, values: NDArray[Any]) -> float:
        if self.reads is not Reads.DECISIONS and labels.task in (Task.BINARY, Task.REGRESSION):
            values = values[:, 0]
        if labels.weight is not None and not self._takes_weights():
            raise StackyardError(
                f"The rows have weights, but the metric '{self.name}' takes none. "
                "Give it a sample_weight argument."
            )
        weights = {} if labels.weight is None else {"sample_weight": labels.weight}
        try:
            return float(self.function(labels.y, values, **weights))
        except Exception as error:
            raise StackyardError(
                f"The metric '{self.name}' failed: {type(error).__name__}: {error}"
            ) from error

    def _takes_weights(self) -> bool:
        return any(
            parameter.name == "sample_weight" or parameter.kind is Parameter.VAR_KEYWORD
            for parameter in signature(self.function).parameters.values()
        )
