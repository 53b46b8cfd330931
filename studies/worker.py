"""A worker: claims and runs trials until its budget is spent."""

import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from ..problem.problem import Problem
from ..tracking.experiments import Experiment
from ..tracking.revisions import Revision
from ..tracking.tracker import Tracker
from ..tracking.workspace import Workspace
from .claims import COUNTED, Claim, State
from .database import Database
from .ledger import Budget, Ledger
from .outages import patiently
from .plan import Plan
from .presence import present
from .records import Records
from .scheduling import Proposal, Scheduler
from .searches import Search, find_learner
from .standing import Standing, oof_reader
from .trial import TrialRunner

_IDLE_SECONDS = (0.05, 0.5)
_PROPOSALS_TRIED = 4
_SHORTEST_TRIAL_SECONDS = 0.3


@dataclass(frozen=True, eq=False)
class Job:
    """What a parent process hands its workers. It travels by pipe, and is never stored."""

    workspace: Workspace
    budget: Budget
    problem: Problem
    plugins: Mapping[str, object]
    workers: int
    threads: int


def work(
    job: Job, worker: str, scratch: Path, watched: Callable[[], AbstractContextManager[None]]
) -> None:
    ledger = Ledger(patiently(lambda: Database(job.workspace)))
    revision = patiently(lambda: _open_revision(job, scratch))
    plan = Plan.from_json(job.budget.plan)
    searches = {
        name: Search.of(find_learner(name, job.plugins), plan, job.problem)
        for name in plan.learners
    }
    standing = Standing(job.problem, oof_reader(revision.run.tracker, job.problem))
    scheduler = Scheduler(plan, searches, job.problem, standing.shares)
    records = Records(ledger, revision)
    runner = TrialRunner(records, plan, searches, job.problem, job.threads, watched)
    with present(ledger.database, worker, job.budget.id):
        while claimed := patiently(partial(_next_trial, ledger, scheduler, job.budget.id, worker)):
            runner.run(*claimed)


def _open_revision(job: Job, scratch: Path) -> Revision:
    tracker = Tracker(job.workspace, scratch_parent=scratch)
    experiment = Experiment.open(tracker, job.budget.experiment)
    return Revision(experiment, tracker.run(job.budget.revision))


def _next_trial(
    ledger: Ledger, scheduler: Scheduler, budget_id: str, worker: str
) -> tuple[Claim, Proposal] | None:
    """Waits while others' trials run, since one of them may die and need a retry."""
    considered, (pause, longest_pause) = None, _IDLE_SECONDS
    while True:
        budget = ledger.budget(budget_id)
        left = None if budget.deadline is None else budget.deadline - ledger.database.now()
        if budget.closed or (left is not None and left < _SHORTEST_TRIAL_SECONDS):
            return None
        history = ledger.history(budget.revision)
        running = [claim for claim in history if claim.state is State.RUNNING]
        for claim in running:
            if claim.worker == worker:  # The answer to its claim was lost in an outage.
                return claim, Proposal(claim.config, left, prunable=False)
        spent = sum(claim.budget == budget.id and claim.state in COUNTED for claim in history)
        has_room = budget.trials is None or spent < budget.trials
        if (len(history), len(running)) == considered:
            if not any(has_room or claim.budget == budget.id for claim in running):
                return None
            time.sleep(pause)
            pause = min(1.5 * pause, longest_pause)
            continue
        considered = (len(history), len(running))
        if has_room:
            # A claim is lost only to another worker's, which the next look at the history shows.
            for proposal in islice(scheduler.proposals(budget, history, left), _PROPOSALS_TRIED):
                if won := ledger.claim(budget, worker, proposal.config):
                    return won, proposal
