"""The ledger's tests on PostgreSQL, and what only a shared server needs."""

import pytest
import sqlalchemy as sa

from stackyard.studies.outages import is_outage

from ..studies.test_ledger import *  # noqa: F403
from ..studies.test_ledger import REVISION, config, someone, wanted


@pytest.fixture
def storage_url(postgres):
    return postgres.fresh_storage_url()


def test_a_machine_that_falls_asleep_while_claiming_holds_no_one_up(connect, monkeypatch):
    monkeypatch.setenv("STACKYARD_GRACE_SECONDS", "2")
    sleeper, other = connect(), connect()
    budget = other.open_budget(wanted(other))
    with pytest.raises(sa.exc.DBAPIError) as raised, sleeper._turn(REVISION):
        claim = other.claim(budget, someone(), config(1))
    assert claim.number == 1
    assert is_outage(raised.value)


def test_a_named_lock_may_be_held_through_a_long_upload(connect, monkeypatch):
    monkeypatch.setenv("STACKYARD_GRACE_SECONDS", "2")
    database = connect().database
    with database.lock("churn"), database.engine.connect() as connection:
        connection.execute(sa.text("SELECT pg_sleep(2.5)"))
        held = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"
        assert connection.execute(sa.text(held)).scalar() == 1
