"""The estimators' parameters, and how they become the settings that the command line has."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pickle import PicklingError
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator, clone

from .learners.base import Learner
from .learners.space import Choice, Float, Int
from .problem.errors import StackyardError
from .settings import OPTIONS, Settings

_NEED_A_NAME = ("label", "like", "model_name")
_RENAMED = {
    "splitter": "cv",
    "transform": "transformer",
    "weight": "sample_weight",
    "group": "groups",
}

_SPAN = (str | int | float, 'seconds, or text such as "2m"')
# By parameter, or else by the type of its option.
_ACCEPTED: dict[Any, tuple[Any, str]] = {
    **dict.fromkeys(("metric", "learners", "stacker", "positive"), (object, "")),
    **dict.fromkeys(("time", "trial_timeout", "gap"), _SPAN),
    "weights": (Mapping, "a dictionary by run name"),
    int: (int, "a whole number"),
    float: (int | float, "a number"),
    bool: (bool, "True or False"),
    str: (str, "text"),
    list[str]: (Iterable, "a list"),
}


@dataclass(kw_only=True, repr=False, eq=False)
class Parameters(BaseEstimator):  # type: ignore[misc]
    """Options of `stackyard run` under their own names. None leaves an option at its default."""

    name: str | None = None
    label: str | None = None
    register: bool | None = None
    model_name: str | None = None

    time: str | float | None = None
    trials: int | None = None
    learners: Sequence[str | Learner] | str | None = None
    sampler: str | None = None
    space: Mapping[str, Mapping[str, Any]] | None = None
    fixed: Mapping[str, Mapping[str, Any]] | None = None
    like: str | None = None
    trial_timeout: str | float | None = None
    workers: int | None = None
    threads: int | None = None

    metric: str | Callable[..., float] | None = None
    id: str | None = None
    drop: Sequence[str] | None = None
    text: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    # scikit-learn takes whatever has an attribute called `transform` for a transformer.
    transformer: Any = None

    cv: Any = None
    folds: int | None = None
    repeats: int | None = None
    seed: int | None = None
    holdout: float | None = None
    time_column: str | None = None
    gap: str | float | None = None

    method: str | None = None
    runs: Sequence[str] | None = None
    exclude: Sequence[str] | None = None
    max_members: int | None = None
    max_latency_ms: float | None = None
    weights: Mapping[str, float] | None = None
    weight_range: tuple[float, float] | None = None
    weight_step: float | None = None
    per_fold: bool | None = None
    steps: int | None = None
    scale: bool | None = None
    bags: int | None = None
    restarts: int | None = None
    evaluations: int | None = None
    stacker: Any = None
    passthrough: bool | None = None

    verbose: bool | int = False

    def _settings(self, task: str) -> Settings:
        given = {each.name: _plain(getattr(self, each.name)) for each in fields(self)}
        given = {name: value for name, value in given.items() if value is not None}
        _check(given)
        options = {name: value for name, value in given.items() if name in OPTIONS}
        options |= _folds(self.cv)
        if self.learners is not None:
            options["learners"] = _learners(self.learners)
        for name in {"space", "fixed"} & given.keys():
            options[name] = {key: _written(space) for key, space in given[name].items()}
        if self.weights is not None:
            options["weights"] = [f"{name}={weight}" for name, weight in self.weights.items()]
        if self.transformer is not None:
            is_instance = hasattr(self.transformer, "fit") and not isinstance(
                self.transformer, type
            )
            options["transform"] = _Cloner(self.transformer) if is_instance else self.transformer
        return Settings(task=task, **options)

    def _in_python_terms(self, message: str) -> str:
        """Messages name the command line's options, which are parameters here."""

        def rename(match: re.Match[str]) -> str:
            name = match[1].replace("-", "_")
            return f"`{_RENAMED.get(name, name)}`" if name in {*vars(self), *_RENAMED} else match[0]

        return re.sub(r"(?<![\w'-])--([a-z]+(?:-[a-z]+)*)", rename, message)


def _check(given: Mapping[str, Any]) -> None:
    for name, value in given.items():
        option = OPTIONS.get(name)
        kind, words = _ACCEPTED.get(name) or _ACCEPTED.get(option and option.kind, (object, ""))
        if not isinstance(value, kind):
            raise StackyardError(f"`{name}` must be {words}, not {value!r}.")
        if name in ("space", "fixed") and not (
            isinstance(value, Mapping) and all(isinstance(v, Mapping) for v in value.values())
        ):
            raise StackyardError(f'`{name}` goes by learner, as in {{"linear": {{"C": ...}}}}.')
        if name in _NEED_A_NAME and "name" not in given:
            raise StackyardError(f"`{name}` is for an experiment that is kept. Give it a `name`.")
    if given.get("workers") == 0 and "name" not in given:
        raise StackyardError("With workers=0 only other workers tune, and they need a `name`.")
    if hasattr(given.get("metric"), "_score_func"):
        raise StackyardError("`metric` takes a function such as f1_score, not a scorer made of it.")
    if "cv" in given and "folds" in given:
        raise StackyardError("Pass `cv` or `folds`, not both.")


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _folds(cv: Any) -> dict[str, Any]:
    if cv is None:
        return {}
    if isinstance(cv, int | np.integer):
        return {"folds": int(cv)}
    # Workers are sent the splitter, and a generator cannot be sent.
    return {"splitter": list(cv) if isinstance(cv, Iterable) and not isinstance(cv, str) else cv}


def _learners(given: Any) -> list[str | Learner]:
    learners = list(given) if isinstance(given, list | tuple | np.ndarray) else [given]
    if not learners:
        raise StackyardError("`learners` is empty. Name one, or pass None for all that suit.")
    for each in learners:
        if not isinstance(each, str | Learner):
            raise StackyardError(
                f"`learners` takes a list of names and plug-ins, not {type(each).__name__}. "
                'Wrap an estimator as SklearnLearner("its_name", estimator, space).'
            )
    return learners


def _written(space: Mapping[str, Any]) -> dict[str, Any]:
    """As stackyard.toml has it, which is how workers on other machines are told."""

    def write(dimension: Any) -> Any:
        if isinstance(dimension, Float | Int):
            number = float if isinstance(dimension, Float) else int
            return asdict(dimension) | {
                "low": number(dimension.low),
                "high": number(dimension.high),
            }
        if isinstance(dimension, Choice):
            return write(dimension.values)
        if isinstance(dimension, list | tuple | range | np.ndarray):
            return [_plain(value) for value in dimension]
        return _plain(dimension)

    return {name: write(dimension) for name, dimension in space.items()}


class _Cloner:
    """Makes each fold's copy of a transformer."""

    def __init__(self, transformer: Any) -> None:
        self._transformer = clone(transformer)
        kind = type(transformer)
        try:
            digest = joblib.hash(self._transformer)
        except PicklingError as error:
            raise StackyardError(
                "`transformer` holds a lambda or a local definition, which a model cannot keep. "
                "Define it at the top of a module or a notebook."
            ) from error
        # A revision is told by its transform's name and source. Other parameters make another.
        self.__module__, self.__qualname__ = kind.__module__, f"{kind.__qualname__}_{digest[:12]}"
        self.__wrapped__ = kind

    def __call__(self) -> Any:
        return clone(self._transformer)
