"""The connections that a workflow uses, opened on demand and closed together."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from ..problem.errors import StackyardError
from ..studies.database import Database
from ..studies.ledger import Ledger
from ..studies.outages import explain
from ..tracking.environment import quiet_mlflow
from ..tracking.experiments import Experiment
from ..tracking.tracker import Tracker
from ..tracking.workspace import Workspace


class Services:
    def __init__(self, workspace: Workspace, *, create: bool) -> None:
        self.workspace = workspace
        self._create = create

    @cached_property
    def tracker(self) -> Tracker:
        return Tracker(self.workspace, create=self._create)

    @cached_property
    def ledger(self) -> Ledger:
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
                raise StackyardError(message) from error
            raise
        finally:
            services.close()
