"""Opening the MLflow UI on an experiment."""

from collections.abc import Callable
from urllib.parse import urlsplit

from ..problem.errors import StackyardError
from ..tracking.experiments import experiment_names
from ..tracking.ui_server import ui_server
from ..tracking.ui_view import scored_runs_page
from ..tracking.workspace import redact
from .observer import Observer
from .services import connect


def browse(
    name: str | None, port: int | None, observer: Observer, show: Callable[[str, bool], None]
) -> None:
    """Give `show` the link, and whether a server was started. That one runs until interrupted."""
    with connect() as services:
        workspace = services.workspace
        if name is None and len(experiment_names(services.tracker)) > 1:
            page = "#/experiments?workflowType=machine_learning"
        else:
            page = scored_runs_page(services.experiment(name))
        if workspace.on_server:
            show(f"{without_login(workspace.tracking_uri).rstrip('/')}/{page}", False)
            return
        observer.stage("Starting the MLflow UI")
        with ui_server(workspace, port) as (address, server):
            show(f"{address}/{page}", True)
            code = server.wait()
        raise StackyardError(f"The MLflow server ended with code {code}. Repeat the command.")


def without_login(url: str) -> str:
    parts = urlsplit(url)
    return redact(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl())
