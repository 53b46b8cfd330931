"""Turning margins into probabilities, and regression targets into standard units."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..problem.labels import Labels, Rows, Task
from .inner import inner_holdout
from .links import fit_sharpness
from .matrices import Floats

_UNCALIBRATED = 2.0  # A squared hinge aims at 2p - 1, which is half the log odds near p = 0.5.


def sharpness(labels: Labels, margins: Callable[[Rows, Rows], Floats]) -> float:
    """Calibrate on an inner split: `margins(train, valid)` fits on some rows and scores others."""
    split = inner_holdout(labels)
    # The inner model must know every class, so a class that it lacks moves over to its side.
    known = np.isin(labels.y[split.valid], labels.y[split.train])
    train, valid = np.union1d(split.train, split.valid[~known]), split.valid[known]
    if not len(valid) or len(np.unique(labels.y[train])) < len(labels.classes):
        return _UNCALIBRATED
    return fit_sharpness(labels.take(valid), margins(train, valid))


@dataclass(frozen=True)
class Units:
    """The mean and spread of a regression target; zero and one for any other."""

    mean: float = 0.0
    spread: float = 1.0


def standardised(labels: Labels) -> tuple[Labels, Units]:
    if labels.task is not Task.REGRESSION:
        return labels, Units()
    units = Units(float(labels.y.mean()), float(labels.y.std()) or 1.0)
    return replace(labels, y=(labels.y - units.mean) / units.spread), units


def on_standard_target(task: Task, estimator: Any) -> Any:
    """The scikit-learn equivalent of fitting `estimator` to `standardised` labels."""
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.preprocessing import StandardScaler

    if task is not Task.REGRESSION:
        return estimator
    return TransformedTargetRegressor(estimator, transformer=StandardScaler())


def class_weighted(labels: Labels, class_weight: object) -> Floats | None:
    """The rows' weights times those that scikit-learn's `class_weight` gives their classes."""
    if class_weight is None:
        return labels.weight
    from sklearn.utils.class_weight import compute_sample_weight

    by_class: Floats = compute_sample_weight(class_weight, labels.y)
    return by_class if labels.weight is None else by_class * labels.weight
