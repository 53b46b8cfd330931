"""The SQLite file behind a local workspace's MLflow: made atomically, and free to move."""

import shutil
import sqlite3
from contextlib import closing

from filelock import FileLock

from ..problem.errors import check_format
from .workspace import FORMAT_VERSION, Workspace, sqlite_url

# Every column in which MLflow records an absolute artifact location.
_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def prepare_local_store(workspace: Workspace) -> None:
    if not workspace.tracking_database.exists():
        with FileLock(workspace.make_root() / "mlflow.lock"):
            if not workspace.tracking_database.exists():
                _create(workspace)
    _follow_move(workspace)


def _create(workspace: Workspace) -> None:
    """Build under another name, since a kill during MLflow's migrations ruins the file."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    folder = workspace.root / "setup"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    draft = folder / "mlflow.db"
    artifacts = workspace.artifacts.as_uri()
    SqlAlchemyStore(sqlite_url(draft), artifacts).engine.dispose()
    with closing(sqlite3.connect(draft)) as database, database:
        database.execute("PRAGMA journal_mode=WAL")
        database.execute("CREATE TABLE stackyard_workspace (format INTEGER, artifacts TEXT)")
        database.execute(
            "INSERT INTO stackyard_workspace VALUES (?, ?)", (FORMAT_VERSION, artifacts)
        )
    draft.replace(workspace.tracking_database)
    shutil.rmtree(folder)


def _follow_move(workspace: Workspace) -> None:
    here = workspace.artifacts.as_uri()
    with closing(sqlite3.connect(workspace.tracking_database, timeout=60)) as database, database:
        version, recorded = database.execute("SELECT * FROM stackyard_workspace").fetchone()
        check_format(f"The workspace {workspace.root}", version, FORMAT_VERSION)
        if recorded == here:
            return
        # Of several commands that find the move at once, only the first rewrites.
        moved = database.execute(
            "UPDATE stackyard_workspace SET artifacts = ? WHERE artifacts = ?", (here, recorded)
        )
        if moved.rowcount:
            for table, column in _LOCATIONS:
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": recorded, "new": here},
                )
