"""Ending the trials of workers that are gone."""

from collections.abc import Collection

from .claims import Outcome, State, state_after_death
from .database import grace_seconds
from .presence import forget, has_exited, known_processes
from .records import Records


class Reaper:
    """It writes only to the ledger, so it works while MLflow is away. Reconcile afterwards."""

    def __init__(self, records: Records) -> None:
        self._ledger, self._revision = records.ledger, records.revision.id
        self._database = records.ledger.database
        self._audible_since, self._last_look = self._database.up_since, self._database.now()

    def reap(self, workers: Collection[str], reason: str, state: State | None = None) -> None:
        """End these workers' trials as `state`, or else as a death: retried once."""
        history = self._ledger.history(self._revision)
        for claim in history:
            if claim.state is State.RUNNING and claim.worker in workers:
                ending = state or state_after_death(claim, history)
                self._ledger.end(claim, ending, Outcome(reason=reason))
        forget(self._database, workers)

    def sweep(self, spare: Collection[str] = ()) -> bool:
        """Reap workers that have exited or fallen silent, but for `spare`. Whether any were."""
        claimed = {
            claim.worker: claim.started
            for claim in self._ledger.history(self._revision)
            if claim.state is State.RUNNING and claim.worker not in spare
        }
        beats = {each.id: each.beat for each in known_processes(self._database)} if claimed else {}
        now, grace = self._database.now(), grace_seconds()
        if now - self._last_look > grace / 2:
            # After an outage, or this machine's sleep, every worker looks silent for a while.
            self._audible_since = now
        self._last_look = now
        exited = {worker for worker in claimed if has_exited(self._database, worker)}
        silent = {
            worker
            for worker, started in claimed.items()
            if now - max(started, beats.get(worker, 0), self._audible_since) > grace
        }
        if exited:
            self.reap(exited, "Its worker died.")
        if silent - exited:
            self.reap(silent - exited, f"Its worker was silent for {grace:g} s.")
        return bool(exited or silent)
