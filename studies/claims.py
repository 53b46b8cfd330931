"""One attempt at one configuration, as the ledger records it."""

import json
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Self

from ..learners.config import Config
from ..tracking.trials import TrialResult

_DEATHS_BEFORE_GIVING_UP = 2


class State(StrEnum):
    RUNNING = "running"
    COMPLETE = "complete"
    PRUNED = "pruned"
    FAILED = "failed"
    LATE = "late"
    """It could not finish in the time left. It counts as pruned."""
    KILLED = "killed"
    """Its worker died. The retry takes its place in the count."""
    STOPPED = "stopped"
    """The user interrupted it. The retry takes its place in the count."""


COUNTED = (State.RUNNING, State.COMPLETE, State.PRUNED, State.FAILED, State.LATE)


@dataclass(frozen=True)
class Outcome:
    """All that another process needs to finish publishing a trial whose worker died.

    The ids are missing when the worker died before it could report them.
    """

    run_id: str | None = None
    trial_id: int | None = None
    result: TrialResult | None = None
    reason: str = ""
    needed_seconds: float | None = None
    fit_seconds: float = 0.0

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        if result := fields["result"]:
            fields["result"] = TrialResult(**result | {"fold_scores": tuple(result["fold_scores"])})
        return cls(**fields)


@dataclass(frozen=True)
class Claim:
    id: str
    number: int
    key: str
    attempt: int
    budget: str
    worker: str
    config: Config
    started: float
    state: State
    ended: float | None = None
    outcome: Outcome = Outcome()

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def name(self) -> str:
        return f"{self.config.learner}-{self.number}"

    @property
    def family(self) -> str:
        return family_of(self.config)

    def reopens_in(self, budget: str) -> bool:
        """Whether its configuration may be claimed again, never having been trained."""
        if self.state in (State.LATE, State.FAILED):
            # More time, or a mended environment, may let it through.
            return self.budget != budget
        return self.state in (State.KILLED, State.STOPPED)


def family_of(config: Config) -> str:
    """Trials compete within a family: across families, a score says little about worth."""
    return f"{config.learner}/{config.view}"


def state_after_death(claim: Claim, history: list[Claim]) -> State:
    """A trial is retried once. If it dies again it is probably what kills its workers."""
    deaths = 1 + sum(each.key == claim.key and each.state is State.KILLED for each in history)
    return State.FAILED if deaths >= _DEATHS_BEFORE_GIVING_UP else State.KILLED
