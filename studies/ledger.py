"""The ledger: the one authority on budgets, on who trains what, and on how each trial ended.

Optuna and MLflow cannot change together, so a trial ends by one conditional update here, and
both are then made to agree with it.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from ..learners.config import Config
from .claims import COUNTED, Claim, Outcome, State
from .database import Database
from .plan import Plan
from .tables import budgets, claims

_DEFAULT_TRIAL_TIMEOUT_SECONDS = 6 * 3600


@dataclass(frozen=True)
class Budget:
    """What one command allows all workers together. The clock starts with the first worker."""

    experiment: str
    revision: str
    plan: str
    opened: float
    trials: int | None
    seconds: float | None
    deadline: float | None = None
    closed: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def trial_timeout(self) -> float:
        """Seconds of fitting after which a trial is taken for hung."""
        plan = Plan.from_json(self.plan)
        if plan.trial_timeout is not None:
            return plan.trial_timeout
        # Trials that the scheduler cuts to fit end within a third of the time.
        cut_to_fit = plan.explore and not (plan.spaces or plan.fixed)
        if self.seconds is not None and cut_to_fit and self.seconds > 120:
            return self.seconds / 2
        return max(self.seconds or 0, _DEFAULT_TRIAL_TIMEOUT_SECONDS)


class Ledger:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._engine = database.engine
        # One statement needs no transaction, and so holds no lock if its process is suspended.
        self._at_once = database.engine.execution_options(isolation_level="AUTOCOMMIT")
        self._seen: dict[str, dict[int, Claim]] = defaultdict(dict)

    def open_budget(self, budget: Budget) -> Budget:
        self._write(budgets.insert().values(vars(budget)))
        return budget

    def budget(self, budget_id: str) -> Budget:
        return Budget(**self._read(budgets.select().where(budgets.c.id == budget_id))[0]._asdict())

    def budgets(self, experiment: str | None = None, *, only_open: bool = False) -> list[Budget]:
        """Newest first."""
        query = budgets.select().order_by(budgets.c.opened.desc())
        if experiment is not None:
            query = query.where(budgets.c.experiment == experiment)
        if only_open:
            in_time = sa.func.coalesce(budgets.c.deadline > self.database.now(), sa.true())
            query = query.where(~budgets.c.closed, in_time)
        return [Budget(**row._asdict()) for row in self._read(query)]

    def start_clock(self, budget_id: str) -> None:
        unstarted = budgets.update().where(budgets.c.id == budget_id, budgets.c.deadline.is_(None))
        self._write(unstarted.values(deadline=budgets.c.seconds + self.database.now()))

    def set_deadline(self, budget_id: str, deadline: float) -> None:
        self._write(budgets.update().where(budgets.c.id == budget_id).values(deadline=deadline))

    def close_budget(self, budget_id: str) -> None:
        self._write(budgets.update().where(budgets.c.id == budget_id).values(closed=True))

    def claim(self, budget: Budget, worker: str, config: Config) -> Claim | None:
        """Take one trial of the budget for `config`, unless either is already taken."""
        of_revision = claims.select().where(claims.c.revision == budget.revision)
        with self._turn(budget.revision) as connection:
            row = connection.execute(
                of_revision.where(claims.c.key == config.key).order_by(claims.c.attempt.desc())
            ).first()
            last = _claim(row) if row else None
            if last and not last.reopens_in(budget.id):
                return None
            if budget.trials is not None and _spent(connection, budget) >= budget.trials:
                return None
            claim = Claim(
                id=uuid.uuid4().hex,
                number=_highest_number(connection, budget.revision) + 1,
                key=config.key,
                attempt=last.attempt + 1 if last else 0,
                budget=budget.id,
                worker=worker,
                config=config,
                started=self.database.now(),
                state=State.RUNNING,
            )
            connection.execute(claims.insert().values(_row(budget.revision, claim)))
        return claim

    def end(self, claim: Claim, state: State, outcome: Outcome) -> Claim | None:
        """End a running trial. Returns None if another process has ended it differently."""
        this, text, now = claims.c.id == claim.id, outcome.to_json(), self.database.now()
        # The second condition makes a call safe to repeat when its answer was lost.
        still_open = (claims.c.state == State.RUNNING.value) | (claims.c.outcome == text)
        ending = {"state": state.value, "outcome": text, "ended": now}
        if self._write(claims.update().where(this, still_open).values(ending)):
            return replace(claim, state=state, outcome=outcome, ended=now)
        return None

    def adopt(self, revision: str, finished: list[Claim]) -> list[Claim]:
        """Record trials that MLflow has and this database has not, under their numbers if free."""
        with self._turn(revision) as connection:
            query = sa.select(claims.c.key, sa.func.count()).where(claims.c.revision == revision)
            attempts = dict(connection.execute(query.group_by(claims.c.key)).all())
            number, adopted = _highest_number(connection, revision), []
            for claim in sorted(finished, key=lambda each: each.number):
                number = max(number + 1, claim.number)
                adopted.append(replace(claim, number=number, attempt=attempts.get(claim.key, 0)))
            if adopted:
                connection.execute(claims.insert(), [_row(revision, claim) for claim in adopted])
        return adopted

    def history(self, revision: str) -> list[Claim]:
        """Every claim in order. Only those that can have changed are read again."""
        seen = self._seen[revision]
        running = [claim.number for claim in seen.values() if claim.state is State.RUNNING]
        changed = (claims.c.number > max(seen, default=0)) | claims.c.number.in_(running)
        query = claims.select().where(claims.c.revision == revision, changed)
        for row in self._read(query.order_by(claims.c.number)):
            seen[row.number] = _claim(row)
        return list(seen.values())

    def drop_cache(self) -> None:
        """Free what `history` has read, in a process that goes on to other experiments."""
        self._seen.clear()

    @contextmanager
    def _turn(self, revision: str) -> Iterator[sa.Connection]:
        """A transaction during which no other process adds a claim to the revision."""
        if self.database.file:
            turn: sa.Executable = sa.text("BEGIN IMMEDIATE")
        else:
            turn = sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(revision)))
        with self._engine.begin() as connection:
            connection.execute(turn)
            yield connection

    def _read(self, query: sa.Executable) -> list[sa.Row[Any]]:
        with self._at_once.connect() as connection:
            return list(connection.execute(query))

    def _write(self, statement: sa.Executable) -> int:
        with self._at_once.connect() as connection:
            return connection.execute(statement).rowcount


def _highest_number(connection: sa.Connection, revision: str) -> int:
    query = sa.select(sa.func.max(claims.c.number)).where(claims.c.revision == revision)
    return connection.execute(query).scalar() or 0


def _spent(connection: sa.Connection, budget: Budget) -> int:
    counted = claims.c.state.in_([state.value for state in COUNTED])
    query = sa.select(sa.func.count()).where(claims.c.budget == budget.id, counted)
    return connection.execute(query).scalar_one()


def _row(revision: str, claim: Claim) -> dict[str, object]:
    return vars(claim) | {
        "revision": revision,
        "config": claim.config.to_json(),
        "state": claim.state.value,
        "outcome": None if claim.state is State.RUNNING else claim.outcome.to_json(),
    }


def _claim(row: sa.Row[Any]) -> Claim:
    return Claim(
        id=row.id,
        number=row.number,
        key=row.key,
        attempt=row.attempt,
        budget=row.budget,
        worker=row.worker,
        config=Config.from_json(row.config),
        started=row.started,
        state=State(row.state),
        ended=row.ended,
        outcome=Outcome.from_json(row.outcome) if row.outcome else Outcome(),
    )
