"""Joining an experiment from any machine, with no data file."""

import time
from typing import NoReturn

from ..problem.errors import StackyardError
from ..settings import Settings
from ..studies.ledger import Budget
from ..studies.outages import explain, patiently
from ..studies.plan import Plan
from ..studies.pool import Pool
from ..studies.progress import Progress, read_progress
from ..studies.records import Records
from ..studies.searches import find_learner
from ..tracking.revisions import Revision, find_revision
from .inputs import load_plugins
from .observer import SILENT, Observer
from .services import Services, connect
from .summaries import Status
from .tuning import Tuning, recover

_POLL_SECONDS = 1.0
_SECONDS_BEFORE_TRYING_AGAIN = 60


def join(name: str | None, settings: Settings, pool: Pool, observer: Observer = SILENT) -> Status:
    """Work on the experiment's open budget."""
    with connect() as services:
        experiment = services.experiment(name)
        ledger = services.ledger
        # Whoever is creating the experiment holds this lock until its budget is open.
        with ledger.database.lock(experiment.name):
            budgets = ledger.budgets(experiment.name, only_open=True)
        if budgets:
            revision = _revision(services, budgets[0])
            progress = _work(services, revision, budgets[0], settings, pool, observer)
        elif ledger.budgets(experiment.name):
            observer.note(f"'{experiment.name}' has no trials or time left. Add some with `tune`.")
            revision = find_revision(experiment)
            progress = read_progress(ledger, revision, None)
        else:
            raise StackyardError(
                f"This study database has never seen '{experiment.name}'. Set STACKYARD_STORAGE "
                "to the one that its `tune` or `run` uses."
            )
        return Status.of(revision, progress)


def serve_budgets(name: str | None, settings: Settings, observer: Observer = SILENT) -> NoReturn:
    """Work on whichever experiments have budget left, oldest first, until stopped."""
    resting: dict[str, float] = {}
    with connect(create=True) as services:
        ledger, _ = services.ledger, services.tracker.client.search_experiments(max_results=1)
        while True:
            with Pool(settings.threads) as pool:
                observer.stage("Waiting for an experiment with trials or time left")
                budget = None
                while budget is None:
                    open_budgets = reversed(patiently(lambda: ledger.budgets(name, only_open=True)))
                    ready = (b for b in open_budgets if resting.get(b.id, 0) < time.monotonic())
                    if (budget := next(ready, None)) is None:
                        time.sleep(_POLL_SECONDS)
                try:
                    _work(services, _revision(services, budget), budget, settings, pool, observer)
                except Exception as error:
                    if (message := explain(error, services.workspace)) is None:
                        raise
                    observer.warn(f"Leaving '{budget.experiment}' for now. {message}")
                    resting[budget.id] = time.monotonic() + _SECONDS_BEFORE_TRYING_AGAIN
                services.tracker.close()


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
                "Give it to this worker with --plugin MODULE:NAME."
            ) from None
    observer.note(f"Joining '{budget.experiment}', revision {revision.label}.")
    observer.stage("Fetching the table")
    records = Records(services.ledger, revision)
    tuning = Tuning(services, records, budget, revision.problem(plugins), plugins, False)
    recover(records)
    return tuning.work(pool, settings.workers, observer)
