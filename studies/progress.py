"""How a revision's tuning stands."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ..tracking.revisions import Revision
from ..tracking.trials import (
    IMPORTED,
    LEARNER,
    TrialResult,
    finished_trials,
    running_trials,
    unfinished_trials,
)
from .claims import COUNTED, Claim, State
from .ledger import Budget, Ledger
from .presence import Presence, live_workers


@dataclass(frozen=True)
class _Trial:
    learner: str
    state: State
    result: TrialResult | None = None
    reason: str = ""


@dataclass(frozen=True)
class TrialCounts:
    complete: int
    pruned: int
    failed: int
    running: int

    @classmethod
    def of(cls, claims: Sequence[Claim | _Trial]) -> Self:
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
    trials = [
        _Trial(claim.config.learner, claim.state, claim.outcome.result, claim.outcome.reason)
        for claim in history
    ]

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
    return Progress(
        TrialCounts.of(history), _by_learner(trials, revision), workers, seconds_left, trials_left
    )


def logged_progress(revision: Revision) -> Progress:
    """From MLflow alone, which knows of no worker and no budget."""
    trials = [_Trial(t.learner, State.COMPLETE, t.result) for t in finished_trials(revision)]
    trials += [_Trial(run.tags[LEARNER], State.RUNNING) for run in running_trials(revision)]
    trials += [
        _Trial(each.learner, State.FAILED if each.failed else State.PRUNED, reason=each.reason)
        for each in unfinished_trials(revision)
    ]
    trials = [trial for trial in trials if trial.learner != IMPORTED]
    return Progress(TrialCounts.of(trials), _by_learner(trials, revision), (), None, None)


def _by_learner(trials: Sequence[_Trial], revision: Revision) -> tuple[LearnerProgress, ...]:
    sign = -1 if revision.greater_is_better else 1
    learners = []
    for name in dict.fromkeys(trial.learner for trial in trials):
        own = [trial for trial in trials if trial.learner == name]
        scores = [trial.result.score for trial in own if trial.result]
        errors = [trial.reason for trial in own if trial.state is State.FAILED]
        best = min(scores, key=lambda score: sign * score, default=None)
        last_error = errors[-1] if errors else None
        learners.append(LearnerProgress(name, TrialCounts.of(own), best, last_error))
    learners.sort(key=lambda each: (each.best_score is None, sign * (each.best_score or 0)))
    return tuple(learners)
