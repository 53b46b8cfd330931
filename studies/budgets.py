"""Opening a budget, or joining the one that an identical command has just opened."""

from dataclasses import replace

from .ledger import Budget, Ledger
from .plan import Plan
from .presence import Presence, forget, has_exited, known_processes, live_processes

_SECONDS_REMEMBERED = 2 * 86_400


def open_or_join(ledger: Ledger, wanted: Budget) -> tuple[Budget, bool]:
    """The budget to work on, and whether it is new. The caller holds the experiment's lock.

    `wanted.opened` is when the command started. Copies of one command, started together or while
    the first still runs, share one deadline and one trial count.
    """
    database = ledger.database
    served = {each.budget for each in live_processes(database)}
    for budget in ledger.budgets(wanted.experiment):
        is_current = budget.opened >= wanted.opened or (budget.id in served and not budget.closed)
        if is_current and _request(budget) == _request(wanted):
            return budget, False
    for budget in ledger.budgets(wanted.experiment, only_open=True):
        # One that was opened a moment ago has workers on their way.
        if budget.id not in served and budget.opened < wanted.opened:
            ledger.close_budget(budget.id)
    forget(database, [each.id for each in known_processes(database) if _is_gone(ledger, each)])
    return ledger.open_budget(replace(wanted, opened=database.now())), True


def _is_gone(ledger: Ledger, process: Presence) -> bool:
    database = ledger.database
    if database.file:
        return has_exited(database, process.id)
    return database.now() - process.beat > _SECONDS_REMEMBERED


def _request(budget: Budget) -> tuple[object, ...]:
    return budget.revision, budget.trials, budget.seconds, Plan.from_json(budget.plan)
