"""Waiting out a server's restart, and explaining failures that waiting cannot mend."""

import errno
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import TypeVar

import sqlalchemy as sa

from ..problem.errors import StackyardError
from ..tracking.failures import explain_tracking_failure, http_status, is_tracking_outage
from ..tracking.workspace import Workspace, redact

PATIENCE_SECONDS = 900
_LONGEST_PAUSE_SECONDS = 2.0
# MLflow reports a lost race between two writers, or a broken connection, as a bad request.
_TRIES_AFTER_A_REFUSAL = 3
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_DISK_FULL = ("No space left on device", "database or disk is full", "disk I/O error")
_EXTRAS = {"psycopg": "postgres", "boto3": "s3", "botocore": "s3"}

T = TypeVar("T")
Listener = Callable[[Exception], None]
_listener: ContextVar[Listener] = ContextVar("listener", default=lambda _: None)


@contextmanager
def announcing_waits(listener: Listener) -> Iterator[None]:
    """Within the block, `listener` hears of each outage that `patiently` starts to wait out."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def patiently(action: Callable[[], T]) -> T:
    """Repeat `action` while a server is away. It must be safe to repeat."""
    waited, pause, refusals = 0.0, 0.2, count(1)
    while True:
        try:
            return action()
        except Exception as error:
            if not is_outage(error):
                if http_status(error) is None or next(refusals) >= _TRIES_AFTER_A_REFUSAL:
                    raise
            elif waited > PATIENCE_SECONDS:
                raise
            elif not waited:
                _listener.get()(error)
        time.sleep(pause)
        # Counted, not read from a clock, which would also run while this process is suspended.
        waited, pause = waited + pause, min(2 * pause, _LONGEST_PAUSE_SECONDS)


def is_outage(error: BaseException) -> bool:
    if is_disk_full(error):
        return False
    for cause in _causes(error):
        if isinstance(cause, sqlite3.Error):
            return "locked" in str(cause)
    failure = _database_error(error)
    lost = isinstance(failure, sa.exc.OperationalError | sa.exc.InterfaceError)
    return lost or bool(failure and failure.connection_invalidated) or is_tracking_outage(error)


def is_disk_full(error: BaseException) -> bool:
    return any(
        getattr(cause, "errno", None) in _NO_ROOM
        or any(words in str(cause) for words in _DISK_FULL)
        for cause in _causes(error)
    )


def explain(error: BaseException, workspace: Workspace) -> str | None:
    """A message for the user if `error` comes from their environment, not from a fault here."""
    if is_disk_full(error):
        servers = workspace.shared_storage or not workspace.tracks_locally
        return (
            f"The disk is full, under {'a server' if servers else workspace.root} or the "
            "temporary folder. Finished trials are safe: free some space (`stackyard gc` helps) "
            "and repeat the command."
        )
    if isinstance(error, StackyardError):
        return redact(str(error))
    for cause in _causes(error):
        if isinstance(cause, ModuleNotFoundError) and (extra := _EXTRAS.get(cause.name or "")):
            return f'This needs {cause.name}. In Stackyard\'s folder, run: pip install ".[{extra}]"'
    if message := explain_tracking_failure(error, workspace):
        return message
    if failure := _database_error(error):
        detail = redact(str(failure.orig)).splitlines()[0]
        return f"The database at {redact(workspace.storage_url)} failed: {detail}"
    if isinstance(error, sqlite3.Error):
        return f"Cannot use {workspace.tracking_database}: {error}."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return None


def describe(error: BaseException, workspace: Workspace) -> str:
    """Like `explain`, for any error."""
    return explain(error, workspace) or redact(f"{type(error).__name__}: {error}")


def _database_error(error: BaseException) -> sa.exc.DBAPIError | None:
    # Optuna wraps SQLAlchemy's errors in its own.
    return next((cause for cause in _causes(error) if isinstance(cause, sa.exc.DBAPIError)), None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
