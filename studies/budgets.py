"""Opening a budget, or joining the one that an identical command has just opened."""

from dataclasses import replace

from .ledger import Budget, Ledger
from .plan import Plan
from .presence import forget, has_exited, known_workers, live_workers


def open_or_join(ledger: Ledger, wanted: Budget) -> tuple[Budget, bool]:
    """The budget to work on, and whether it is new. The caller holds the experiment's lock.

    `wanted.opened` is when the command started. Copies of one command, started together or while
    the first still runs, share one deadline and one trial count.
    """
    database = ledger.database
    served = {worker.budget for worker in live_workers(database)}
    for budget in ledger.budgets(wanted.experiment):
        is_current = budget.opened >= wanted.opened or (budget.id in served and not budget.closed)
        if is_current and _request(budget) == _request(wanted):
            return budget, False
    for budget in ledger.budgets(wanted.experiment, only_open=True):
        # One that was opened a moment ago has workers on their way.
        if budget.id not in served and budget.opened < wanted.opened:
            ledger.close_budget(budget.id)
    for worker in known_workers(database):
        if database.file and has_exited(database, worker.id):
            forget(database, worker.id)
    return ledger.open_budget(replace(wanted, opened=database.now())), True


def _request(budget: Budget) -> tuple[object, ...]:
    return budget.revision, budget.trials, budget.seconds, Plan.from_json(budget.plan)
