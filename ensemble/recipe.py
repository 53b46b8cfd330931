"""What the user asks of the ensemble stage."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..problem.errors import StackyardError, suggestion
from .names import METHOD_NAMES, STACKER_NAMES

_MOST_CLIMB_WEIGHTS = 100_001
_COUNTS = ("max_members", "steps", "bags", "restarts", "evaluations", "search_rows")
_READ_BY = {
    "weight_range": ("hill_climb",),
    "weight_step": ("hill_climb",),
    "per_fold": ("hill_climb",),
    "steps": ("greedy",),
    "scale": ("greedy",),
    "bags": ("greedy",),
    "restarts": ("restart",),
    "evaluations": ("anneal", "genetic"),
    "stacker": ("stack",),
    "passthrough": ("stack",),
}


@dataclass(frozen=True)
class Recipe:
    """A method and its options. Each option is read only by the methods named above it."""

    method: str = "auto"
    seed: int = 0
    max_members: int | None = None
    max_latency_ms: float | None = None
    # None: `auto` applies these where they help out of sample, and other methods do not.
    calibrate: bool | None = None
    threshold: bool | None = None
    # Fit on a sample of at most this many rows. None: as many as memory and time allow.
    search_rows: int | None = None
    # weighted, weighted_vote: by candidate key. None fits them.
    weights: Mapping[str, float] | None = None
    # hill_climb
    weight_range: tuple[float, float] = (-0.5, 0.5)
    weight_step: float = 0.01
    per_fold: bool = False
    # greedy
    steps: int = 25
    scale: bool = False
    bags: int = 1
    # restart
    restarts: int = 5
    # anneal, genetic
    evaluations: int = 1500
    # stack: one of STACKER_NAMES, a scikit-learn estimator, or its "module:name"
    stacker: Any = "linear"
    passthrough: bool = False

    def __post_init__(self) -> None:
        if self.method not in METHOD_NAMES:
            advice = suggestion(self.method, METHOD_NAMES)
            raise StackyardError(f"Unknown method '{self.method}'. {advice}")
        stacker = self.stacker
        if isinstance(stacker, str) and ":" not in stacker and stacker not in STACKER_NAMES:
            advice = suggestion(stacker, STACKER_NAMES)
            raise StackyardError(f"Unknown stacker '{stacker}'. {advice}")
        for name in _COUNTS:
            if (count := getattr(self, name)) is not None and count < 1:
                raise StackyardError(f"{name} must be at least 1, not {count}.")
        if self.seed < 0:
            raise StackyardError(f"seed must be at least 0, not {self.seed}.")
        if self.max_latency_ms is not None and not self.max_latency_ms > 0:
            raise StackyardError(f"max_latency_ms must be above 0, not {self.max_latency_ms}.")
        self._check_climb()
        self._check_weights()

    @property
    def limited(self) -> bool:
        return self.max_members is not None or self.max_latency_ms is not None

    @property
    def notes(self) -> tuple[str, ...]:
        """No error, as one settings file may serve several methods."""
        unread = [
            name
            for name, methods in _READ_BY.items()
            if self.method not in methods and getattr(self, name) != getattr(Recipe, name)
            if not (name == "steps" and self.limited)
        ]
        if not unread:
            return ()
        return (f"The method '{self.method}' does not read {', '.join(unread)}.",)

    def _check_climb(self) -> None:
        low, high = self.weight_range
        if not -1 <= low < high <= 1:
            raise StackyardError(
                f"weight_range must rise within -1 and 1, not go from {low} to {high}."
            )
        if not (high - low) / _MOST_CLIMB_WEIGHTS <= self.weight_step <= high - low:
            raise StackyardError(
                f"weight_step {self.weight_step} must cut weight_range into 1 to "
                f"{_MOST_CLIMB_WEIGHTS - 1:,} steps."
            )

    def _check_weights(self) -> None:
        if self.weights is None:
            return
        if self.method not in ("weighted", "weighted_vote"):
            raise StackyardError(
                f"The method '{self.method}' takes no weights. Use weighted or weighted_vote."
            )
        values = list(self.weights.values())
        if not all(math.isfinite(value) and value >= 0 for value in values) or not any(values):
            raise StackyardError("weights must be non-negative numbers, and not all zero.")
        if self.limited:
            raise StackyardError(
                "Given weights fix the members. Leave out max_members and max_latency_ms."
            )
