"""Waiting out a server's restart, and explaining failures that waiting cannot mend."""

import errno
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import sqlalchemy as sa

from ..problem.errors import StackyardError
from ..tracking.failures import explain_tracking_failure, is_tracking_outage
from ..tracking.workspace import Workspace, redact

_PATIENCE_SECONDS = 900
_LONGEST_PAUSE_SECONDS = 3.0
_DISK_FULL = ("No space left on device", "database or disk is full", "disk I/O error")
_EXTRAS = {"psycopg": "postgres", "boto3": "s3"}

T = TypeVar("T")


def patiently(action: Callable[[], T]) -> T:
    """Repeat `action` while a server is away. It must be safe to repeat."""
    give_up, pause = time.monotonic() + _PATIENCE_SECONDS, 0.2
    while True:
        try:
            return action()
        except Exception as error:
            if not is_outage(error) or time.monotonic() > give_up:
                raise
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def is_outage(error: BaseException) -> bool:
    if is_disk_full(error):
        return False
    return is_tracking_outage(error) or _database_error(error) is not None


def is_disk_full(error: BaseException) -> bool:
    return any(
        getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or any(words in str(cause) for words in _DISK_FULL)
        for cause in _causes(error)
    )


def explain(error: BaseException, workspace: Workspace) -> str | None:
    """A message for the user if `error` comes from their environment, not from a fault here."""
    if is_disk_full(error):
        return (
            f"The disk is full, under {workspace.root} or the temporary folder. Finished trials "
            "are safe: free some space (`stackyard gc` helps) and repeat the command."
        )
    if isinstance(error, StackyardError):
        return redact(str(error))
    if isinstance(error, ModuleNotFoundError) and (extra := _EXTRAS.get(error.name or "")):
        return f'This needs {error.name}. In Stackyard\'s folder, run: pip install ".[{extra}]"'
    if message := explain_tracking_failure(error, workspace):
        return message
    if failure := _database_error(error):
        detail = redact(str(failure.orig)).splitlines()[0]
        return f"The database at {redact(workspace.storage_url)} failed: {detail}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return None


def _database_error(error: BaseException) -> sa.exc.DBAPIError | None:
    # Optuna wraps SQLAlchemy's errors in its own.
    kinds = (sa.exc.OperationalError, sa.exc.InterfaceError)
    return next((cause for cause in _causes(error) if isinstance(cause, kinds)), None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
