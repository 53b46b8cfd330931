"""Telling MLflow's failures apart: those to wait out, and those to report."""

import sys
from http import HTTPStatus

from ..problem.errors import StackyardError
from .workspace import Workspace, redact

_LONGEST_DETAIL = 300


class ServerUnreachableError(StackyardError):
    """A server does not answer. Commands report it; workers wait."""


class DamagedArtifactError(StackyardError):
    """An artifact is missing, or is not what was uploaded."""


def http_status(error: BaseException) -> int | None:
    """The status behind an error from MLflow's client, or None for any other error."""
    if "mlflow" not in sys.modules:
        return None
    from mlflow.exceptions import MlflowException
    from requests import RequestException

    if isinstance(error, MlflowException):
        return int(error.get_http_status_code())
    if isinstance(error, RequestException):
        answer = error.response
        return HTTPStatus.SERVICE_UNAVAILABLE if answer is None else answer.status_code
    return None


def is_tracking_outage(error: BaseException) -> bool:
    status = http_status(error) or 0
    return isinstance(error, ServerUnreachableError) or status >= HTTPStatus.INTERNAL_SERVER_ERROR


def explain_tracking_failure(error: BaseException, workspace: Workspace) -> str | None:
    address = redact(workspace.tracking_uri)
    match http_status(error):
        case None:
            return None
        case HTTPStatus.UNAUTHORIZED:
            return (
                f"MLflow at {address} refused the login. "
                "Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
            )
        case HTTPStatus.FORBIDDEN:
            return (
                f"MLflow at {address} denied access. Ask for permission on this experiment and "
                "its model, and check that the server's --allowed-hosts has this address."
            )
        case _:
            return f"MLflow at {address} failed: {redact(str(error))[:_LONGEST_DETAIL]}"
