"""Which workers are alive: by a file lock on this machine, by a heartbeat elsewhere."""

import os
import socket
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from .database import Database
from .tables import workers

_BEATS_PER_GRACE = 6


def grace_seconds() -> float:
    """How long a worker may be silent before its trial is given to another."""
    return float(os.environ.get("STACKYARD_GRACE_SECONDS", "30"))


@dataclass(frozen=True)
class Presence:
    id: str
    budget: str
    host: str
    pid: int
    beat: float


@contextmanager
def present(database: Database, worker: str, budget: str) -> Iterator[None]:
    """Show this process as a live worker for as long as the block runs."""
    leaving = threading.Event()

    def beat() -> None:
        with database.engine.begin() as connection:
            mine = workers.update().where(workers.c.id == worker).values(beat=database.now())
            # The row is gone if this worker was taken for dead while it was suspended.
            if not connection.execute(mine).rowcount:
                row = Presence(worker, budget, socket.gethostname(), os.getpid(), database.now())
                connection.execute(workers.insert().values(vars(row)))

    def keep_beating() -> None:
        while not leaving.wait(grace_seconds() / _BEATS_PER_GRACE):
            with suppress(sa.exc.DBAPIError):
                beat()

    with FileLock(_lock_path(database, worker)):
        beat()
        threading.Thread(target=keep_beating, daemon=True).start()
        try:
            yield
        finally:
            leaving.set()


def known_workers(database: Database) -> list[Presence]:
    with database.engine.connect() as connection:
        return [Presence(*row) for row in connection.execute(workers.select())]


def live_workers(database: Database) -> list[Presence]:
    return [
        worker
        for worker in known_workers(database)
        if not is_silent(database, worker) and not has_exited(database, worker.id)
    ]


def is_silent(database: Database, worker: Presence) -> bool:
    return database.now() - worker.beat > grace_seconds()


def has_exited(database: Database, worker: str) -> bool:
    """Certain, and at once, for a worker of this machine. False for any other."""
    path = _lock_path(database, worker)
    if not path.exists():
        # Only processes of one machine can share a SQLite file.
        return database.file is not None
    try:
        with FileLock(path, blocking=False):
            return True
    except (Timeout, PermissionError):
        return False


def forget(database: Database, worker: str) -> None:
    with database.engine.begin() as connection:
        connection.execute(workers.delete().where(workers.c.id == worker))
    if has_exited(database, worker):
        with suppress(OSError):
            _lock_path(database, worker).unlink()


def _lock_path(database: Database, worker: str) -> Path:
    folder = database.file.parent / "locks" if database.file else Path(tempfile.gettempdir())
    # Parsed, because the id comes from a shared database and becomes part of a path.
    return folder / f"stackyard-worker-{uuid.UUID(worker).hex}.lock"
