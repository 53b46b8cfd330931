"""A workspace that lasts for one fit, and that no setting can point at a server."""

import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from ..tracking.workspace import Workspace
from .services import connect

# Alembic keeps a running migration in globals.
_migrating = threading.Lock()


@contextmanager
def private_workspace() -> Iterator[Workspace]:
    with _migrating:
        databases = _empty_databases()
    with _temporary_workspace() as workspace:
        for name, content in databases.items():
            (workspace.root / name).write_bytes(content)
        yield workspace


@contextmanager
def _temporary_workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="stackyard-", ignore_cleanup_errors=True) as folder:
        yield Workspace(Path(folder).resolve())


@cache
def _empty_databases() -> dict[str, bytes]:
    """Made once in a process, since MLflow's migrations take longer than a small fit."""
    with _temporary_workspace() as workspace:
        with connect(workspace, create=True) as services:
            _ = services.tracker, services.ledger
        return {path.name: _content(path) for path in workspace.root.glob("*.db")}


def _content(path: Path) -> bytes:
    # The file alone would lack what is still in its write-ahead log.
    with closing(sqlite3.connect(path)) as database:
        return database.serialize()
