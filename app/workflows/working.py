"""Joining an experiment from any machine, with no data file."""

import time
from collections.abc import Mapping
from functools import partial
from itertools import count
from typing import NoReturn

from ..problem.errors import StackyardError
from ..settings import Settings
from ..studies.database import grace_seconds
from ..studies.ledger import Budget, Ledger
from ..studies.outages import describe, patiently
from ..studies.plan import Plan
from ..studies.pool import Pool
from ..studies.progress import Progress, read_progress
from ..studies.records import Records
from ..studies.searches import find_learner
from ..tracking.experiments import experiment_names
from ..tracking.revisions import Revision, find_revision
from .inputs import load_plugins
from .observer import SILENT, Observer
from .services import Services, check_addresses, connect
from .summaries import Status
from .tuning import Tuning, recover

_POLL_SECONDS = 1.0
_SECONDS_BEFORE_TRYING_AGAIN = 60


def join(name: str | None, settings: Settings, pool: Pool, observer: Observer = SILENT) -> Status:
    """Work on the experiment's open budget, which a command may be just about to open."""
    began = time.monotonic()
    with connect() as services:
        check_addresses(services.workspace)
        if name is None and services.workspace.on_server:
            raise StackyardError("Name the experiment, as in `stackyard worker NAME`, or --wait.")
        budget = _await_budget(services, name, began, observer)
        if budget is not None:
            revision = patiently(lambda: _revision(services, budget))
            progress = _work(services, revision, budget, settings, pool, observer)
            return Status.of(revision, progress)
        experiment = services.experiment(name)
        if not services.ledger.budgets(experiment.name):
            raise StackyardError(
                f"This study database has never seen '{experiment.name}'. Set STACKYARD_STORAGE "
                "to the one that its `tune` or `run` uses."
            )
        observer.note(f"'{experiment.name}' has no trials or time left. Add some with `tune`.")
        revision = find_revision(experiment)
        return Status.of(revision, read_progress(services.ledger, revision, None))


def _await_budget(
    services: Services, name: str | None, began: float, observer: Observer
) -> Budget | None:
    patience = grace_seconds() / 2
    give_up = time.monotonic() + patience
    for attempt in count():
        if budget := _budget_to_join(services, name, time.monotonic() - began):
            return budget
        if time.monotonic() > give_up:
            break
        if attempt == 0:
            subject = f"'{name}'" if name else "an experiment"
            observer.stage(f"Waiting {patience:g} s for `tune` or `run` to open {subject}")
        time.sleep(_POLL_SECONDS)
    return None


def _budget_to_join(services: Services, name: str | None, waited: float) -> Budget | None:
    """The newest open budget, or else one that was opened and spent during the wait."""
    workspace = services.workspace
    if workspace.tracks_locally and not workspace.tracking_database.exists():
        return None
    if workspace.shared_storage is None and not workspace.root.exists():
        return None
    ledger = services.ledger
    if name is None:
        if not experiment_names(services.tracker):
            return None
        name = services.experiment(None).name
    # Whoever is creating the experiment holds this lock until its budget is open.
    with ledger.database.lock(name):
        since = ledger.database.now() - waited
        recent = [budget for budget in ledger.budgets(name) if budget.opened > since]
        return next(iter([*ledger.budgets(name, only_open=True), *recent]), None)


def serve_budgets(name: str | None, settings: Settings, observer: Observer = SILENT) -> NoReturn:
    """Work on whichever experiments have budget left, oldest first, until stopped."""
    resting: dict[str, float] = {}
    with connect(create=True) as services:
        ledger = services.ledger
        while True:
            with Pool(settings.threads) as pool:
                observer.stage("Waiting for an experiment with trials or time left")
                while (budget := patiently(lambda: _oldest_ready(ledger, name, resting))) is None:
                    time.sleep(_POLL_SECONDS)
                try:
                    revision = patiently(partial(_revision, services, budget))
                    _work(services, revision, budget, settings, pool, observer)
                except Exception as error:
                    # One experiment that this machine cannot serve must not hold up the others.
                    message = describe(error, services.workspace)
                    observer.warn(f"Leaving '{budget.experiment}' for now. {message}")
                    resting[budget.id] = time.monotonic() + _SECONDS_BEFORE_TRYING_AGAIN
                services.tracker.close()
                ledger.drop_cache()


def _oldest_ready(ledger: Ledger, name: str | None, resting: Mapping[str, float]) -> Budget | None:
    budgets = reversed(ledger.budgets(name, only_open=True))
    return next((each for each in budgets if resting.get(each.id, 0) < time.monotonic()), None)


def _revision(services: Services, budget: Budget) -> Revision:
    return Revision(services.experiment(budget.experiment), services.tracker.run(budget.revision))


def _work(
    services: Services,
    revision: Revision,
    budget: Budget,
    settings: Settings,
    pool: Pool,
    observer: Observer,
) -> Progress:
    plan, plugins = Plan.from_json(budget.plan), load_plugins(settings)
    plan.check_libraries()
    for learner in plan.learners:
        try:
            find_learner(learner, plugins)
        except StackyardError:
            raise StackyardError(
                f"'{budget.experiment}' tunes the plug-in learner '{learner}'. "
                "Give it to this worker with --plugin MODULE."
            ) from None
    observer.note(f"Joining '{budget.experiment}', revision {revision.label}.")
    observer.stage("Fetching the table")
    records = Records(services.ledger, revision)
    problem = patiently(lambda: revision.problem(plugins))
    patiently(lambda: recover(records))
    tuning = Tuning(services, records, budget, problem, plugins, False)
    return tuning.work(pool, settings.workers, observer)
