"""What passes between the cross-validation loop and a learner."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass

from ..problem.labels import Labels, Rows, Scores
from .cache import Cache
from .clock import Clock
from .matrices import Matrix
from .packing import Packed
from .space import Params


@dataclass(frozen=True, eq=False)
class Job:
    """One model to fit. Every class is present and every weight is positive.

    `valid` holds the rows to predict while growing. `key` names the data, for use in `cache`.
    """

    X: Matrix
    labels: Labels
    valid: Matrix
    view: str
    categorical: tuple[int, ...]
    params: Params
    seed: int
    threads: int
    cache: Cache
    key: Hashable


@dataclass(frozen=True, eq=False)
class Predictor(Packed, ABC):
    @abstractmethod
    def predict(self, X: Matrix) -> Scores: ...


@dataclass(frozen=True)
class Schedule:
    """Grow `rounds` rounds. With `patience`, stop once that many more have brought nothing."""

    rounds: int
    patience: int | None = None


@dataclass(frozen=True)
class Outlook:
    """How far a growth may be asked to go.

    Only the fold that scouts has `patience`, and `watched`: the validation rows whose class it
    knows, and their labels.
    """

    rounds: int
    clock: Clock
    patience: int | None = None
    watched: tuple[Rows, Labels] | None = None


class Growth(ABC):
    """A model that is fitted a round at a time. Its first rounds never depend on later ones."""

    resumable = True
    """Whether it can go on after other folds have grown."""
    eager = False
    """Whether it does all its work in `foresee`, so that steps take no time."""
    overhead_seconds = 0.0
    """The part of an eager growth's time that does not depend on the rounds."""
    checkpoint_bytes = 0
    """What it holds for each checkpoint that it has not been told to forget."""

    def foresee(self, outlook: Outlook) -> None:  # noqa: B027 (optional)
        """Hear how far the next steps may go, for libraries that cannot pause between rounds."""

    @abstractmethod
    def step(self) -> bool:
        """Add a round, or return False if it cannot."""

    @abstractmethod
    def checkpoint(self) -> Scores:
        """Predict the validation rows, and be ready to give this round's predictor later."""

    def forget(self, rounds: int) -> None:  # noqa: B027 (optional)
        """Hear that this checkpoint's predictor will not be asked for."""

    @abstractmethod
    def predictor(self, rounds: int) -> Predictor: ...
