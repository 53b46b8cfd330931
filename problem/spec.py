"""What the user says about a problem. Whatever is left out is inferred from the table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .errors import StackyardError, suggestion
from .labels import Label, Task
from .limits import MOST_SPLITS
from .plugins import plugin_reference
from .spelling import composed


@dataclass(frozen=True)
class ProblemSpec:
    """`metric`, `splitter` and `transform` may each be the user's own object, or "module:name"."""

    target: tuple[str, ...] = ()
    task: Task | str | None = None
    metric: str | Callable[..., float] | None = None
    id: str | None = None
    group: str | None = None
    time_column: str | None = None
    gap: str | float | None = None
    weight: str | None = None
    text: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    positive: Label | None = None
    folds: int | None = None
    repeats: int | None = None
    seed: int = 0
    holdout: float | None = None
    fold_column: str | None = None
    splitter: Any = None
    transform: str | Callable[[], Any] | None = None

    def __post_init__(self) -> None:
        for option in ("target", "text", "categorical", "drop"):
            given = getattr(self, option)
            names = [given] if isinstance(given, str) else given
            object.__setattr__(
                self, option, tuple(dict.fromkeys(composed(str(n)).strip() for n in names))
            )
        if self.task is not None and self.task not in list(Task):
            raise StackyardError(f"Unknown task '{self.task}'. {suggestion(self.task, Task)}")
        self._check_folds()
        self._check_roles()

    @property
    def named_columns(self) -> tuple[str, ...]:
        """Every column that the table must have."""
        roles = (self.id, self.group, self.time_column, self.weight, self.fold_column)
        names = (*self.target, *roles, *self.text, *self.categorical, *self.drop)
        return tuple(dict.fromkeys(name for name in names if name is not None))

    @property
    def stated(self) -> dict[str, Any]:
        """The settings that are not at their defaults, with the user's own code by reference."""
        return {
            name: plugin_reference(value) if name in ("metric", "splitter", "transform") else value
            for name, value in vars(self).items()
            if value != getattr(ProblemSpec, name)
        }

    def _check_folds(self) -> None:
        own_folds = self.fold_column is not None or self.splitter is not None
        repeated = (self.repeats or 1) > 1
        complaints = {
            "--folds must be at least 2.": self.folds is not None and self.folds < 2,
            "--repeats must be at least 1.": self.repeats is not None and self.repeats < 1,
            f"--folds times --repeats must be at most {MOST_SPLITS:,}.": (
                (self.folds or 2) * (self.repeats or 1) > MOST_SPLITS
            ),
            "--seed must be from 0 to 4294967295.": not 0 <= self.seed < 2**32,
            "--holdout is a share of the rows, below 1, such as 0.2.": not 0
            <= (self.holdout or 0)
            < 1,
            "--gap needs --time-column.": self.gap is not None and self.time_column is None,
            "Pass --fold-column or --splitter, not both.": (
                self.fold_column is not None and self.splitter is not None
            ),
            "Your own folds take no --repeats or --gap.": own_folds
            and (repeated or self.gap is not None),
            "Folds by --time-column are the same each time: leave out --repeats.": (
                self.time_column is not None and repeated
            ),
        }
        for complaint, applies in complaints.items():
            if applies:
                raise StackyardError(complaint)

    def _check_roles(self) -> None:
        roles = {
            "--id": (self.id,),
            "--group": (self.group,),
            "--time-column": (self.time_column,),
            "--weight": (self.weight,),
            "--fold-column": (self.fold_column,),
            "--text": self.text,
            "--categorical": self.categorical,
            "--drop": self.drop,
        }
        clashes = [("--target", self.target, option) for option in roles]
        clashes.append(("--text", self.text, "--categorical"))
        for first, names, second in clashes:
            if shared := [name for name in names if name in roles[second]]:
                raise StackyardError(
                    f"Column '{shared[0]}' is named in both {first} and {second}. Choose one."
                )
