"""LightGBM."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..problem.labels import Scores, Task
from ..problem.problem import Problem
from .base import Start, number
from .boosting import EARLY_STOPPING, Booster, starting_rate
from .fitting import Growth, Job, Predictor
from .links import link
from .margins import class_weighted
from .matrices import Matrix, is_dense, size_in_bytes
from .shape import Shape, shape_of
from .space import Choice, Dimension, Float, Int, Params, Space, Value

_OBJECTIVES = {Task.BINARY: "binary", Task.MULTICLASS: "multiclass", Task.REGRESSION: "regression"}
# By the objective as a saved model names it.
_LINKS = {
    "binary sigmoid:1": Task.BINARY,
    "multiclass": Task.MULTICLASS,
    "regression": Task.REGRESSION,
    "regression_l1": Task.REGRESSION,
    "tweedie": "exp",
}
_ROWS_WORTH_BLOCKS, _TREES_IN_A_BLOCK = 128, 96
_BINNING = ("max_bin", "min_data_in_bin", "subsample_for_bin", "linear_tree", "zero_as_missing")


class LightGBM(Booster):
    name = "lightgbm"
    views = ("raw", "encoded", "targets", "pair_targets", "ratios", "screened")
    libraries = imports = ("lightgbm",)
    vocabulary = 10_000
    extra_parameters = (
        *_BINNING,
        *("extra_trees", "path_smooth", "feature_fraction_bynode", "max_delta_step", "alpha"),
        *("cat_smooth", "cat_l2", "min_data_per_group", "max_cat_to_onehot", "max_cat_threshold"),
        *("scale_pos_weight", "is_unbalance", "tweedie_variance_power", "data_sample_strategy"),
    )

    def dimensions(self, problem: Problem) -> Space:
        shape = shape_of(problem)
        rate, quick = starting_rate(shape), _quick_binning(shape)
        space: dict[str, Dimension] = {
            "learning_rate": Float(rate / 3, rate * 2, log=True),
            "num_leaves": Int(3, 255, log=True),
            "min_child_samples": Int(2, 100, log=True),
            "colsample_bytree": Float(0.15, 1.0),
            "subsample": Float(0.6, 1.0),
            "subsample_freq": Choice((1,)),
            "reg_lambda": Float(0.01, 30.0, log=True),
            "extra_trees": Choice((False, True)),
            "max_bin": Choice((255, quick["max_bin"])),
            "subsample_for_bin": Choice((60_000, quick["subsample_for_bin"])),
            EARLY_STOPPING: Choice((True,)),
        }
        if problem.metric.name == "mae":
            space["objective"] = Choice(("l1", "l2"))
        elif _is_skewed_amount(problem):
            space["objective"] = Choice(("l2", "tweedie"))
        return space

    def portfolio(self, problem: Problem) -> Iterable[Start]:
        shape = shape_of(problem)
        rate = starting_rate(shape)
        leaves = int(np.clip(shape.rows**0.5 / 4, 8, 127))
        usual: Params = {
            "learning_rate": rate,
            "num_leaves": leaves,
            "min_child_samples": 10 if shape.rows < 5000 else 20,
            "colsample_bytree": 0.25 if shape.many_numbers else 0.6,
            # On a longer table, sampling rows costs time and gains nothing.
            "subsample": 0.85 if shape.rows < 3000 else 1.0,
            "reg_lambda": 1.0,
            **(_quick_binning(shape) if shape.rows > 100_000 or shape.many_numbers else {}),
        }
        quick: Params = {**usual, "learning_rate": round(1.5 * rate, 3)}
        random: Params = {**usual, "extra_trees": True, "min_child_samples": 5}
        deep: Params = {**random, "num_leaves": min(3 * leaves, 255), "colsample_bytree": 0.8}
        shallow: Params = {**quick, "num_leaves": max(leaves // 4, 4), "colsample_bytree": 0.4}
        slow: Params = {"learning_rate": rate / 2, "colsample_bytree": 0.4, "reg_lambda": 5.0}
        wide: Params = {"colsample_bytree": 0.3, **_quick_binning(shape)}
        encoded = "encoded" if shape.offers("encoded") else "raw"
        # Text alone, and many classes, are better left to other learners at first.
        alone = 0 if shape.columns else 5 + 2 * shape.outputs
        late = alone + 10 * shape.many_outputs
        if shape.text:
            yield Start({**usual, "view": "encoded"}, 1 + alone)
            yield Start({**usual, "colsample_bytree": 0.15, "min_child_samples": 5}, 24 + late)
        else:
            # Its own splits chase noise in a category of many levels.
            first = {**quick, "view": encoded if shape.levels > 300 else "raw"}
            yield Start(first, 7 if shape.many_outputs else 1)
        if _is_skewed_amount(problem) and problem.metric.name != "mae":
            yield Start({**usual, "objective": "tweedie", "view": encoded}, 3.5 + late)
        yield Start({**random, **wide, "view": "pair_targets"}, 4 + 2 * late)
        yield Start({**quick, **wide, "view": "ratios"}, 5 + late + 8 * shape.many_numbers)
        yield Start({**shallow, "view": "targets"}, 14 + late)
        yield Start({**deep, **slow, "view": encoded, "extra_trees": False}, 16 + late)
        yield Start({**deep, "view": encoded}, 18 + alone)

    def leaves(self, params: Params) -> float:
        return max(number(params, "num_leaves", 31), 2)

    def fit_seconds(self, shape: Shape, view: str, params: Params) -> float:
        width = (shape.width(view) + 3 * shape.tokens * (view == "raw")) * number(
            params, "colsample_bytree", 1
        )
        leaves = min(self.leaves(params), shape.rows / 20 + 2)
        scanned = width + min(shape.rows * shape.tokens / 400, 3000) * (view == "raw")
        tree = 5e-5 + shape.rows * (width + 14) * 2.6e-9 + leaves * (scanned + 6) * 1e-6
        return self.expected_rounds(shape, params) * shape.outputs * tree

    def estimator(self, task: Task, params: Params, seed: int) -> Any:
        from lightgbm import LGBMClassifier, LGBMRegressor

        kind: Any = LGBMRegressor if task is Task.REGRESSION else LGBMClassifier
        return kind(**{"random_state": seed, "verbose": -1, **params})

    def begin(self, job: Job) -> Growth:
        return _Growth(job, self.library_params(job.params))


def _quick_binning(shape: Shape) -> Params:
    """In a wide view or a long table, finding and filling fine bins costs as much as many trees."""
    return {"max_bin": 15 if shape.many_numbers else 63, "subsample_for_bin": 8000}


def _is_skewed_amount(problem: Problem) -> bool:
    """Prices and counts are often products of effects, which a logarithmic link suits."""
    y = problem.labels.y[problem.folds.training]
    regression = problem.labels.task is Task.REGRESSION and problem.metric.name != "rmsle"
    return bool(regression and y.min() >= 0 and y.mean() - np.median(y) > 0.15 * y.std())


class _Growth(Growth):
    def __init__(self, job: Job, given: dict[str, Value]) -> None:
        import lightgbm

        labels, class_weight = job.labels, given.pop("class_weight", None)
        given.pop("importance_type", None)
        params = {
            "objective": _OBJECTIVES[labels.task],
            "num_class": labels.n_outputs,
            "random_state": job.seed,
            **{name: value for name, value in given.items() if value is not None},
            "num_threads": job.threads,
            "metric": "None",
            "verbosity": -1,
            "deterministic": True,
            # Left to itself, LightGBM chooses a layout by timing both.
            "force_col_wise": True,
        }
        binning = {name: params[name] for name in _BINNING if name in params}

        def bin_data() -> tuple[Any, Any]:
            weight = class_weighted(labels, class_weight)
            # Without the filter, the bins do not depend on the tuned parameters and can be reused.
            shared = {
                **binning,
                "feature_pre_filter": False,
                "verbosity": -1,
                "num_threads": job.threads,
            }
            train = lightgbm.Dataset(
                job.X,
                labels.y,
                weight=weight,
                categorical_feature=list(job.categorical),
                params=shared,
            )
            valid = train.create_valid(job.valid, np.zeros(job.valid.shape[0]), params=shared)
            return train.construct(), valid.construct()

        size = 2 * job.X.size if is_dense(job.X) else size_in_bytes(job.X)
        key = ("lightgbm", job.key, class_weight, *binning.items())
        train, valid = job.cache.get(key, bin_data, lambda _: size + 20 * len(labels))
        self._booster = lightgbm.Booster(params, train).add_valid(valid, "valid")
        self._rows = job.valid.shape[0]
        self._rounds = 0
        self._kept: dict[int, int] = {}

    def step(self) -> bool:
        self._booster.update()
        self._rounds += 1
        return True

    def checkpoint(self) -> Scores:
        seen = []

        def keep(predictions: Any, data: Any) -> tuple[str, float, bool]:
            seen.append(predictions.astype(np.float32).reshape(self._rows, -1))
            return "", 0.0, False

        # LightGBM keeps these predictions up to date, and shows them only to a metric.
        self._booster.eval_valid(keep)
        # A round that finds no split adds no tree.
        self._kept[self._rounds] = self._booster.current_iteration()
        scores: Scores = seen[0]
        return scores

    def predictor(self, rounds: int) -> Predictor:
        return LightGBMModel(self._booster.model_to_string(self._kept[rounds]).encode())


@dataclass(frozen=True, eq=False)
class LightGBMModel(Predictor):
    text: bytes

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text.decode())

    @cached_property
    def _link(self) -> str | None:
        """None for the rarer objectives, and for a forest, which averages its trees."""
        found = re.search(rb"^objective=(.+?)( num_class:\d+)?\nfeature_names=", self.text, re.M)
        return _LINKS.get(found[1].decode()) if found else None

    def predict(self, X: Matrix) -> Scores:
        booster, rows = self._booster, X.shape[0]
        if rows < _ROWS_WORTH_BLOCKS or not is_dense(X) or self._link is None:
            return np.asarray(booster.predict(X, num_threads=1), np.float32).reshape(rows, -1)
        # LightGBM takes each row through all the trees. A block at a time stays in the cache.
        step = max(max(_TREES_IN_A_BLOCK, 2 * X.shape[1]) // booster.num_model_per_iteration(), 1)
        X = np.ascontiguousarray(X)
        margins = sum(
            booster.predict(X, first, step, raw_score=True, num_threads=1)
            for first in range(0, booster.current_iteration(), step)
        )
        return link(self._link, np.reshape(margins, (rows, -1)))
