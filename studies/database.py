"""The SQL database that Optuna and the ledger share: connecting, locking and first-time set-up."""

from __future__ import annotations

import hashlib
import os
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
from ..tracking.reaching import CONNECT_SECONDS, first_connection, parse_database_url
from ..tracking.workspace import FORMAT_VERSION, Workspace
from . import tables

if TYPE_CHECKING:
    from optuna.storages import RDBStorage

_SETTING = "STACKYARD_STORAGE"
_CONNECT_ARGUMENTS: dict[str, dict[str, Any]] = {
    "sqlite": {"timeout": 60},
    "postgresql": {
        "connect_timeout": CONNECT_SECONDS,
        "keepalives_idle": 20,
        "keepalives_interval": 5,
        "tcp_user_timeout": 60_000,
    },
}
_POSTGRES_CLOCK = sa.text(
    "SELECT extract(epoch FROM clock_timestamp()), extract(epoch FROM pg_postmaster_start_time())"
)


def grace_seconds() -> float:
    """How long a worker may be silent before its trial is given to another."""
    text = os.environ.get("STACKYARD_GRACE_SECONDS") or "30"
    if not text.isdecimal() or not 2 <= int(text) <= 86_400:
        raise StackyardError("STACKYARD_GRACE_SECONDS must be a whole number from 2 to 86400.")
    return float(text)


def check_storage(workspace: Workspace) -> None:
    """Fail if the shared database cannot be used, without writing anything."""
    url = _parse(workspace.storage_url)
    if url.get_backend_name() != "sqlite" or Path(str(url.database)).exists():
        engine = sa.create_engine(url, poolclass=sa.NullPool, **_engine_options(url))
        with first_connection(engine, _SETTING) as connection:
            _stored_format(connection)


class Database:
    """`up_since` is when the server last started, on the clock of `now`."""

    def __init__(self, workspace: Workspace) -> None:
        self._url = url = _parse(workspace.storage_url)
        local = url.get_backend_name() == "sqlite"
        self.file = Path(str(url.database)).resolve() if local else None
        self.engine = sa.create_engine(url, **_engine_options(url))
        self._limit_sessions(self.engine)
        self._clock_offset = self.up_since = 0.0
        if workspace.shared_storage is None:
            workspace.make_root()
        with first_connection(self.engine, _SETTING) as connection:
            is_set_up = _stored_format(connection) is not None
            if not local:
                now, self.up_since = map(float, connection.execute(_POSTGRES_CLOCK).one())
                self._clock_offset = now - time.time()
        if not is_set_up:
            self._set_up()

    def now(self) -> float:
        """Seconds by the database's clock, which all machines can agree on."""
        return time.time() + self._clock_offset

    @cached_property
    def optuna(self) -> RDBStorage:
        return self._open_optuna(create=False)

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
                connection.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = 0"))
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
                yield

    def close(self) -> None:
        self.engine.dispose()
        if "optuna" in vars(self):
            self.optuna.engine.dispose()

    def _open_optuna(self, *, create: bool) -> RDBStorage:
        from optuna.storages import RDBStorage

        url = self._url.render_as_string(hide_password=False)
        storage = RDBStorage(url, _engine_options(self._url), skip_table_creation=not create)
        storage.engine.dispose()  # Opening takes two connections, and a worker needs one.
        self._limit_sessions(storage.engine)
        return storage

    def _limit_sessions(self, engine: sa.Engine) -> None:
        """Have PostgreSQL free the locks of a machine that sleeps or vanishes while it has them."""
        settings = (
            f"SET idle_in_transaction_session_timeout = '{grace_seconds():.0f}s'; "
            "SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 5"
        )

        def limit(connection: Any, record: Any, _proxy: object) -> None:
            if not record.info.get("limited"):
                connection.execute(settings)
                connection.commit()
                record.info["limited"] = True

        if not self.file:
            sa.event.listen(engine, "checkout", limit)

    def _set_up(self) -> None:
        """Each step can be repeated, and the format row comes last, so a kill does no harm."""
        with self.lock("schema"):
            with self.engine.connect() as connection:
                if _stored_format(connection) is not None:
                    return
            if self.file:
                with closing(sqlite3.connect(self.file, timeout=60)) as database:
                    database.execute("PRAGMA journal_mode=WAL")
            self.optuna = self._open_optuna(create=True)
            tables.metadata.create_all(self.engine)
            with self.engine.begin() as connection:
                connection.execute(tables.formats.insert().values(version=FORMAT_VERSION))


def _stored_format(connection: sa.Connection) -> int | None:
    """None for a database that is yet to be set up. Refuses one that must not be used."""
    names = sa.inspect(connection).get_table_names()
    if tables.formats.name in names:
        version: int | None = connection.execute(tables.formats.select()).scalar()
        check_format("The study database", version or 0, FORMAT_VERSION)
        return version
    if "latest_metrics" in names:
        raise StackyardError(
            f"{_SETTING} names MLflow's database, where the tables of Optuna and MLflow clash. "
            "Give Optuna a database of its own."
        )
    return None


def _engine_options(url: sa.URL) -> dict[str, Any]:
    backend = url.get_backend_name()
    # What the URL itself sets, such as a longer connect_timeout, wins.
    arguments = {k: v for k, v in _CONNECT_ARGUMENTS[backend].items() if k not in url.query}
    return {"connect_args": arguments, "pool_pre_ping": backend != "sqlite"}


def _parse(text: str) -> sa.URL:
    url = parse_database_url(text, _SETTING)
    if url.get_backend_name() in ("postgres", "postgresql"):
        # Whichever driver a team's URL names, this is the one that the extra installs.
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise StackyardError(f"{_SETTING} must name a PostgreSQL database or a SQLite file.")
    return url
