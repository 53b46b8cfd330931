"""Watching a budget until it is spent: deaths, hangs, the deadline and Ctrl-C."""

import signal
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from ..problem.errors import StackyardError
from .claims import State
from .database import grace_seconds
from .ledger import Budget
from .outages import PATIENCE_SECONDS, announcing_waits, describe, patiently
from .pool import Exit, Pool, Waiting
from .presence import present
from .progress import Progress, read_progress
from .reaping import Reaper
from .records import Records

_POLL_SECONDS = 0.4
# A trial that was told to end at the deadline still has to upload.
_OVERTIME_SECONDS = 0.7
_CLEAN_UP_SECONDS_AFTER_CTRL_C = 2.5
_CLEAN_UP_SECONDS_AFTER_AN_ERROR = 15
_MOST_IDLE_DEATHS_PER_WORKER = 10
_SECONDS_BETWEEN_WARNINGS = 30


class Supervisor:
    """With no pool it only waits for other machines' workers."""

    def __init__(
        self,
        records: Records,
        budget: Budget,
        pool: Pool | None,
        warn: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._records, self._ledger = records, records.ledger
        self._budget, self._pool, self._warn = budget, pool, warn
        self._id = uuid.uuid4().hex
        self._workers = pool.workers if pool else {}
        self._reaper = Reaper(records)
        self._unpublished = False
        self._idle_deaths = 0
        self._quiet_until: dict[bool, float] = {}

    def run(self, on_progress: Callable[[Progress], None]) -> Progress:
        workspace = self._records.revision.run.tracker.workspace
        with announcing_waits(lambda error: self._say_waiting(describe(error, workspace))):
            try:
                self._watch(on_progress)
            except Exception:
                self._stop_within(_CLEAN_UP_SECONDS_AFTER_AN_ERROR)
                raise
            except BaseException:
                self._stop_within(_CLEAN_UP_SECONDS_AFTER_CTRL_C)
                raise
            if self._pool:
                self._pool.stop()
            patiently(lambda: self._close_trials("The time ran out.", State.LATE))
            patiently(lambda: self._ledger.close_budget(self._budget.id))
            return patiently(self._look)

    def _watch(self, on_progress: Callable[[Progress], None]) -> None:
        wards = self._pool.awake if self._pool else list
        with present(self._ledger.database, self._id, self._budget.id, wards):
            while True:
                self._follow_workers()
                progress = patiently(self._look)
                on_progress(progress)
                if self._is_over(progress):
                    return

    def _follow_workers(self) -> None:
        pause = _POLL_SECONDS
        if (overtime := self._overtime()) is not None:
            pause = min(pause, max(0.02, _OVERTIME_SECONDS - overtime))
        if self._pool is None:
            time.sleep(pause)
            return
        for news in self._pool.news(pause):
            if isinstance(news, Waiting):
                self._say_waiting(news.reason)
            else:
                self._handle(news)

    def _handle(self, ended: Exit) -> None:
        if ended.error:
            raise StackyardError(ended.error)
        if ended.cause == "done":
            return
        reason, state = self._verdict(ended)
        patiently(lambda: self._reaper.reap([ended.worker], reason, state))
        self._unpublished = True
        del self._workers[ended.worker]
        history = patiently(lambda: self._ledger.history(self._budget.revision))
        worked = any(claim.worker == ended.worker for claim in history)
        self._idle_deaths = 0 if worked else self._idle_deaths + 1
        if self._idle_deaths > _MOST_IDLE_DEATHS_PER_WORKER * max(1, len(self._workers)):
            raise StackyardError(
                f"Workers keep dying before their first trial ({_describe(ended.code)}). "
                "If memory is short, use fewer --workers."
            )

    def _verdict(self, ended: Exit) -> tuple[str, State | None]:
        if ended.cause == "hung":
            timeout = self._budget.trial_timeout
            return f"It hung: no result after {timeout:g} s (see --trial-timeout).", State.FAILED
        if ended.cause == "suspended":
            return f"Its worker was silent for {grace_seconds():g} s.", None
        return f"Its worker died ({_describe(ended.code)}).", None

    def _look(self) -> Progress:
        self._budget = self._ledger.budget(self._budget.id)
        if self._reaper.sweep(spare=self._workers) or self._unpublished:
            self._unpublished = True  # It stays so if a server is away.
            self._records.reconcile()
            self._unpublished = False
        return read_progress(self._ledger, self._records.revision, self._budget)

    def _say_waiting(self, reason: str) -> None:
        server = "MLflow" in reason  # Each of the two is mentioned once, not by every worker.
        if time.monotonic() >= self._quiet_until.get(server, 0):
            self._quiet_until[server] = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
            self._warn(f"Waiting up to {PATIENCE_SECONDS // 60} minutes for a server. {reason}")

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

    def _close_trials(self, reason: str, state: State) -> None:
        self._reaper.reap([self._id, *self._workers], reason, state)
        self._records.reconcile()
        self._unpublished = False

    def _stop_within(self, seconds: float) -> None:
        """Record the interruption if the servers allow. If not, the next command will."""

        def record() -> None:
            with suppress(Exception):
                self._close_trials("It was interrupted.", State.STOPPED)

        if self._pool:
            self._pool.stop()
        recording = threading.Thread(target=record, daemon=True)
        recording.start()
        recording.join(seconds)


def _describe(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exit code {exit_code}"
    name = {each.value: each.name for each in signal.Signals}.get(-exit_code, "a signal")
    return f"{name}, which may mean that memory ran out" if name == "SIGKILL" else name
