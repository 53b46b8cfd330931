"""Where studies and runs are kept: a local folder, or shared services."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote

from ..problem.errors import StackyardError

FORMAT_VERSION = 1

# A password may hold spaces, unless what follows the colon is a port.
_URL_PASSWORD = re.compile(r"(?<=://)([^:/\s]*):(?:\S*|(?!\d+\b)[^\n@]*\S*)@")
_QUERY_PASSWORD = re.compile(r"(password=)[^&\s]+", re.IGNORECASE)


def redact(text: str) -> str:
    """Hide the passwords in any URL that `text` holds."""
    return _QUERY_PASSWORD.sub(r"\1***", _URL_PASSWORD.sub(r"\1:***@", text))


def sqlite_url(path: Path) -> str:
    # SQLAlchemy decodes the path, and ends it at a question mark.
    return "sqlite:///" + re.sub(r"[%?]", lambda match: quote(match[0]), path.as_posix())


@dataclass(frozen=True)
class Workspace:
    """A folder, and the shared services that stand in for its two databases."""

    root: Path
    shared_storage: str | None = field(default=None, repr=False)
    shared_tracking: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if _database(self.storage_url) == _database(self.tracking_uri):
            raise StackyardError(
                "STACKYARD_STORAGE and MLFLOW_TRACKING_URI name one database, where the tables "
                "of Optuna and MLflow clash. Give each a database of its own."
            )

    @classmethod
    def locate(cls) -> Self:
        """The workspace that the environment and the working directory point to."""
        return cls(
            Path(os.environ.get("STACKYARD_WORKSPACE") or ".stackyard").resolve(),
            os.environ.get("STACKYARD_STORAGE") or None,
            os.environ.get("MLFLOW_TRACKING_URI") or None,
        )

    @property
    def storage_url(self) -> str:
        return self.shared_storage or sqlite_url(self.study_database)

    @property
    def study_database(self) -> Path:
        return self.root / "optuna.db"

    @property
    def tracking_database(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def tracking_uri(self) -> str:
        return self.shared_tracking or sqlite_url(self.tracking_database)

    @property
    def artifacts(self) -> Path:
        return self.root / "artifacts"

    @property
    def tracks_locally(self) -> bool:
        """True also when MLFLOW_TRACKING_URI names this folder's file, as plain MLflow needs."""
        scheme, _, path = self.tracking_uri.partition(":///")
        return scheme == "sqlite" and Path(unquote(path)).resolve() == self.tracking_database

    @property
    def on_server(self) -> bool:
        return self.tracking_uri.startswith(("http://", "https://"))

    def uploads_table(self, data_uri: str | None) -> bool:
        """A table leaves this machine only when other machines could work on it, and need it."""
        return not data_uri and (self.tracks_locally or self.shared_storage is not None)

    def make_root(self) -> Path:
        self.root.mkdir(parents=True, exist_ok=True)
        # The folder holds users' rows, which should not reach their repository by accident.
        if not (ignore := self.root / ".gitignore").exists():
            ignore.write_text("*\n")
        return self.root


def _database(url: str) -> str:
    """What tells databases apart, without the driver, the user and ways to spell one address."""
    scheme, _, rest = url.partition("://")
    if scheme.startswith("sqlite"):
        return str(Path(unquote(rest[1:].partition("?")[0])).resolve())
    return rest.rpartition("@")[2].replace("localhost", "127.0.0.1").replace(":5432/", "/")
