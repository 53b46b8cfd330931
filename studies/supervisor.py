"""Watching a budget until it is spent: deaths, hangs, the deadline and Ctrl-C."""

import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from ..problem.errors import StackyardError
from .claims import State
from .ledger import Budget
from .outages import patiently
from .plan import Plan
from .pool import Exit, Pool
from .progress import Progress, read_progress
from .reaping import Reaper
from .records import Records

_POLL_SECONDS = 0.4
# A trial that was told to end at the deadline still has to upload.
_OVERTIME_SECONDS = 0.7
_DEFAULT_TRIAL_TIMEOUT_SECONDS = 6 * 3600
_CLEAN_UP_SECONDS = 2
_MOST_IDLE_DEATHS_PER_WORKER = 10


class Supervisor:
    """With no pool it only waits for other machines' workers."""

    def __init__(self, records: Records, budget: Budget, pool: Pool | None) -> None:
        self._records, self._ledger = records, records.ledger
        self._budget, self._pool = budget, pool
        self._reaper = Reaper(records)
        self._timeout = _trial_timeout(budget)
        self._ages: dict[str, float] = {}
        self._last_look = time.monotonic()
        self._idle_deaths = 0

    def run(self, on_progress: Callable[[Progress], None]) -> Progress:
        try:
            while True:
                for ended in self._wait():
                    self._handle(ended)
                progress = patiently(self._look)
                on_progress(progress)
                if self._is_over(progress):
                    break
        except BaseException:
            self._stop_in_haste()
            raise
        workers = self._pool.stop() if self._pool else []
        patiently(lambda: self._reaper.reap(workers, "The time ran out.", State.LATE))
        patiently(lambda: self._ledger.close_budget(self._budget.id))
        return patiently(self._look)

    def _wait(self) -> list[Exit]:
        pause = _POLL_SECONDS
        if (overtime := self._overtime()) is not None:
            pause = min(pause, max(0.02, _OVERTIME_SECONDS - overtime))
        if self._pool and not self._pool.finished:
            return self._pool.exits(pause)
        time.sleep(pause)
        return []

    def _handle(self, ended: Exit) -> None:
        if ended.error:
            raise StackyardError(ended.error)
        history = patiently(lambda: self._ledger.history(self._budget.revision))
        reason = f"Its worker died ({_describe(ended.code)})."
        patiently(lambda: self._reaper.reap([ended.worker], reason))
        if ended.code and self._pool:
            worked = any(claim.worker == ended.worker for claim in history)
            self._idle_deaths = 0 if worked else self._idle_deaths + 1
            if self._idle_deaths > _MOST_IDLE_DEATHS_PER_WORKER * max(1, len(self._pool.workers)):
                raise StackyardError(
                    f"Workers keep dying before their first trial ({_describe(ended.code)}). "
                    "If memory is short, use fewer --workers."
                )

    def _look(self) -> Progress:
        self._budget = self._ledger.budget(self._budget.id)
        mine = self._pool.workers if self._pool else {}
        for worker in [*self._reaper.sweep(spare=mine), *self._reap_hung()]:
            if self._pool and worker in mine:
                self._pool.kill(worker)
        return read_progress(self._ledger, self._records.revision, self._budget)

    def _reap_hung(self) -> list[str]:
        """A hung fit leaves its heartbeat thread beating, so only the trial's age tells."""
        now = time.monotonic()
        # Time for which this process was itself suspended, or cut off, counts against no one.
        elapsed, self._last_look = min(now - self._last_look, 2 * _POLL_SECONDS), now
        mine = self._pool.workers if self._pool else {}
        running = {
            claim.id: claim.worker
            for claim in self._ledger.history(self._budget.revision)
            if claim.state is State.RUNNING and claim.worker in mine
        }
        self._ages = {claim: self._ages.get(claim, -elapsed) + elapsed for claim in running}
        hung = [running[claim] for claim, age in self._ages.items() if age > self._timeout]
        if hung:
            reason = f"It hung: no result after {self._timeout:g} s (see --trial-timeout)."
            self._reaper.reap(hung, reason, State.FAILED)
        return hung

    def _overtime(self) -> float | None:
        deadline = self._budget.deadline
        return None if deadline is None else self._ledger.database.now() - deadline

    def _is_over(self, progress: Progress) -> bool:
        overtime = self._overtime()
        if overtime is not None and overtime >= _OVERTIME_SECONDS:
            return True
        if self._pool:
            return self._pool.finished
        return self._budget.closed or (progress.trials_left == 0 and not progress.trials.running)

    def _stop_in_haste(self) -> None:
        """Record the interruption if the servers allow. If not, the next command will."""
        workers = self._pool.stop() if self._pool else []

        def record() -> None:
            with suppress(Exception):
                self._reaper.reap(workers, "It was interrupted.", State.STOPPED)

        recording = threading.Thread(target=record, daemon=True)
        recording.start()
        recording.join(_CLEAN_UP_SECONDS)


def _trial_timeout(budget: Budget) -> float:
    plan = Plan.from_json(budget.plan)
    if plan.trial_timeout is not None:
        return plan.trial_timeout
    # Trials that the scheduler cuts to fit end within a third of the time.
    cut_to_fit = plan.explore and not (plan.spaces or plan.fixed)
    if budget.seconds is not None and cut_to_fit and budget.seconds > 120:
        return budget.seconds / 2
    return max(budget.seconds or 0, _DEFAULT_TRIAL_TIMEOUT_SECONDS)


def _describe(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exit code {exit_code}"
    name = signal.Signals(-exit_code).name
    return f"{name}, which may mean that memory ran out" if name == "SIGKILL" else name
