"""Telling MLflow's failures apart: those to wait out, and those to report."""

import re
import sys
from http import HTTPStatus

from ..problem.errors import StackyardError
from .workspace import Workspace, redact

_LONGEST_DETAIL = 300
# How MLflow's client words a request that got no answer, or a server's failure.
_NO_ANSWER = re.compile(r"API request to |\b5\d\d Server Error|Connection(Error| broken)")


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
    if isinstance(error, ServerUnreachableError):
        return True
    status = http_status(error) or 0
    if status == HTTPStatus.INTERNAL_SERVER_ERROR and type(error).__name__ == "MlflowException":
        # The client gives this status to errors of its own too, which no waiting mends.
        return bool(_NO_ANSWER.search(str(error)))
    return status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS


def explain_tracking_failure(error: BaseException, workspace: Workspace) -> str | None:
    status = http_status(error)
    return None if status is None else explain_status(status, str(error), workspace)


def explain_status(status: int, detail: str, workspace: Workspace) -> str:
    address = redact(workspace.tracking_uri)
    match status:
        case HTTPStatus.UNAUTHORIZED:
            return (
                f"MLflow at {address} refused the login. "
                "Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
            )
        case HTTPStatus.FORBIDDEN if "Host header" in detail:
            return f"MLflow at {address} refuses this host name. Add it to its --allowed-hosts."
        case HTTPStatus.FORBIDDEN:
            return (
                f"MLflow at {address} denied access. Ask for permission on this experiment and "
                "its model, or choose another --name."
            )
        case _ if "Max retries exceeded" in detail and "ConnectionError" in detail:
            return f"No MLflow server answers at {address}."
        case _:
            return f"MLflow at {address} failed: {redact(detail)[:_LONGEST_DETAIL]}"
