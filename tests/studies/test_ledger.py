"""The ledger under contention. tests/service/test_ledger_on_postgres.py runs these again."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from stackyard.learners.config import Config
from stackyard.studies.budgets import open_or_join
from stackyard.studies.claims import Outcome, State, state_after_death
from stackyard.studies.database import Database
from stackyard.studies.ledger import Budget, Ledger
from stackyard.studies.plan import Plan
from stackyard.studies.presence import live_workers, present
from stackyard.tracking.workspace import Workspace

REVISION = "revision"


@pytest.fixture
def storage_url():
    return None


@pytest.fixture
def connect(tmp_path, storage_url):
    opened = []

    def connect():
        opened.append(database := Database(Workspace(tmp_path, storage_url)))
        return Ledger(database)

    yield connect
    for database in opened:
        database.close()


def wanted(ledger, trials=None):
    plan = Plan(("linear",)).to_json()
    return Budget("churn", REVISION, plan, ledger.database.now(), trials, None)


def config(number):
    return Config("linear", {"C": float(number)})


def someone():
    return uuid.uuid4().hex


def test_racing_workers_set_up_once_and_claim_the_exact_count(connect):
    with ThreadPoolExecutor(6) as threads:
        ledgers = list(threads.map(lambda _: connect(), range(6)))
        budgets = [ledgers[0].open_budget(wanted(ledgers[0], trials)) for trials in (10, 15)]

        def race(index):
            ledger, budget = ledgers[index], budgets[index % 2]
            return [ledger.claim(budget, someone(), config(number)) for number in range(40)]

        won = [claim for claims in threads.map(race, range(6)) for claim in claims if claim]
    assert [sum(claim.budget == budget.id for claim in won) for budget in budgets] == [10, 15]
    assert len({claim.key for claim in won}) == 25
    assert sorted(claim.number for claim in won) == list(range(1, 26))
    assert ledgers[0].history(REVISION) == sorted(won, key=lambda claim: claim.number)


def test_a_trial_and_its_one_retry_count_once(connect):
    ledger = connect()
    budget = ledger.open_budget(wanted(ledger, trials=1))
    for expected in (State.KILLED, State.FAILED):
        claim = ledger.claim(budget, someone(), config(1))
        assert ledger.claim(budget, someone(), config(2)) is None
        assert state_after_death(claim, ledger.history(REVISION)) is expected
        ledger.end(claim, expected, Outcome(reason="It died."))
    assert ledger.claim(budget, someone(), config(2)) is None

    later = ledger.open_budget(wanted(ledger, trials=1))
    assert ledger.claim(later, someone(), config(1)).attempt == 2


def test_the_first_ending_stands_and_may_be_repeated(connect):
    ledger = connect()
    claim = ledger.claim(ledger.open_budget(wanted(ledger)), someone(), config(1))
    reaped = Outcome(reason="It was silent.")
    assert ledger.end(claim, State.KILLED, reaped)
    assert ledger.end(claim, State.COMPLETE, Outcome(run_id="late")) is None
    assert ledger.end(claim, State.KILLED, reaped)
    assert [(c.state, c.outcome) for c in connect().history(REVISION)] == [(State.KILLED, reaped)]


def test_adopted_trials_follow_the_ledgers_own_and_are_not_claimed_again(connect):
    ledger = connect()
    budget = ledger.open_budget(wanted(ledger))
    own = ledger.end(ledger.claim(budget, someone(), config(1)), State.KILLED, Outcome())
    same = replace(own, id=someone(), state=State.PRUNED)
    other = replace(same, id=someone(), number=7, key=config(2).key, config=config(2))
    adopted = ledger.adopt(REVISION, [other, same])
    assert [(claim.number, claim.attempt) for claim in adopted] == [(2, 1), (7, 0)]
    assert ledger.claim(budget, someone(), config(1)) is None
    assert ledger.claim(budget, someone(), config(3)).number == 8


def test_a_budget_is_joined_or_spared_only_while_a_command_serves_it(connect):
    ledger = connect()
    first, _ = open_or_join(ledger, wanted(ledger, trials=5))
    with present(ledger.database, someone(), first.id, wards=list):
        assert live_workers(ledger.database) == []
        assert open_or_join(ledger, wanted(ledger, trials=5)) == (first, False)
        assert open_or_join(ledger, wanted(ledger, trials=6))[1]
        assert not ledger.budget(first.id).closed
    again, is_new = open_or_join(ledger, wanted(ledger, trials=5))
    assert is_new
    assert ledger.budgets("churn", only_open=True) == [again]
