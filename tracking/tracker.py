"""A connection to MLflow that keeps no global state."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from ..problem.errors import StackyardError
from .local_store import prepare_local_store
from .reaching import check_tracking
from .runs import Run
from .workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

_PAGE = 1000


class Tracker:
    def __init__(
        self, workspace: Workspace, *, create: bool = False, scratch_parent: Path | None = None
    ) -> None:
        if workspace.tracks_locally:
            if not create and not workspace.tracking_database.exists():
                raise StackyardError(
                    f"There is no workspace at {workspace.root}. Start one with "
                    "`stackyard run DATA --target COLUMN`, or set MLFLOW_TRACKING_URI."
                )
            prepare_local_store(workspace)
        else:
            check_tracking(workspace)
        self.workspace = workspace
        self._scratch_parent = scratch_parent

    @cached_property
    def client(self) -> MlflowClient:
        from mlflow import MlflowClient

        uri = self.workspace.tracking_uri
        return MlflowClient(tracking_uri=uri, registry_uri=uri)

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(
            prefix="stackyard-", dir=self._scratch_parent, ignore_cleanup_errors=True
        )

    @property
    def scratch(self) -> Path:
        """A folder for downloads that lasts until `close`."""
        return Path(self._scratch.name)

    def close(self) -> None:
        if (scratch := vars(self).pop("_scratch", None)) is not None:
            scratch.cleanup()
        if self.workspace.tracks_locally and vars(self).pop("client", None):
            from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as Models
            from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as Runs

            # MLflow would keep its connections to the file for as long as the process lives.
            for engines in (Runs._engine_map, Models._engine_map):
                if engine := engines.get(self.workspace.tracking_uri):
                    engine.dispose()

    def start_run(self, experiment_id: str, name: str, tags: Mapping[str, str]) -> Run:
        return Run.of(self, self.client.create_run(experiment_id, run_name=name, tags=dict(tags)))

    def run(self, run_id: str) -> Run:
        return Run.of(self, self.client.get_run(run_id))

    def search(
        self,
        experiment_id: str,
        tags: Mapping[str, str],
        *,
        status: str | None = None,
        order_by: Sequence[str] = ("attributes.start_time ASC",),
        limit: int | None = None,
    ) -> Iterator[Run]:
        """Runs whose tags equal `tags`. The values are Stackyard's own words and ids."""
        clauses = [f"tags.`{key}` = '{value}'" for key, value in tags.items()]
        if status:
            clauses.append(f"attributes.status = '{status}'")
        token = None
        for offset in count(0, _PAGE):
            size = _PAGE if limit is None else min(_PAGE, limit - offset)
            if size <= 0:
                return
            page = self.client.search_runs(
                [experiment_id],
                " and ".join(clauses),
                max_results=size,
                order_by=list(order_by),
                page_token=token,
            )
            yield from (Run.of(self, run) for run in page)
            if not (token := page.token):
                return
