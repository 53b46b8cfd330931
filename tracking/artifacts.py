"""Stored files as they are, without the checksums that `Run` keeps."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

    from .tracker import Tracker


def artifacts_at(tracker: Tracker, uri: str) -> ArtifactRepository:
    # The client's own lookup is cached by run id, which a copied workspace shares.
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    server = tracker.workspace.tracking_uri
    return get_artifact_repository(uri, server, server)


def sizes(store: ArtifactRepository, folder: str | None = None) -> dict[str, int]:
    """The bytes of each entry in a folder."""
    return {
        entry.path: sum(sizes(store, entry.path).values()) if entry.is_dir else entry.file_size or 0
        for entry in store.list_artifacts(folder)
    }
