"""The ledger: the one authority on budgets, on who trains what, and on how each trial ended.

Optuna and MLflow cannot change together, so a trial ends by one conditional update here, and
both are then made to agree with it.
"""

import uuid
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from ..learners.config import Config
from .claims import COUNTED, Claim, Outcome, State
from .database import Database
from .tables import budgets, claims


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


class Ledger:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._engine = database.engine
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
        oldest = budgets.alias()
        turn = sa.select(oldest.c.id).where(oldest.c.revision == budget.revision)
        turn = turn.order_by(oldest.c.opened).limit(1)
        with self._engine.begin() as connection:
            # An idle write takes SQLite's lock, or PostgreSQL's on this row, so claims take turns.
            idle = budgets.update().values(closed=budgets.c.closed)
            connection.execute(idle.where(budgets.c.id == turn.scalar_subquery()))
            row = connection.execute(
                of_revision.where(claims.c.key == config.key).order_by(claims.c.attempt.desc())
            ).first()
            last = _claim(row) if row else None
            if last and not last.reopens_in(budget.id):
                return None
            if budget.trials is not None and _spent(connection, budget) >= budget.trials:
                return None
            highest = of_revision.with_only_columns(sa.func.max(claims.c.number))
            claim = Claim(
                id=uuid.uuid4().hex,
                number=(connection.execute(highest).scalar() or 0) + 1,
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

    def adopt(self, revision: str, finished: list[Claim]) -> None:
        """Record trials that MLflow has and this database has not."""
        with self._engine.begin() as connection:
            connection.execute(claims.insert(), [_row(revision, claim) for claim in finished])

    def history(self, revision: str) -> list[Claim]:
        """Every claim in order. Only those that can have changed are read again."""
        seen = self._seen[revision]
        running = [claim.number for claim in seen.values() if claim.state is State.RUNNING]
        changed = (claims.c.number > max(seen, default=0)) | claims.c.number.in_(running)
        query = claims.select().where(claims.c.revision == revision, changed)
        for row in self._read(query.order_by(claims.c.number)):
            seen[row.number] = _claim(row)
        return list(seen.values())

    def _read(self, query: sa.Executable) -> list[sa.Row[Any]]:
        with self._engine.connect() as connection:
            return list(connection.execute(query))

    def _write(self, statement: sa.Executable) -> int:
        with self._engine.begin() as connection:
            return connection.execute(statement).rowcount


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
