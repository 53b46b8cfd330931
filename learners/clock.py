"""A deadline that may be absent, in which case no decision reads the time."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass


class OutOfTime(Exception):  # noqa: N818 (an outcome, like StopIteration)
    """The trial cannot finish by its deadline, even cut short."""

    def __init__(self, needed_seconds: float) -> None:
        super().__init__(needed_seconds)
        self.needed_seconds = needed_seconds

    def __str__(self) -> str:
        return f"needs about {math.ceil(self.needed_seconds)} s"


@dataclass(frozen=True)
class Clock:
    """`lost` gives the seconds by which the deadline has been brought forward since."""

    deadline: float | None = None
    lost: Callable[[], float] = float

    @property
    def left(self) -> float:
        if self.deadline is None:
            return math.inf
        return self.deadline - self.lost() - time.monotonic()

    def share(self, fraction: float) -> "Clock":
        """A clock that runs out after `fraction` of the time that is left now, whatever is lost."""
        if self.deadline is None:
            return self
        left = self.left
        return Clock(time.monotonic() + min(left * fraction, left))

    def earlier(self, seconds: float) -> "Clock":
        return self if self.deadline is None else Clock(self.deadline - seconds, self.lost)
