"""Ending the trials of workers that are gone."""

import time
from collections.abc import Collection

from .claims import Outcome, State, state_after_death
from .presence import forget, grace_seconds, has_exited, is_silent, known_workers
from .records import Records


class Reaper:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._ledger = records.ledger
        self._watching_since = self._last_look = time.time()

    def reap(self, workers: Collection[str], reason: str, state: State | None = None) -> None:
        """End these workers' trials as `state`, or else as a death: retried once."""
        history = self._ledger.history(self._records.revision.id)
        for claim in history:
            if claim.state is State.RUNNING and claim.worker in workers:
                ending = state or state_after_death(claim, history)
                self._ledger.end(claim, ending, Outcome(reason=reason))
        self._records.reconcile()
        for worker in workers:
            forget(self._ledger.database, worker)

    def sweep(self, spare: Collection[str] = ()) -> list[str]:
        """Reap workers that have exited, but for those in `spare`. Reap and return silent ones."""
        database, revision = self._ledger.database, self._records.revision.id
        busy = {c.worker for c in self._ledger.history(revision) if c.state is State.RUNNING}
        known = {worker.id: worker for worker in known_workers(database)}
        exited = [each for each in busy - set(spare) if has_exited(database, each)]
        if exited:
            self.reap(exited, "Its worker died.")
        if not self._has_watched_for_a_grace_period():
            return []
        silent = [
            each
            for each in busy - set(exited)
            if each not in known or is_silent(database, known[each])
        ]
        if silent:
            self.reap(silent, f"Its worker was silent for {grace_seconds():g} s.")
        return silent

    def _has_watched_for_a_grace_period(self) -> bool:
        """After an outage, or this machine's sleep, every worker looks silent for a while."""
        now = time.time()
        if now - self._last_look > grace_seconds() / 2:
            self._watching_since = now
        self._last_look = now
        return now - self._watching_since > grace_seconds()
