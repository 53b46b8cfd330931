"""Creating or continuing an experiment, and running workers on it."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import psutil

from ..learners.config import Config
from ..learners.threads import usable_cores
from ..problem.errors import StackyardError
from ..problem.problem import Problem
from ..reports.formats import counted
from ..settings import Settings
from ..studies.budgets import open_or_join
from ..studies.claims import State
from ..studies.ledger import Budget
from ..studies.outages import patiently
from ..studies.plan import Plan
from ..studies.pool import Pool
from ..studies.progress import Progress
from ..studies.reaping import Reaper
from ..studies.records import Records
from ..studies.searches import Search, find_learner
from ..studies.supervisor import Supervisor
from ..studies.worker import Job
from ..tracking.experiments import Experiment
from ..tracking.registry import Registry
from ..tracking.revisions import Revision, all_revisions, ensure_revision
from ..tracking.trials import ensure_parents, finished_trials
from ..tracking.workspace import redact
from .inputs import load_plugins
from .observer import Observer
from .preparing import Prepared
from .services import Services

_WORKER_BYTES = 400 * 2**20
_TABLE_COPIES_PER_WORKER = 5
_EARLIER_TRIALS_READ = 200


@dataclass(frozen=True, eq=False)
class Tuning:
    """A budget, with all that this process needs to work on it."""

    services: Services
    records: Records
    budget: Budget
    problem: Problem
    plugins: Mapping[str, object]
    owns_budget: bool

    @property
    def revision(self) -> Revision:
        return self.records.revision

    def end_by(self, moment: float) -> None:
        """Move the deadline, given on `time.monotonic`, if this command set the budget."""
        ledger = self.records.ledger
        if self.owns_budget:
            left = moment - time.monotonic()
            deadline = ledger.database.now() + left
            patiently(lambda: ledger.set_deadline(self.budget.id, deadline))

    def work(
        self,
        pool: Pool | None,
        workers: int | None,
        observer: Observer,
        on_progress: Callable[[], None] = lambda: None,
    ) -> Progress:
        """Run workers until the budget is spent. With no pool, wait for other machines'."""
        patiently(lambda: self.records.ledger.start_clock(self.budget.id))
        if pool:
            count = workers or default_workers(self.problem, pool.threads)
            workspace = self.services.workspace
            pool.start(Job(workspace, self.budget, self.problem, self.plugins, count, pool.threads))

        def report(progress: Progress) -> None:
            observer.progress(progress, self.revision.metric)
            on_progress()

        observer.stage("Tuning")
        return Supervisor(self.records, self.budget, pool, observer.warn).run(report)

    def runs_of(self, configs: Sequence[Config]) -> list[str]:
        """The ids of the complete runs that trained these configurations."""
        keys = {config.key for config in configs}
        history = self.records.ledger.history(self.revision.id)
        return [str(c.outcome.run_id) for c in history if c.key in keys and c.outcome.result]

    def check_something_finished(self, progress: Progress) -> None:
        if progress.trials.complete:
            return
        history = self.records.ledger.history(self.revision.id)
        failures = [claim for claim in history if claim.state is State.FAILED]
        if failures and not any(claim.state is State.LATE for claim in history):
            last = failures[-1]
            raise StackyardError(f"Every trial failed. {last.name}: {last.outcome.reason}")
        plan = Plan.from_json(self.budget.plan)
        needs = [claim.outcome.needed_seconds for claim in history if claim.outcome.needed_seconds]
        quickest = min(needs, default=0)
        enough = max(2 * (self.budget.seconds or 0), 2 * quickest + 15, 20)
        raise StackyardError(
            f"No trial of {', '.join(plan.learners)} could finish in time. "
            f"Give it --time {enough:.0f}s or more, or a count with --trials."
        )


