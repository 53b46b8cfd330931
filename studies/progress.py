"""How a revision's tuning stands."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ..tracking.revisions import Revision
from .claims import COUNTED, Claim, State
from .ledger import Budget, Ledger
from .presence import Presence, live_workers


@dataclass(frozen=True)
class TrialCounts:
    complete: int
    pruned: int
    failed: int
    running: int

    @classmethod
    def of(cls, claims: Sequence[Claim]) -> Self:
        count = Counter(claim.state for claim in claims)
        pruned = count[State.PRUNED] + count[State.LATE]
        return cls(count[State.COMPLETE], pruned, count[State.FAILED], count[State.RUNNING])

    @property
    def finished(self) -> int:
        return self.complete + self.pruned + self.failed


@dataclass(frozen=True)
class LearnerProgress:
    learner: str
    trials: TrialCounts
    best_score: float | None
    last_error: str | None


@dataclass(frozen=True)
class Progress:
    """`learners` are best first. What is left is None where the budget sets no such limit."""

    trials: TrialCounts
    learners: tuple[LearnerProgress, ...]
    workers: tuple[Presence, ...]
    seconds_left: float | None
    trials_left: int | None


def read_progress(ledger: Ledger, revision: Revision, budget: Budget | None) -> Progress:
    history, alive = ledger.history(revision.id), live_workers(ledger.database)
    # A trial whose worker is gone only waits to be reaped and started again.
    present = {each.id for each in alive}
    history = [c for c in history if c.state is not State.RUNNING or c.worker in present]
    sign = -1 if revision.greater_is_better else 1
    learners = []
    for name in dict.fromkeys(claim.config.learner for claim in history):
        claims = [claim for claim in history if claim.config.learner == name]
        scores = [claim.outcome.result.score for claim in claims if claim.outcome.result]
        errors = [claim.outcome.reason for claim in claims if claim.state is State.FAILED]
        last_error = errors[-1] if errors else None
        best = min(scores, key=lambda score: sign * score, default=None)
        learners.append(LearnerProgress(name, TrialCounts.of(claims), best, last_error))
    learners.sort(key=lambda each: (each.best_score is None, sign * (each.best_score or 0)))

    seconds_left = trials_left = None
    workers: tuple[Presence, ...] = ()
    if budget is not None:
        workers = tuple(each for each in alive if each.budget == budget.id)
        seconds_left = budget.seconds
        if budget.deadline is not None:
            seconds_left = max(0.0, budget.deadline - ledger.database.now())
        if budget.trials is not None:
            spent = sum(claim.budget == budget.id and claim.state in COUNTED for claim in history)
            trials_left = budget.trials - spent
    return Progress(TrialCounts.of(history), tuple(learners), workers, seconds_left, trials_left)
