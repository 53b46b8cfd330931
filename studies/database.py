"""The SQL database that Optuna and the ledger share: connecting, locking and first-time set-up."""

from __future__ import annotations

import hashlib
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from filelock import FileLock

from ..problem.errors import StackyardError, check_format
from ..tracking.failures import ServerUnreachableError
from ..tracking.workspace import FORMAT_VERSION, Workspace, redact
from . import tables

if TYPE_CHECKING:
    from optuna.storages import RDBStorage

_CONNECT_ARGUMENTS: dict[str, dict[str, Any]] = {
    "sqlite": {"timeout": 60},
    "postgresql": {"connect_timeout": 2, "keepalives_idle": 20, "keepalives_interval": 5},
}


class Database:
    def __init__(self, workspace: Workspace) -> None:
        self._url = _parse(workspace.storage_url)
        backend = self._url.get_backend_name()
        self._engine_options = {"connect_args": _CONNECT_ARGUMENTS[backend], "pool_pre_ping": True}
        self.engine = sa.create_engine(self._url, **self._engine_options)
        self.file = Path(self._url.database or "").resolve() if backend == "sqlite" else None
        if workspace.shared_storage is None:
            workspace.make_root()
        try:
            self._clock_offset = self._read_clock() - time.time()
        except sa.exc.OperationalError as error:
            detail = redact(str(error.orig)).splitlines()[0]
            raise ServerUnreachableError(
                f"Cannot connect to {redact(workspace.storage_url)}: {detail}. "
                "Check STACKYARD_STORAGE."
            ) from error
        self._set_up()

    def now(self) -> float:
        """Seconds by the database's clock, which all machines can agree on."""
        return time.time() + self._clock_offset

    @cached_property
    def optuna(self) -> RDBStorage:
        from optuna.storages import RDBStorage

        url = self._url.render_as_string(hide_password=False)
        return RDBStorage(url, engine_kwargs=self._engine_options)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Exclude every other process on this database. A holder's death releases the lock."""
        digest = hashlib.sha256(name.encode()).digest()[:8]
        if self.file:
            with FileLock(self.file.parent / "locks" / f"{digest.hex()}.lock"):
                yield
        else:
            key = sa.literal(int.from_bytes(digest, signed=True), sa.BigInteger)
            with self.engine.begin() as connection:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
                yield

    def close(self) -> None:
        self.engine.dispose()
        if "optuna" in vars(self):
            self.optuna.engine.dispose()

    def _read_clock(self) -> float:
        with self.engine.connect() as connection:
            if self.file:
                return time.time()
            return float(connection.execute(sa.text(_POSTGRES_CLOCK)).scalar_one())

    def _stored_format(self) -> int | None:
        with self.engine.connect() as connection:
            if not sa.inspect(connection).has_table(tables.formats.name):
                return None
            return connection.execute(sa.select(tables.formats.c.version)).scalar()

    def _set_up(self) -> None:
        """Each step can be repeated, and the format row comes last, so a kill does no harm."""
        if self._stored_format() is None:
            with self.lock("schema"):
                if self._stored_format() is None:
                    self._create_tables()
        check_format("The study database", self._stored_format() or 0, FORMAT_VERSION)

    def _create_tables(self) -> None:
        if sa.inspect(self.engine).has_table("latest_metrics"):
            raise StackyardError(
                "STACKYARD_STORAGE names MLflow's database, where the tables of Optuna and "
                "MLflow clash. Give Optuna a database of its own."
            )
        if self.file:
            with closing(sqlite3.connect(self.file, timeout=60)) as connection:
                connection.execute("PRAGMA journal_mode=WAL")
        _ = self.optuna  # Opening the storage creates Optuna's tables.
        tables.metadata.create_all(self.engine)
        with self.engine.begin() as connection:
            connection.execute(tables.formats.insert().values(version=FORMAT_VERSION))


_POSTGRES_CLOCK = "SELECT extract(epoch FROM clock_timestamp())"


def _parse(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in _CONNECT_ARGUMENTS or not url.database:
        raise StackyardError(
            "STACKYARD_STORAGE must look like postgresql://USER:PASSWORD@HOST/DATABASE or "
            "sqlite:///FILE, with special characters percent-encoded."
        )
    return url
