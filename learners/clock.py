"""A deadline that may be absent, in which case no decision reads the time."""

import math
import time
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
    deadline: float | None = None

    @property
    def left(self) -> float:
        return math.inf if self.deadline is None else self.deadline - time.monotonic()

    def share(self, fraction: float) -> "Clock":
        """A clock that runs out after `fraction` of the time that is left."""
        return self.earlier(max(self.left, 0.0) * max(1 - fraction, 0.0))

    def earlier(self, seconds: float) -> "Clock":
        return self if self.deadline is None else Clock(self.deadline - seconds)
