"""Random forests and extremely randomised trees."""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..problem.labels import Scores, Task
from ..problem.problem import Problem
from .base import GrowingLearner, Start, number
from .clock import Clock
from .fitting import Growth, Job, Outlook, Predictor, Schedule
from .matrices import Floats
from .shape import Shape, shape_of
from .space import Choice, Dimension, Float, Int, Params, Space
from .trees import Nodes, Trees

_BATCH_SECONDS = 0.1
_MOST_LEAF_VALUES = 12_000


class _Forest(GrowingLearner):
    views = ("encoded", "raw", "targets", "ratios", "pair_targets", "screened")
    imports = ("sklearn.ensemble",)
    joint_labels = holds_folds = True
    useful_rounds = 12
    kind: str
    seconds_per_cell: float

    def dimensions(self, problem: Problem) -> Space:
        shape, smallest = shape_of(problem), _smallest_leaf(problem)
        trees = 50 if shape.rows < 15_000 else 32
        space: dict[str, Dimension] = {
            "n_estimators": Choice((trees if shape.fits <= 10 else 30,)),
            "min_samples_leaf": Int(smallest, 20 * smallest, log=True),
            "max_features": Float(0.1, 1.0),
        }
        if problem.labels.weight is not None:
            # Otherwise a row of any weight, however small, could have a leaf to itself.
            space["min_weight_fraction_leaf"] = Choice((0.5 / shape.rows,))
        return space

    def fit_seconds(self, shape: Shape, view: str, params: Params) -> float:
        tried = shape.width(view) * min(number(params, "max_features", 0.3), 1)
        depth = np.log2(shape.rows / number(params, "min_samples_leaf", 1) + 2)
        tree = 9e-4 + shape.rows * depth * (tried + 2) * self.seconds_per_cell
        return float(self.schedule(params).rounds * tree)

    def estimator(self, task: Task, params: Params, seed: int) -> Any:
        from sklearn import ensemble

        role = "Regressor" if task is Task.REGRESSION else "Classifier"
        return getattr(ensemble, self.kind + role)(**{"random_state": seed, **params})

    def schedule(self, params: Params) -> Schedule:
        return Schedule(int(number(params, "n_estimators", 100)))

    def begin(self, job: Job) -> Growth:
        forest = self.estimator(job.labels.task, job.params, job.seed)
        return _Growth(job, forest.set_params(warm_start=True, n_jobs=job.threads))


class RandomForest(_Forest):
    name = "random_forest"
    kind = "RandomForest"
    seconds_per_cell = 9e-9

    def portfolio(self, problem: Problem) -> Iterable[Start]:
        leaf = _smallest_leaf(problem)
        yield Start(
            {
                "min_samples_leaf": 2 * leaf,
                "max_features": 0.4 if shape_of(problem).regression else 0.25,
            },
            14,
        )
        yield Start({"min_samples_leaf": 8 * leaf, "max_features": 0.15, "view": "ratios"}, 29)


class ExtraTrees(_Forest):
    name = "extra_trees"
    kind = "ExtraTrees"
    seconds_per_cell = 4e-9

    def portfolio(self, problem: Problem) -> Iterable[Start]:
        shape, leaf = shape_of(problem), _smallest_leaf(problem)
        features = round(min(0.6, 1.8 / max(shape.columns, 1) ** 0.5), 2)
        features = min(2 * features, 0.9) if shape.regression else max(features, 0.1)
        yield Start(
            {"min_samples_leaf": leaf, "max_features": features}, 5.2 if shape.rows < 20_000 else 11
        )
        yield Start({"min_samples_leaf": leaf, "max_features": 0.2, "view": "ratios"}, 18)
        yield Start({"min_samples_leaf": 5 * leaf, "max_features": 0.7}, 25)


def _smallest_leaf(problem: Problem) -> int:
    """Keeps a saved forest to a few tens of megabytes."""
    labels = problem.labels
    width = labels.n_outputs if labels.task is Task.MULTILABEL else 1
    room = _MOST_LEAF_VALUES * (1 if labels.task is Task.REGRESSION else 2)
    return 1 + int(shape_of(problem).rows * width**0.5 / room)


class _Growth(Growth):
    def __init__(self, job: Job, forest: Any) -> None:
        self._forest, self._labels = forest, job.labels
        self._X = np.asfortranarray(job.X, dtype=np.float32)
        self._valid = np.ascontiguousarray(job.valid, dtype=np.float32)
        self._total = np.zeros((len(self._valid), job.labels.n_outputs))
        self._trees: list[Any] = []
        self._rounds = self._summed = self._goal = 0
        self._batch, self._clock = job.threads, Clock()

    def foresee(self, outlook: Outlook) -> None:
        self._goal, self._clock = outlook.rounds, outlook.clock

    def step(self) -> bool:
        if self._rounds == len(self._trees):
            # Each call checks the data again, so trees are fitted several at a time.
            wanted = max(self._goal - self._rounds, 1)
            batch = wanted if self._clock.deadline is None else min(self._batch, wanted)
            began = time.perf_counter()
            self._forest.set_params(n_estimators=self._rounds + batch)
            self._forest.fit(self._X, self._labels.y, sample_weight=self._labels.weight)
            self._trees = [tree.tree_ for tree in self._forest.estimators_]
            allowed = min(_BATCH_SECONDS, self._clock.left / 2)
            self._batch = max(
                int(batch * allowed / (time.perf_counter() - began)), self._forest.n_jobs
            )
        self._rounds += 1
        return True

    def checkpoint(self) -> Scores:
        for tree in self._trees[self._summed : self._rounds]:
            self._total += self._values(tree).take(tree.apply(self._valid), axis=0)
        self._summed = self._rounds
        return (self._total / self._rounds).astype(np.float32)

    def predictor(self, rounds: int) -> Predictor:
        trees = [self._nodes(tree) for tree in self._trees[:rounds]]
        return Trees.of(trees, 1, np.zeros(1), 1 / rounds, Task.REGRESSION)

    def _values(self, tree: Any) -> Floats:
        many = self._labels.task is Task.MULTICLASS
        return np.asarray(tree.value[:, 0, :] if many else tree.value[:, :, -1])

    def _nodes(self, tree: Any) -> Nodes:
        # Rows are float32, so the float32 at or below a threshold splits them in the same way.
        near = tree.threshold.astype(np.float32)
        below = np.where(near > tree.threshold, np.nextafter(near, np.float32(-np.inf)), near)
        left, right = tree.children_left, tree.children_right
        missing_left = tree.missing_go_to_left.astype(bool)
        return Nodes(left < 0, tree.feature, below, missing_left, left, right, self._values(tree))
