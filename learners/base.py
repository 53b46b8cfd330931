"""What every learner provides. It either fits at once, or grows a round at a time."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

from ..problem.errors import StackyardError, suggestion
from ..problem.labels import Task
from ..problem.problem import Problem
from .config import Config
from .fitting import Growth, Job, Predictor, Schedule
from .shape import Shape, shape_of
from .space import VIEW, Choice, Params, Space

_MOST_HELD_CELLS = 160_000_000

OPENING = 10
"""Starts of a lower order are always tried. The others wait for their learner's turn."""


@dataclass(frozen=True)
class Start:
    """A good first point. `order` places it in one portfolio across all learners, lowest first."""

    point: Params
    order: float


class Learner(ABC):
    name: str
    views: tuple[str, ...]
    """The views that it can use. The first that the table offers is the default."""
    libraries: tuple[str, ...] = ()
    """The distributions that its saved models need, beyond NumPy, SciPy and pandas."""
    imports: tuple[str, ...] = ()
    """Imported before fitting, so that their threads are limited and no probe times the import."""
    vocabulary = 0
    """How many tokens of text it takes as sparse columns; zero if it needs dense input."""
    joint_labels = False
    """Whether one model takes all the labels of a multilabel task."""
    most_rows: int | None = None
    """It trains on a sample of a fold that has more rows."""
    holds_folds = False
    """Whether it keeps every fold's matrix in memory at once."""
    holds_rows = False
    """Whether its saved models contain training rows."""
    cost_exponent = 1.08
    """How the time to fit grows with the number of training rows."""
    prediction_exponent = 0.0
    """How the time to predict does."""

    @abstractmethod
    def dimensions(self, problem: Problem) -> Space:
        """The search space, apart from the view."""

    @abstractmethod
    def portfolio(self, problem: Problem) -> Iterable[Start]:
        """Good first points. Those whose view adds nothing on this table are left out later."""

    @abstractmethod
    def fit_seconds(self, shape: Shape, view: str, params: Params) -> float:
        """Roughly what one fold costs on one core."""

    def estimator(self, task: Task, params: Params, seed: int) -> Any:
        """The unfitted scikit-learn estimator that does the same on the view's matrix, or None."""
        return None

    def parameter_names(self, problem: Problem) -> Collection[str]:
        names: Collection[str] = self.estimator(problem.labels.task, {}, 0).get_params()
        return names

    def default_view(self, problem: Problem) -> str:
        shape = shape_of(problem)
        return next(view for view in self.views if shape.offers(view))

    def unsuitable(self, problem: Problem) -> str | None:
        """Why it cannot learn this problem, if it cannot."""
        if shape_of(problem).wide and not self.vocabulary:
            return "it does not take a wide sparse matrix"
        return None

    def searched_views(self, problem: Problem) -> tuple[str, ...]:
        default, shape = self.default_view(problem), shape_of(problem)
        return tuple(view for view in self.views if view == default or shape.offers(view))

    def space(self, problem: Problem) -> Space:
        return {**self.dimensions(problem), VIEW: Choice(self.searched_views(problem))}

    def starts(self, problem: Problem) -> list[Start]:
        """Whole points of `space`, in order."""
        space, views = self.space(problem), self.searched_views(problem)
        defaults = {name: d.values[0] for name, d in space.items() if isinstance(d, Choice)}
        defaults[VIEW] = self.default_view(problem)
        # Text alone is for the learners that take its tokens. The others see only a summary.
        late = 0 if self.vocabulary or shape_of(problem).columns else 2 * OPENING
        starts: list[Start] = []
        portfolio = sorted(self.portfolio(problem), key=attrgetter("order"))
        if "screened" in views and not shape_of(problem).text:
            # It costs little, and far outdoes the whole table where few columns matter.
            first = portfolio[0]
            portfolio.insert(0, Start({**first.point, VIEW: "screened"}, first.order / 2))
        for start in portfolio:
            point = {**defaults, **start.point}
            if point[VIEW] in views and all(point != other.point for other in starts):
                starts.append(Start(point, start.order + late))
        return starts

    def view_of(self, problem: Problem, config: Config) -> str:
        view = config.view or self.default_view(problem)
        if view not in self.views:
            raise StackyardError(
                f"{self.name} has no view '{view}'. {suggestion(view, self.views)}"
            )
        return view

    def row_limit(self, problem: Problem, config: Config) -> int | None:
        """The most rows that a fold trains on, if that is fewer than the problem has."""
        shape = shape_of(problem)
        cells = shape.width(self.view_of(problem, config)) * (shape.fits if self.holds_folds else 3)
        limit = min(filter(None, (config.rows, self.most_rows, _MOST_HELD_CELLS // cells)))
        return limit if limit < len(problem.folds.training) else None

    def estimate_seconds(self, problem: Problem, config: Config) -> float:
        """Roughly what the whole cross-validation costs on one core."""
        shape, view = shape_of(problem), self.view_of(problem, config)
        rows = min(shape.rows, self.row_limit(problem, config) or shape.rows)
        viewing = 0.003 + shape.rows * (shape.width(view) + 3 * shape.tokens) * 3e-8
        fitting = self.fit_seconds(replace(shape, rows=rows), view, config.params)
        return shape.fits * (viewing + fitting)

    def check_params(self, problem: Problem, names: Iterable[str]) -> None:
        known = {*self.parameter_names(problem), VIEW}
        for name in names:
            if name not in known:
                raise StackyardError(
                    f"{self.name} has no parameter '{name}'. {suggestion(name, sorted(known))}"
                )

    def make_estimator(self, problem: Problem, config: Config) -> Any:
        """The unfitted scikit-learn estimator that equals `config` on a numeric table, or None."""
        from sklearn.impute import SimpleImputer
        from sklearn.multiclass import OneVsRestClassifier
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        view, task = self.view_of(problem, config), problem.labels.task
        estimator = self.estimator(task, self.settled_params(config), config.seed)
        if estimator is None or view not in ("raw", "encoded", "standard"):
            return None
        if task is Task.MULTILABEL and not self.joint_labels:
            estimator = OneVsRestClassifier(estimator)
        if view != "standard":
            return estimator
        imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        return make_pipeline(imputer, StandardScaler(), estimator)

    def settled_params(self, config: Config) -> Params:
        """The parameters with which the library alone does what `config` did."""
        return config.params


class DirectLearner(Learner):
    @abstractmethod
    def fit(self, job: Job) -> Predictor: ...


class GrowingLearner(Learner):
    rounds_parameter = "n_estimators"
    useful_rounds = 60
    """Short of time, it gives up rows rather than grow fewer rounds than this."""

    @abstractmethod
    def schedule(self, params: Params) -> Schedule: ...

    @abstractmethod
    def begin(self, job: Job) -> Growth: ...

    def hurried(self, shape: Shape, params: Params, rounds: int) -> Params:
        """The parameters that make the most of only `rounds` rounds."""
        return params

    def settled_params(self, config: Config) -> Params:
        if config.rounds is None:
            return config.params
        return {**config.params, self.rounds_parameter: config.rounds}


def number(params: Params, name: str, default: float) -> float:
    """A numeric parameter, or `default` where it is absent or a word such as "sqrt"."""
    value = params.get(name)
    return value if isinstance(value, int | float) else default
