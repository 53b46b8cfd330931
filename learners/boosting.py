"""What the gradient boosting libraries have in common."""

from abc import abstractmethod
from collections.abc import Collection

from ..problem.problem import Problem
from .base import GrowingLearner, number
from .config import Config
from .fitting import Schedule
from .shape import Shape
from .space import Params, Value

EARLY_STOPPING = "early_stopping"

_MOST_ROUNDS = 3000
_MOST_LEAVES = 120_000  # For each output of a fold: beyond it, models are slow to save and serve.
_FASTEST_RATE = 0.3


class Booster(GrowingLearner):
    """With `early_stopping` and no `n_estimators`, the folds choose the number of rounds."""

    cost_exponent = 1.0
    distance = 12
    """Learning rate times rounds, by which most classification tables have been learnt."""
    default_rounds = 100
    default_rate = 0.1
    rounds_aliases: tuple[str, ...] = ("n_estimators",)
    extra_parameters: tuple[str, ...] = ()

    @abstractmethod
    def leaves(self, params: Params) -> float:
        """About how many leaves a tree has."""

    def schedule(self, params: Params) -> Schedule:
        for name in self.rounds_aliases:
            if params.get(name) is not None:
                return Schedule(int(number(params, name, self.default_rounds)))
        if not params.get(EARLY_STOPPING):
            return Schedule(self.default_rounds)
        most = min(_MOST_ROUNDS, max(int(_MOST_LEAVES / self.leaves(params)), 300))
        return Schedule(most, patience=round(min(10 + 1 / self._rate(params), 150)))

    def hurried(self, shape: Shape, params: Params, rounds: int) -> Params:
        rate = float(f"{min(self._distance(shape) / rounds, _FASTEST_RATE):.2g}")
        if self.schedule(params).patience is None or rate <= 1.2 * self._rate(params):
            return params
        return {**params, "learning_rate": rate}

    def expected_rounds(self, shape: Shape, params: Params) -> float:
        schedule = self.schedule(params)
        if schedule.patience is None:
            return schedule.rounds
        return min(self._distance(shape) / self._rate(params) + schedule.patience, schedule.rounds)

    def parameter_names(self, problem: Problem) -> Collection[str]:
        return {*super().parameter_names(problem), *self.extra_parameters, EARLY_STOPPING}

    def settled_params(self, config: Config) -> Params:
        rounds = config.rounds or self.schedule(config.params).rounds
        return {**self.library_params(config.params), self.rounds_parameter: rounds}

    def library_params(self, params: Params) -> dict[str, Value]:
        """The parameters without those that set the number of rounds."""
        ours = (EARLY_STOPPING, *self.rounds_aliases)
        return {name: value for name, value in params.items() if name not in ours}

    def _distance(self, shape: Shape) -> float:
        # A number carries more signal than a class, and more rows support more detail.
        detail: float = min(max(shape.rows / 15_000, 0.1), 10) ** 0.25
        return self.distance * detail * (3 if shape.regression else 1)

    def _rate(self, params: Params) -> float:
        return max(number(params, "learning_rate", self.default_rate), 1e-6)


def starting_rate(shape: Shape) -> float:
    """A learning rate at which a booster finishes in a few seconds."""
    work = shape.rows * shape.fits * shape.outputs * (shape.columns + shape.tokens + 10)
    rate: float = 0.04 * (work / 1e6) ** 0.35 * (1.3 if shape.regression else 1)
    return round(min(max(rate, 0.03), 0.13), 3)
