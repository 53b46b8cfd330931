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
from .space import Choice, Dimension, Float, Params, Space


class Mlp(GrowingLearner):
    """Unless `max_iter` is given, the folds choose the number of rounds."""

    name = "mlp"
    views = ("robust", "standard", "bins", "bin_targets", "stressed", "screened")
    vocabulary = 40_000
    joint_labels = holds_folds = True
    rounds_parameter = "max_iter"
    useful_rounds = 5
    cost_exponent = 1.0

    def dimensions(self, problem: Problem) -> Space:
        shape = shape_of(problem)
        layers = ("64,64,64", "128,64", "128,128,128", "256,128", "64,128,128")
        space: dict[str, Dimension] = {
            "hidden_layer_sizes": Choice(("64", "32", "128", "128,64") if shape.sparse else layers),
            "solver": Choice(("muon", "adam")),
            "learning_rate_init": Float(2e-3, 2.5e-2, log=True),
            "alpha": Float(0.02, 1.2, log=True),
            "dropout": Float(0.0, 0.5 if shape.sparse else 0.1 if shape.regression else 0.3),
            "batch_size": Choice((_batch(shape),)),
        }
        return {**space, "token_dropout": Float(0.2, 0.85)} if shape.sparse else space

    def portfolio(self, problem: Problem) -> Iterable[Start]:
        shape = shape_of(problem)
        usual: Params = {"learning_rate_init": 5e-3, "alpha": 0.15, "dropout": 0.0}
        if shape.sparse:
            text: Params = {**usual, "solver": "adam", "alpha": 0.03, "token_dropout": 0.7}
            yield Start({**text, "dropout": 0.1}, 2.5)
            yield Start({**text, "dropout": 0.1, "view": "stressed"}, 4)
            wider: Params = {"hidden_layer_sizes": "128", "learning_rate_init": 2.5e-3}
            yield Start({**text, **wider, "dropout": 0.4, "token_dropout": 0.6}, 9)
            dense: Params = {"view": "bin_targets", "hidden_layer_sizes": "128,64"}
            yield Start({**text, **dense, "solver": "muon", "dropout": 0.1}, 15)
            return
        # Classes are noisier than numbers, and need more decay.
        decay, dropout = (0.15, 0.0) if shape.regression else (0.5, 0.1)
        narrow: Params = {**usual, "learning_rate_init": 0.012, "alpha": decay}
        wide: Params = {**narrow, "hidden_layer_sizes": "256,128", "learning_rate_init": 0.008}
        yield Start({**narrow, "view": shape.binned_view}, 2)
        yield Start({**narrow, "learning_rate_init": 0.02, "alpha": 0.6 * decay}, 6.5)
        yield Start({**wide, "dropout": dropout}, 1.2 if shape.many_outputs else 11)
        binned: Params = {"view": "bins", "hidden_layer_sizes": "128,64", "dropout": dropout}
        yield Start({**usual, **binned}, 15)
        deep: Params = {"view": shape.binned_view, "hidden_layer_sizes": "128,128,128"}
        yield Start({**narrow, **deep, "learning_rate_init": 0.006}, 20)

    def fit_seconds(self, shape: Shape, view: str, params: Params) -> float:
        training = _training(params)
        sizes = [shape.width(view) + 4 * shape.tokens, *training.hidden, shape.outputs]
        weights = sum(a * b for a, b in pairwise(sizes))
        step = 2e-4 + weights * (1e-8 + training.batch * (3e-10 if shape.sparse else 8e-11))
        rounds = number(
            params,
            "max_iter",
            (8 if shape.sparse else 60 if shape.regression else 15) * max(shape.rows / 25_000, 1),
        )
        return rounds * steps_per_round(shape.rows, training.batch) * step

    def parameter_names(self, problem: Problem) -> Collection[str]:
        return {*self.dimensions(problem), "token_dropout", "max_iter"}

    def schedule(self, params: Params) -> Schedule:
        if params.get("max_iter") is None:
            return Schedule(300, patience=4)
        return Schedule(int(number(params, "max_iter", 0)))

    def begin(self, job: Job) -> Growth:
        return NetworkGrowth(job, _training(job.params))


def _batch(shape: Shape) -> int:
    return int(2 ** min(max(round(math.log2(shape.rows / 24)), 6), 8 if shape.sparse else 9))


def _training(params: Params) -> Training:
    sizes = str(params.get("hidden_layer_sizes", "128,64")).strip("()[], ").split(",")
    if not all(size.strip().isdecimal() and int(size) for size in sizes):
        raise StackyardError('mlp needs hidden_layer_sizes such as 64 or "128,64".')
    dropout, token_dropout = number(params, "dropout", 0.0), number(params, "token_dropout", 0.0)
    if not (0 <= dropout < 1 and 0 <= token_dropout < 1):
        raise StackyardError("mlp needs a dropout and a token_dropout from 0 to below 1.")
    if (solver := str(params.get("solver", "muon"))) not in ("muon", "adam"):
        raise StackyardError(f"mlp has no solver '{solver}'. Choose from: muon, adam.")
    return Training(
        hidden=tuple(map(int, sizes)),
        rate=number(params, "learning_rate_init", 5e-3),
        decay=number(params, "alpha", 0.15),
        dropout=dropout,
        token_dropout=token_dropout,
        solver=solver,
        batch=max(int(number(params, "batch_size", 256)), 1),
    )
