"""Which workers are alive: by a file lock on this machine, by a heartbeat elsewhere."""

import os
import socket
import tempfile
import threading
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from .database import Database, grace_seconds
from .outages import patiently
from .tables import workers

_BEATS_PER_GRACE = 6
_SUPERVISOR = 0


@dataclass(frozen=True)
class Presence:
    """A worker or, with a `pid` of 0, a command that supervises a budget and runs no trial."""

    id: str
    budget: str
    host: str
    pid: int
    beat: float


@contextmanager
def present(
    database: Database, name: str, budget: str, wards: Callable[[], Collection[str]] | None = None
) -> Iterator[None]:
    """Show this process as alive for as long as the block runs.

    A supervisor also beats for its `wards`, since a fit that holds the GIL stops their threads.
    """
    leaving, pid = threading.Event(), _SUPERVISOR if wards else os.getpid()

    def beat() -> None:
        touch = workers.update().values(beat=database.now())
        with database.engine.begin() as connection:
            # The row is gone if this process was taken for dead while it was suspended.
            if not connection.execute(touch.where(workers.c.id == name)).rowcount:
                row = Presence(name, budget, socket.gethostname(), pid, database.now())
                connection.execute(workers.insert().values(vars(row)))
            if wards:
                connection.execute(touch.where(workers.c.id.in_(wards())))

    def keep_beating() -> None:
        while not leaving.wait(grace_seconds() / _BEATS_PER_GRACE):
            with suppress(sa.exc.DBAPIError):
                beat()

    with FileLock(_lock_path(database, name)):
        patiently(beat)
        threading.Thread(target=keep_beating, daemon=True).start()
        try:
            yield
        finally:
            leaving.set()


def known_processes(database: Database) -> list[Presence]:
    with database.engine.connect() as connection:
        return [Presence(*row) for row in connection.execute(workers.select())]


def live_processes(database: Database) -> list[Presence]:
    return [
        each
        for each in known_processes(database)
        if database.now() - each.beat <= grace_seconds() and not has_exited(database, each.id)
    ]


def live_workers(database: Database) -> list[Presence]:
    return [each for each in live_processes(database) if each.pid != _SUPERVISOR]


def has_exited(database: Database, name: str) -> bool:
    """Certain, and at once, for a process of this machine. False for any other."""
    path = _lock_path(database, name)
    if not path.exists():
        # Only processes of one machine can share a SQLite file.
        return database.file is not None
    try:
        with FileLock(path, blocking=False):
            return True
    except (Timeout, PermissionError):
        return False


def forget(database: Database, names: Collection[str]) -> None:
    if names:
        with database.engine.begin() as connection:
            connection.execute(workers.delete().where(workers.c.id.in_(names)))
    for name in names:
        if has_exited(database, name):
            with suppress(OSError):
                _lock_path(database, name).unlink()


def _lock_path(database: Database, name: str) -> Path:
    folder = database.file.parent / "locks" if database.file else Path(tempfile.gettempdir())
    # Parsed, because the id comes from a shared database and becomes part of a path.
    return folder / f"stackyard-worker-{uuid.UUID(name).hex}.lock"
