"""Which parameters set a learner's best trials apart."""

import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.trial import create_trial

from ..learners.space import Choice, Dimension, Float, Params
from .spaces import distributions

FEWEST_TRIALS = 10
_FEWEST_AMONG_THE_BEST = 4
_RATIO_OF_A_LOG_SCALE = 20


def parameter_importance(points: Sequence[Params], losses: Sequence[float]) -> dict[str, float]:
    """Shares that sum to 1, largest first, or nothing if there is too little to go on.

    The space is read off the points, so it needs no study and covers spaces that were edited.
    """
    if len(points) < FEWEST_TRIALS or len(set(losses)) < 2:
        return {}
    names = dict.fromkeys(name for point in points for name in point)
    tried = {name: [point[name] for point in points if name in point] for name in names}
    varied = {name: values for name, values in tried.items() if len(set(values)) > 1}
    if not varied:
        return {}
    space = distributions({name: _dimension(values) for name, values in varied.items()})
    study = optuna.create_study()
    for point, loss in zip(points, losses, strict=True):
        own = {name: space[name] for name in point if name in space}
        params = {name: point[name] for name in own}
        study.add_trial(create_trial(params=params, distributions=own, value=loss))
    with warnings.catch_warnings(action="ignore"):
        best = max(0.1, _FEWEST_AMONG_THE_BEST / len(points))
        evaluator = PedAnovaImportanceEvaluator(target_quantile=best)
        return get_param_importances(study, evaluator=evaluator)


def _dimension(values: Sequence[Any]) -> Dimension:
    if not all(type(value) in (int, float) for value in values):
        return Choice(tuple(dict.fromkeys(values)))
    low, high = min(values), max(values)
    return Float(low, high, log=low > 0 and high > _RATIO_OF_A_LOG_SCALE * low)
