"""A neural network for tables and text."""

import math
from collections.abc import Collection, Iterable
from itertools import pairwise

from ..problem.errors import StackyardError
from ..problem.problem import Problem
from .base import GrowingLearner, Start, number
from .fitting import Growth, Job, Schedule
from .network import NetworkGrowth, Training, steps_per_round
from .shape import Shape, shape_of
from .space import Choice, Float, Params, Space


class Mlp(GrowingLearner):
    """Unless `max_iter` is given, the folds choose the number of rounds."""

    name = "mlp"
    views = ("robust", "standard", "bins", "bin_targets")
    vocabulary = 40_000
    joint_labels = True
    rounds_parameter = "max_iter"
    useful_rounds = 5
    cost_exponent = 1.0

    def dimensions(self, problem: Problem) -> Space:
        shape = shape_of(problem)
        layers = ("64", "32", "128") if shape.sparse else ("128,64", "64,64", "128,128,128", "256,128")
        return {
            "hidden_layer_sizes": Choice(layers),
            "learning_rate_init": Float(5e-4, 1e-2, log=True),
            "alpha": Float(1e-3, 1.0, log=True),
            "dropout": Float(0.0, 0.5),
            "batch_size": Choice((_batch(shape),)),
        }

    def portfolio(self, problem: Problem) -> Iterable[Start]:
        shape = shape_of(problem)
        usual: Params = {"learning_rate_init": 2e-3, "alpha": 0.03, "dropout": 0.1}
        if shape.sparse:
            yield Start({**usual, "dropout": 0.3}, 4)
            yield Start({**usual, "dropout": 0.5, "hidden_layer_sizes": "128"}, 13)
            return
        yield Start(usual, 3)
        yield Start({**usual, "view": "bins"}, 5)
        yield Start({**usual, "view": "bin_targets", "dropout": 0.25}, 15.5)
        yield Start({**usual, "hidden_layer_sizes": "256,128", "dropout": 0.2}, 13)
        deep: Params = {"view": "bins", "hidden_layer_sizes": "128,128,128", "alpha": 0.2}
        yield Start({**usual, **deep}, 23)

    def fit_seconds(self, shape: Shape, view: str, params: Params) -> float:
        training = _training(params)
        sizes = [shape.width(view) + 4 * shape.tokens, *training.hidden, shape.outputs]
        weights = sum(a * b for a, b in pairwise(sizes))
        step = 2e-4 + weights * (2e-8 + training.batch * (4e-10 if shape.sparse else 1.2e-10))
        rounds = number(params, "max_iter", (8 if shape.sparse else 25) * max(shape.rows / 25_000, 1))
        return rounds * steps_per_round(shape.rows, training.batch) * step

    def parameter_names(self, problem: Problem) -> Collection[str]:
        return (*self.dimensions(problem), "max_iter")

    def schedule(self, params: Params) -> Schedule:
        if params.get("max_iter") is None:
            return Schedule(500, patience=4)
        return Schedule(int(number(params, "max_iter", 0)))

    def begin(self, job: Job) -> Growth:
        return NetworkGrowth(job, _training(job.params))


def _batch(shape: Shape) -> int:
    return int(2 ** min(max(round(math.log2(shape.rows / 24)), 6), 8 if shape.sparse else 9))


def _training(params: Params) -> Training:
    sizes = str(params.get("hidden_layer_sizes", "128,64")).strip("()[], ").split(",")
    dropout = number(params, "dropout", 0.1)
    if not all(size.strip().isdecimal() and int(size) for size in sizes) or not 0 <= dropout < 1:
        raise StackyardError(
            'mlp needs hidden_layer_sizes such as 64 or "128,64", and a dropout from 0 to below 1.'
        )
    return Training(
        hidden=tuple(map(int, sizes)),
        rate=number(params, "learning_rate_init", 2e-3),
        decay=number(params, "alpha", 0.03),
        dropout=dropout,
        batch=max(int(number(params, "batch_size", 256)), 1),
    )
