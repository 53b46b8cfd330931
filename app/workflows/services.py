"""The connections that a workflow uses, opened on demand and closed together."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from ..problem.errors import StackyardError
from ..studies.database import Database, check_storage, grace_seconds
from ..studies.ledger import Ledger
from ..studies.outages import explain
from ..tracking.environment import quiet_mlflow
from ..tracking.experiments import Experiment
from ..tracking.reaching import check_tracking
from ..tracking.tracker import Tracker
from ..tracking.workspace import Workspace, redact


class Services:
    """Nothing is created before both addresses are known to work."""

    def __init__(self, workspace: Workspace, *, create: bool) -> None:
        self.workspace = workspace
        self._create = create

    @cached_property
    def tracker(self) -> Tracker:
        if self._create:
            grace_seconds()
            if self.workspace.shared_storage:
                check_storage(self.workspace)
        return Tracker(self.workspace, create=self._create)

    @cached_property
    def ledger(self) -> Ledger:
        _ = self.tracker
        return Ledger(Database(self.workspace))

    def experiment(self, name: str | None) -> Experiment:
        return Experiment.open(self.tracker, name)

    def close(self) -> None:
        if "tracker" in vars(self):
            self.tracker.close()
        if "ledger" in vars(self):
            self.ledger.database.close()


@contextmanager
def connect(workspace: Workspace | None = None, *, create: bool = False) -> Iterator[Services]:
    """Failures of a disk or a server leave the block as a `StackyardError` with no password."""
    services = Services(workspace or Workspace.locate(), create=create)
    with quiet_mlflow():
        try:
            yield services
        except StackyardError:
            raise
        except Exception as error:
            if message := explain(error, services.workspace):
                trace = "".join(traceback.format_exception(error))
                raise StackyardError(message) from (error if redact(trace) == trace else None)
            raise
        finally:
            services.close()


def check_addresses(workspace: Workspace) -> None:
    """Fail on a wrong address or password now, not after a long read of the table."""
    with connect(workspace):
        if workspace.shared_storage:
            check_storage(workspace)
        if not workspace.tracks_locally:
            check_tracking(workspace)
