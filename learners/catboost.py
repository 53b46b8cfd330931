"""CatBoost, on this package's target encodings, which are made once for all trials."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..problem.labels import Scores, Task
from ..problem.problem import Problem
from .base import Start, number
from .boosting import EARLY_STOPPING, Booster, starting_rate
from .fitting import Growth, Job, Outlook, Predictor
from .links import link
from .matrices import Matrix
from .shape import Shape, shape_of
from .space import Choice, Float, Int, Params, Space

_ROUNDS_TO_TIME = 4


class CatBoost(Booster):
    name = "catboost"
    views = ("encoded", "raw", "targets", "pair_targets", "ratios", "screened")
    libraries = imports = ("catboost",)
    joint_labels = True
    default_rounds = 1000
    default_rate = 0.03
    rounds_parameter = "iterations"
    rounds_aliases = ("n_estimators", "iterations", "num_boost_round", "num_trees")
    distance = 40

    def dimensions(self, problem: Problem) -> Space:
        rate = 2.5 * starting_rate(shape_of(problem))
        return {
            "learning_rate": Float(rate / 3, rate * 1.5, log=True),
            "depth": Int(3, 8),
            "l2_leaf_reg": Float(1.0, 20.0, log=True),
            "random_strength": Float(0.1, 5.0, log=True),
            "rsm": Float(0.1, 1.0),
            "border_count": Choice((128 if shape_of(problem).columns < 25 else 64,)),
            "leaf_estimation_iterations": Choice((1,)),
            EARLY_STOPPING: Choice((True,)),
        }

    def portfolio(self, problem: Problem) -> Iterable[Start]:
        shape = shape_of(problem)
        usual: Params = {
            "learning_rate": 2.5 * starting_rate(shape),
            "depth": 6 if shape.rows > 3000 else 5,
            "l2_leaf_reg": 3.0,
            "random_strength": 1.0,
            "rsm": 0.7 if shape.columns < 30 else 0.3,
        }
        yield Start(usual, 23 if shape.many_outputs else 8)
        yield Start(
            {**usual, "view": "targets", "depth": 4, "rsm": 0.4}, 35 if shape.many_outputs else 21
        )
        yield Start({**usual, "view": "ratios", "rsm": 0.15}, 30)

    def leaves(self, params: Params) -> float:
        return 2 ** number(params, "depth", 6)

    def fit_seconds(self, shape: Shape, view: str, params: Params) -> float:
        depth, width = number(params, "depth", 6), shape.width(view) * number(params, "rsm", 1)
        tree = shape.rows * (width * depth * 4e-10 + 6e-8) + 2**depth * width * 6e-7
        return 0.05 + self.expected_rounds(shape, params) * (3e-4 + shape.outputs * tree)

    def estimator(self, task: Task, params: Params, seed: int) -> Any:
        from catboost import CatBoostClassifier, CatBoostRegressor

        settings = {"verbose": False, "allow_writing_files": False, **params}
        if "random_state" not in settings:
            settings.setdefault("random_seed", seed)
        if task is Task.MULTILABEL:
            settings.setdefault("loss_function", "MultiLogloss")
        return (CatBoostRegressor if task is Task.REGRESSION else CatBoostClassifier)(**settings)

    def parameter_names(self, problem: Problem) -> set[str]:
        kind = type(self.estimator(problem.labels.task, {}, 0))
        return {*signature(kind).parameters, EARLY_STOPPING}

    def begin(self, job: Job) -> Growth:
        # Its default learning rate depends on the iterations, so they stay as given even if cut.
        schedule = self.schedule(job.params)
        params = {**self.library_params(job.params), "iterations": schedule.rounds}
        if schedule.patience is not None:
            params.setdefault("learning_rate", self.default_rate)
        model = self.estimator(job.labels.task, {**params, "thread_count": job.threads}, job.seed)
        return _Growth(job, model)


class _Growth(Growth):
    """CatBoost cannot pause, so it trains in `foresee`, and a step only uncovers the next tree."""

    resumable = False
    eager = True

    def __init__(self, job: Job, model: Any) -> None:
        self._job: Job | None = job
        self._model, self._task, self._threads = model, job.labels.task, job.threads
        self._margins = np.zeros((len(job.valid), job.labels.n_outputs))
        self._rounds = self._summed = 0

    def foresee(self, outlook: Outlook) -> None:
        from catboost import Pool

        began, stopper = time.perf_counter(), _Stopper(outlook)
        job, self._job = self._job, None
        assert job is not None
        train = Pool(job.X, job.labels.y, weight=job.labels.weight, thread_count=job.threads)
        self._valid = Pool(job.valid, thread_count=job.threads)
        watching = {}
        if outlook.patience is not None and outlook.watched and len(outlook.watched[0]):
            # This only bounds how far the folds go. They choose the round together, afterwards.
            seen, labels = outlook.watched
            watched = Pool(
                job.valid[seen], labels.y, weight=labels.weight, thread_count=job.threads
            )
            watching = {"eval_set": watched, "early_stopping_rounds": 2 * outlook.patience}
        self._model.fit(train, callbacks=[stopper], use_best_model=False, **watching)
        self.overhead_seconds = time.perf_counter() - began - stopper.seconds_in_rounds

    def step(self) -> bool:
        if self._rounds == self._model.tree_count_:
            return False
        self._rounds += 1
        return True

    def checkpoint(self) -> Scores:
        self._margins += self._model.predict(
            self._valid,
            prediction_type="RawFormulaVal",
            ntree_start=self._summed,
            ntree_end=self._rounds,
            thread_count=self._threads,
        ).reshape(self._margins.shape)
        self._summed = self._rounds
        return link(self._link, self._margins)

    def predictor(self, rounds: int) -> Predictor:
        # The few spare trees stay, because `shrink` fails on a model whose trees have no splits.
        with TemporaryDirectory() as folder:
            self._model.save_model(str(path := Path(folder, "model.cbm")))
            return CatBoostModel(self._link, rounds, path.read_bytes())

    @property
    def _link(self) -> str:
        loss = str(self._model.get_param("loss_function"))
        return "exp" if loss.startswith(("Poisson", "Tweedie")) else self._task


class _Stopper:
    def __init__(self, outlook: Outlook) -> None:
        self._outlook, self._first = outlook, 0.0
        self.seconds_in_rounds = 0.0

    def after_iteration(self, info: Any) -> bool:
        if info.iteration == 1:
            self._first = time.perf_counter()
        self.seconds_in_rounds = time.perf_counter() - self._first
        in_time = self._outlook.clock.left > 0 or info.iteration < _ROUNDS_TO_TIME
        return bool(in_time and info.iteration < self._outlook.rounds)


@dataclass(frozen=True, eq=False)
class CatBoostModel(Predictor):
    link: str
    rounds: int
    cbm: bytes

    @cached_property
    def _model(self) -> Any:
        from catboost import CatBoost

        return CatBoost().load_model(blob=self.cbm)

    def predict(self, X: Matrix) -> Scores:
        from catboost import FeaturesData

        margins = self._model.predict(
            FeaturesData(num_feature_data=np.ascontiguousarray(X, dtype=np.float32)),
            prediction_type="RawFormulaVal",
            ntree_end=self.rounds,
            thread_count=1,
        )
        return link(self.link, margins.reshape(len(X), -1))
