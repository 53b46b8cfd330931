"""Checking an address before it is used: MLflow would retry a wrong one for minutes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from ..problem.errors import StackyardError
from .failures import ServerUnreachableError, explain_status
from .workspace import Workspace, redact

if TYPE_CHECKING:
    import sqlalchemy as sa

CONNECT_SECONDS = 2
# A server that has accepted the connection is at the right address, and may just be busy.
_ANSWER_SECONDS = 20
_SQL_SCHEMES = ("postgresql", "mysql", "mssql", "sqlite")
# Addresses that MLflow or its plug-ins take without a scheme.
_HOSTED = ("databricks", "arn:")


def check_tracking(workspace: Workspace) -> None:
    uri = workspace.tracking_uri
    if workspace.on_server:
        _check_server(workspace)
    elif uri.startswith(_SQL_SCHEMES):
        _check_database(uri)
    elif "://" not in uri and not uri.startswith(_HOSTED):
        raise StackyardError(
            "MLFLOW_TRACKING_URI must look like http://HOST:PORT, or be a database URL. "
            "Unset it to use the local workspace."
        )


def parse_database_url(text: str, setting: str) -> sa.URL:
    import sqlalchemy as sa

    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # After a bare @, the rest of a password is read as the host, and errors would show it.
    if url is None or (url.host and "@" in f"{url.host}{url.database}"):
        raise StackyardError(
            f"{setting} must look like postgresql://USER:PASSWORD@HOST/DATABASE or "
            "sqlite:///FILE, with special characters percent-encoded."
        )
    return url


@contextmanager
def first_connection(engine: sa.Engine, setting: str) -> Iterator[sa.Connection]:
    import sqlalchemy as sa

    try:
        connection = engine.connect()
    except sa.exc.OperationalError as error:
        detail = redact(str(error.orig)).splitlines()[0].rstrip(".")
        raise ServerUnreachableError(
            f"Cannot connect to {redact(str(engine.url))}: {detail}. Check {setting}."
        ) from error
    with connection:
        yield connection


def _check_database(uri: str) -> None:
    import sqlalchemy as sa

    url = parse_database_url(uri, "MLFLOW_TRACKING_URI")
    if url.get_backend_name() == "sqlite":
        return
    postgres = url.get_backend_name() == "postgresql"
    arguments = {"connect_timeout": CONNECT_SECONDS} if postgres else {}
    engine = sa.create_engine(url, connect_args=arguments, poolclass=sa.NullPool)
    with first_connection(engine, "MLFLOW_TRACKING_URI") as connection:
        if sa.inspect(connection).has_table("study_directions"):
            raise StackyardError(
                "MLFLOW_TRACKING_URI names Optuna's database, where the tables of Optuna and "
                "MLflow clash. Give MLflow a database of its own."
            )


def _check_server(workspace: Workspace) -> None:
    """Makes an empty search, since /health answers under any login and host name."""
    from mlflow.exceptions import MlflowException
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    address = redact(workspace.tracking_uri)
    timeout: Any = (CONNECT_SECONDS, _ANSWER_SECONDS)
    try:
        answer = http_request(
            get_default_host_creds(workspace.tracking_uri),
            "/api/2.0/mlflow/experiments/search",
            "GET",
            params={"max_results": "1", "filter": "name = '/'"},
            max_retries=0,
            raise_on_status=False,
            timeout=timeout,
        )
    except MlflowException as error:
        fix = "MLFLOW_TRACKING_SERVER_CERT_PATH" if "CERTIFICATE" in str(error) else None
        # MLflow's error holds the whole address, password included.
        raise ServerUnreachableError(
            f"No MLflow server answers at {address}. Check {fix or 'MLFLOW_TRACKING_URI'}."
        ) from None
    status = answer.status_code
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise ServerUnreachableError(f"MLflow at {address} is failing, with status {status}.")
    if status == HTTPStatus.UNAUTHORIZED or "Host header" in answer.text:
        raise StackyardError(explain_status(status, answer.text, workspace))
    if not answer.ok or "json" not in answer.headers.get("Content-Type", ""):
        raise StackyardError(
            f"{address} does not answer as an MLflow server does (status {status}). "
            "Check MLFLOW_TRACKING_URI."
        )
