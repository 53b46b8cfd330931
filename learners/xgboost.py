"""XGBoost."""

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
from .matrices import Matrix
from .shape import Shape, shape_of
from .space import Choice, Float, Int, Params, Space, Value


class XGBoost(Booster):
    name = "xgboost"
    views = ("encoded", "raw", "targets", "pair_targets", "ratios", "screened")
    libraries = imports = ("xgboost",)
    default_rate = 0.3

    def dimensions(self, problem: Problem) -> Space:
        rate = starting_rate(shape_of(problem))
        return {
            "learning_rate": Float(rate / 3, rate * 2, log=True),
            "max_depth": Int(2, 10),
            "min_child_weight": Float(0.01, 20.0, log=True),
            "subsample": Float(0.6, 1.0),
            "colsample_bynode": Float(0.2, 1.0),
            "reg_lambda": Float(0.1, 30.0, log=True),
            EARLY_STOPPING: Choice((True,)),
        }

    def portfolio(self, problem: Problem) -> Iterable[Start]:
        shape = shape_of(problem)
        depth = int(np.clip(np.log2(shape.rows) / 2, 4, 8))
        usual: Params = {
            "learning_rate": starting_rate(shape),
            "max_depth": depth,
            "min_child_weight": 1.0,
            "subsample": 0.8,
            "colsample_bynode": 0.4,
            "reg_lambda": 3.0,
        }
        yield Start(usual, 24 if shape.many_outputs else 12)
        paired: Params = {"view": "pair_targets", "max_depth": depth - 1, "colsample_bynode": 0.2}
        yield Start({**usual, **paired}, 32 if shape.many_outputs else 17)

    def leaves(self, params: Params) -> float:
        return 2 ** (min(number(params, "max_depth", 6) or 12, 12) - 0.5)

    def fit_seconds(self, shape: Shape, view: str, params: Params) -> float:
        depth, width = number(params, "max_depth", 6) or 12, shape.width(view)
        nodes = min(2**depth, shape.rows / 30)
        tree = 2e-4 + shape.rows * (width + 25) * depth * 3e-10 + nodes * width * 5e-7
        return self.expected_rounds(shape, params) * shape.outputs * tree

    def estimator(self, task: Task, params: Params, seed: int) -> Any:
        from xgboost import XGBClassifier, XGBRegressor

        kind: Any = XGBRegressor if task is Task.REGRESSION else XGBClassifier
        return kind(**{"random_state": seed, **params})

    def library_params(self, params: Params) -> dict[str, Value]:
        given = super().library_params(params)
        stopping = self.schedule(params).patience is not None
        return {**given, "seed_per_iteration": True} if stopping else given

    def begin(self, job: Job) -> Growth:
        estimator = self.estimator(job.labels.task, self.library_params(job.params), job.seed)
        return _Growth(job, estimator.get_xgb_params())


class _Growth(Growth):
    def __init__(self, job: Job, params: dict[str, Any]) -> None:
        import xgboost

        labels = job.labels
        params |= {"n_jobs": job.threads, "verbosity": 0}
        if labels.task is Task.MULTICLASS:
            params |= {"objective": "multi:softprob", "num_class": labels.n_outputs}
        kinds = ["c" if j in job.categorical else "q" for j in range(job.X.shape[1])]
        shared: dict[str, Any] = {
            "feature_types": kinds,
            "enable_categorical": True,
            "nthread": job.threads,
        }

        def bin_data() -> tuple[Any, Any]:
            if params.get("tree_method") in (None, "hist", "auto") and not params.get("booster"):
                train: Any = xgboost.QuantileDMatrix(
                    job.X, labels.y, weight=labels.weight, max_bin=params.get("max_bin"), **shared
                )
            else:
                train = xgboost.DMatrix(job.X, labels.y, weight=labels.weight, **shared)
            return train, xgboost.DMatrix(job.valid, **shared)

        key = ("xgboost", job.key, *map(params.get, ("max_bin", "tree_method", "booster")))
        size = 2 * job.X.size + 8 * job.valid.size
        self._train, self._valid = job.cache.get(key, bin_data, lambda _: size)
        # A thread's boosters share one random generator, so folds can take turns only if each
        # round is seeded afresh. Fixed rounds go without, to match the plain estimator.
        self.resumable = bool(params.get("seed_per_iteration"))
        self._booster = xgboost.Booster(params, [self._train, self._valid])
        self._rounds = 0

    def step(self) -> bool:
        self._booster.update(self._train, self._rounds)
        self._rounds += 1
        return True

    def checkpoint(self) -> Scores:
        scores = self._booster.predict(self._valid, validate_features=False, strict_shape=True)
        return np.asarray(scores, dtype=np.float32)

    def predictor(self, rounds: int) -> Predictor:
        booster = self._booster if rounds == self._rounds else self._booster[:rounds]
        return XGBoostModel(bytes(booster.save_raw("ubj")))


@dataclass(frozen=True, eq=False)
class XGBoostModel(Predictor):
    ubj: bytes

    @cached_property
    def _booster(self) -> Any:
        import xgboost

        return xgboost.Booster({"nthread": 1}, model_file=bytearray(self.ubj))

    def predict(self, X: Matrix) -> Scores:
        scores = self._booster.inplace_predict(X, validate_features=False, strict_shape=True)
        return np.asarray(scores, dtype=np.float32)
