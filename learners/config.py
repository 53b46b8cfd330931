"""What one trial trains, and the limits that it trains under."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from .space import VIEW, Params, Value


@dataclass(frozen=True)
class Config:
    """A `view` of None is the learner's default.

    `rounds` (boosting rounds, trees or passes) and `rows` (the most that one fold trains on) are
    as really used, so that a fit that stopped early or was cut short can be repeated.
    """

    learner: str
    params: Params
    view: str | None = None
    seed: int = 0
    rounds: int | None = None
    rows: int | None = None

    @classmethod
    def from_point(cls, learner: str, point: Params, seed: int) -> Self:
        params = dict(point)
        view = params.pop(VIEW, None)
        return cls(learner, params, None if view is None else str(view), seed)

    @property
    def point(self) -> dict[str, Value]:
        return dict(self.params) if self.view is None else {**self.params, VIEW: self.view}

    @property
    def key(self) -> str:
        return hashlib.sha256(self.to_json().encode()).hexdigest()[:16]

    def __hash__(self) -> int:
        return hash((self.learner, frozenset(self.point.items()), self.seed))

    def to_json(self) -> str:
        return json.dumps({**vars(self), "params": dict(self.params)}, sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))


@dataclass(frozen=True)
class Limits:
    """`deadline` is on `time.monotonic`. `adapt` lets a learning rate rise to fit the time left.

    `lost` gives the seconds by which the deadline has been brought forward since.
    """

    deadline: float | None = None
    threads: int = 1
    adapt: bool = True
    lost: Callable[[], float] = float
