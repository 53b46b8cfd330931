"""One MLflow run, with artifacts that are checked against what was uploaded."""

from __future__ import annotations

import hashlib
import math
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from .artifacts import artifacts_at
from .failures import DamagedArtifactError

if TYPE_CHECKING:
    from mlflow.entities import Run as MlflowRun
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

    from .tracker import Tracker

KIND = "stackyard.kind"
REVISION = "stackyard.revision"
STATE = "stackyard.state"
PARENT = "mlflow.parentRunId"
NOTE = "mlflow.note.content"
_CHECKSUM = "stackyard.sha256."

Ending = Literal["FINISHED", "FAILED", "KILLED"]


@dataclass(eq=False)
class Run:
    tracker: Tracker
    id: str
    experiment_id: str
    name: str
    status: str
    started: float
    ended: float | None
    artifact_uri: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float]

    @classmethod
    def of(cls, tracker: Tracker, run: MlflowRun) -> Self:
        info, data = run.info, run.data
        return cls(
            tracker,
            info.run_id,
            info.experiment_id,
            info.run_name,
            info.status,
            info.start_time / 1000,
            info.end_time and info.end_time / 1000,
            info.artifact_uri,
            dict(data.tags),
            dict(data.params),
            dict(data.metrics),
        )

    def log(
        self,
        *,
        params: Mapping[str, object] | None = None,
        metrics: Mapping[str, float] | None = None,
        series: Mapping[str, Sequence[float]] | None = None,
        tags: Mapping[str, str] | None = None,
        step: int = 0,
    ) -> None:
        """Log everything in one request. Each of `series` is a metric with a step per value."""
        from mlflow.entities import Metric, Param, RunTag

        now = int(time.time() * 1000)
        points = [(key, value, now, step) for key, value in (metrics or {}).items()]
        # MLflow drops a repeated point only if its time is the same too.
        began = round(self.started * 1000)
        for key, values in (series or {}).items():
            points += [(key, value, began, index) for index, value in enumerate(values)]
        self.tracker.client.log_batch(
            self.id,
            # MLflow would store an infinity as 1.8e308, and rank it first.
            [Metric(*point) for point in points if math.isfinite(point[1])],
            [Param(key, str(value)) for key, value in (params or {}).items()],
            [RunTag(key, value) for key, value in (tags or {}).items()],
            synchronous=True,
        )
        self.tags.update(tags or {})
        self.params.update({key: str(value) for key, value in (params or {}).items()})
        self.metrics.update(metrics or {})

    def end(self, status: Ending = "FINISHED") -> None:
        self.tracker.client.set_terminated(self.id, status)
        self.status = status

    def rename(self, name: str) -> None:
        self.tracker.client.update_run(self.id, name=name)
        self.name = name

    def delete(self) -> None:
        """Hide the run, as the MLflow UI's button does. Its files stay."""
        self.tracker.client.delete_run(self.id)

    def upload(self, *paths: Path) -> None:
        """Store files and folders under their own names, then record their checksums."""
        artifacts = self._artifacts()
        for path in paths:
            if path.is_dir():
                artifacts.log_artifacts(str(path), path.name)
            else:
                artifacts.log_artifact(str(path))
        self.log(tags={_CHECKSUM + path.name: checksum(path) for path in paths})

    def has(self, name: str) -> bool:
        return _CHECKSUM + name in self.tags

    def fetch(self, name: str) -> Path:
        """A local path, to be read only, of an artifact that is exactly as it was uploaded."""
        damaged = DamagedArtifactError(f"{name} of run {self.name} is missing or was altered.")
        if not self.has(name):
            raise damaged
        expected = self.tags[_CHECKSUM + name]
        if (cached := self.tracker.scratch / expected).exists():
            return cached / name
        path = self._download(name)
        if path is None or checksum(path) != expected:
            raise damaged
        if path.is_relative_to(self.tracker.scratch):
            return path.parent.rename(cached) / name
        return path

    def discard(self, name: str) -> None:
        """Delete an artifact. The record goes first, so no reader trusts half a deletion."""
        self.tracker.client.delete_tag(self.id, _CHECKSUM + name)
        del self.tags[_CHECKSUM + name]
        self._artifacts().delete_artifacts(name)

    def _artifacts(self) -> ArtifactRepository:
        return artifacts_at(self.tracker, self.artifact_uri)

    def _download(self, name: str) -> Path | None:
        # Listed first: a server answers 500 for a missing file, which the client retries for long.
        artifacts = self._artifacts()
        entry = next((each for each in artifacts.list_artifacts(None) if each.path == name), None)
        if entry is None:
            return None
        if self.artifact_uri.startswith("file:"):
            # Given no destination, a local store hands out its own file instead of a copy.
            return Path(artifacts.download_artifacts(name, None))
        folder = tempfile.mkdtemp(dir=self.tracker.scratch)
        if entry.is_dir:
            artifacts.download_artifacts(name, folder)
        else:
            # What every store implements. `download_artifacts` would list a second time.
            artifacts._download_file(name, str(Path(folder, name)))
        return Path(folder, name)


def checksum(path: Path) -> str:
    """SHA-256 over the names and contents of a file or a folder."""
    files = path.rglob("*") if path.is_dir() else [path]
    by_name = {file.relative_to(path.parent).as_posix(): file for file in files if file.is_file()}
    digest = hashlib.sha256()
    for name, file in sorted(by_name.items()):
        # Python leaves bytecode beside a model's code when MLflow loads it in place.
        if "__pycache__" not in name.split("/"):
            with file.open("rb") as stream:
                digest.update(name.encode() + hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
