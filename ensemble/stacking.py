"""A second-level learner on the members' out-of-fold predictions."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ..model.blend import Blend
from ..model.blend_estimator import EstimatorStack
from ..problem.errors import StackyardError
from ..problem.labels import Labels, Task
from ..problem.plugins import resolve_plugin
from .linear_stack import linear_stack
from .pool import Fit, Pool
from .recipe import Recipe


def stack(pool: Pool, recipe: Recipe) -> Fit:
    if recipe.stacker == "linear" and not recipe.passthrough:
        return linear_stack(pool)
    blank = EstimatorStack(pool.task, [], np.empty((0, 0), dtype=bool))
    if recipe.passthrough:
        blank = _with_passthrough(blank, pool)
    inputs = blank.inputs(pool.scores, pool.features)
    template = _template(recipe, pool)
    fitted = [_fit(template, inputs, part.labels) for part in pool.per_label()]
    estimators, seen = zip(*fitted, strict=True)
    combiner = replace(blank, estimators=list(estimators), seen=np.array(seen))
    return Fit(Blend("stack", pool.keys, combiner))


def _with_passthrough(blank: EstimatorStack, pool: Pool) -> EstimatorStack:
    if pool.features is None:
        raise StackyardError(
            "passthrough needs the table's features, and there are none here. Leave it out."
        )
    numbers = np.ma.masked_invalid(pool.features.numbers)
    centre, spread = numbers.mean(axis=0).filled(0), numbers.std(axis=0).filled(1)
    return replace(blank, centre=centre, spread=np.where(spread > 0, spread, 1))


def _template(recipe: Recipe, pool: Pool) -> Any:
    regression = pool.task is Task.REGRESSION
    n_rows = len(pool.labels)
    # Large leaves, since the members have done the fine work; but every class must fit in one.
    leaf = max(min(int(1.5 * n_rows**0.5), n_rows // (4 * pool.labels.n_outputs)), 2)
    if recipe.stacker == "linear":
        from sklearn.linear_model import LogisticRegression, Ridge

        return Ridge() if regression else LogisticRegression(max_iter=300)
    if recipe.stacker == "tree":
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        return (DecisionTreeRegressor if regression else DecisionTreeClassifier)(
            max_leaf_nodes=max(32, 4 * pool.labels.n_outputs),
            min_samples_leaf=leaf,
            random_state=recipe.seed,
        )
    if recipe.stacker == "lightgbm":
        from lightgbm import LGBMClassifier, LGBMRegressor

        return (LGBMRegressor if regression else LGBMClassifier)(
            learning_rate=0.06,
            num_leaves=8,
            min_child_samples=int(np.clip(n_rows // 100, 5, 200)),
            colsample_bytree=0.5,
            reg_lambda=5.0,
            random_state=recipe.seed,
            n_jobs=1,
            verbose=-1,
        )
    return _users_estimator(recipe, regression)


def _users_estimator(recipe: Recipe, regression: bool) -> Any:
    from sklearn.base import clone, is_classifier, is_regressor

    given = resolve_plugin(recipe.stacker)
    estimator = given() if callable(given) else given
    suits = is_regressor if regression else is_classifier
    if not hasattr(estimator, "__sklearn_tags__") or not suits(estimator):
        kind = "regressor" if regression else "classifier"
        raise StackyardError(f"The stacker {recipe.stacker!r} must be a scikit-learn {kind}.")
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(unseeded, recipe.seed))


def _fit(template: Any, inputs: Any, labels: Labels) -> tuple[Any, Any]:
    """The fitted estimator, and which classes it saw. One class needs no estimator."""
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    y, seen = labels.y, np.ones(1, dtype=bool)
    if labels.task is not Task.REGRESSION:
        seen = np.bincount(y, minlength=len(labels.classes)) > 0
        y = (seen.cumsum() - 1)[y]
        if seen.sum() == 1:
            return None, seen
    name = type(template).__name__
    if labels.weight is not None and not has_fit_parameter(template, "sample_weight"):
        raise StackyardError(f"The stacker {name} takes no sample weights. Choose one that does.")
    weights = {} if labels.weight is None else {"sample_weight": labels.weight}
    with warnings.catch_warnings(action="ignore"):
        try:
            return clone(template).fit(inputs, y, **weights), seen
        except (ValueError, TypeError) as error:
            raise StackyardError(f"The stacker {name} failed: {error}") from error