def default_workers(problem: Problem, threads: int) -> int:
    """One for each usable core, as far as memory allows."""
    features = problem.features
    table = features.numbers.nbytes + features.categories.nbytes + 2000 * features.texts.size
    each = _WORKER_BYTES + _TABLE_COPIES_PER_WORKER * table
    return int(max(1, min(usable_cores() // threads, psutil.virtual_memory().available // each)))


def open_tuning(
    services: Services,
    prepared: Prepared,
    plan: Plan,
    settings: Settings,
    started: float,
    observer: Observer,
) -> Tuning:
    """Store the revision, its studies and a budget. `started` is on `time.monotonic`."""
    problem, plugins, tracker = prepared.problem, load_plugins(settings), services.tracker
    ledger = services.ledger
    with ledger.database.lock(prepared.name):
        found = tracker.client.get_experiment_by_name(prepared.name)
        if found is None and settings.register and settings.model_name is None:
            Registry(tracker, prepared.name).check_usable()
        experiment = Experiment.ensure(
            tracker, prepared.name, problem.schema.targets, problem.labels.task
        )
        choose_model_name(experiment, settings)
        revision = ensure_revision(experiment, problem, prepared.source, settings.label)
        if prepared.test is not None:
            revision.keep_test_table(prepared.test, problem.schema)
        records = Records(ledger, revision)
        searches = (Search.of(find_learner(name, plugins), plan, problem) for name in plan.learners)
        records.create_studies({search.learner.name: search.space for search in searches})
        recover(records)
        if plan.explore:
            plan = replace(plan, first=_earlier_best(revision, plan))
        plan = replace(plan, parents=ensure_parents(revision, plan.learners))
        opened = ledger.database.now() - (time.monotonic() - started)
        wanted = Budget(
            experiment.name, revision.id, plan.to_json(), opened, settings.trials, settings.seconds
        )
        budget, is_new = open_or_join(ledger, wanted)
    tuning = Tuning(services, records, budget, problem, plugins, is_new)
    _describe(tuning, observer)
    return tuning


def choose_model_name(experiment: Experiment, settings: Settings) -> None:
    if settings.model_name is not None:
        Registry(experiment.tracker, settings.model_name).check_usable(adopt=True)
        experiment.use_model_name(settings.model_name)


def recover(records: Records) -> None:
    """Close what dead workers left open, as every command that writes does first."""
    Reaper(records).sweep()
    records.reconcile()


def _earlier_best(revision: Revision, plan: Plan) -> tuple[Config, ...]:
    """Each learner's best configuration in the latest earlier revision that has trials."""
    for earlier in reversed(all_revisions(revision.experiment)):
        if earlier.number < revision.number:
            best: dict[str, tuple[float, Config]] = {}
            for trial in finished_trials(earlier, _EARLIER_TRIALS_READ):
                if trial.config_asked and trial.learner in plan.learners:
                    asked = Config.from_json(trial.config_asked)
                    config = Config.from_point(asked.learner, asked.point, plan.seed)
                    best.setdefault(trial.learner, (trial.run.started, config))
            if best:
                # In the order they were first found, which starts with the cheapest.
                return tuple(config for _, config in sorted(best.values(), key=lambda e: e[0]))
    return ()


def _describe(tuning: Tuning, observer: Observer) -> None:
    revision, workspace = tuning.revision, tuning.services.workspace
    history = tuning.records.ledger.history(revision.id)
    done = sum(claim.state is State.COMPLETE for claim in history)
    observer.note(
        f"Experiment '{revision.experiment.name}', revision {revision.label}"
        + (f": continuing from {counted(done, 'complete trial')}." if done else ".")
    )
    if not tuning.owns_budget:
        observer.note("Joining the same command, already under way: its limit is shared.")
    if not workspace.tracks_locally:
        address = redact(workspace.tracking_uri)
        if revision.source.uri:
            table = f"Workers read the table from {revision.source.uri}"
        elif revision.uploads_table:
            table = "The table goes there too, for other machines' workers"
        else:
            table = "The table stays on this machine"
        observer.note(f"Runs, labels and predictions go to {address}. {table}.")
