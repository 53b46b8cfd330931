"""The settings under which Stackyard calls MLflow."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow would copy a uv.lock from the working directory into the model.
    "MLFLOW_UV_AUTO_DETECT": "false",
    # About 30 s, which outlasts a restart. MLflow's own default is silent for four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "5",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
}

_turn = threading.Lock()
_inside: set[object] = set()
_undo = ExitStack()


def child_environment() -> dict[str, str]:
    return MLFLOW_DEFAULTS | dict(os.environ)


@contextmanager
def quiet_mlflow() -> Iterator[None]:
    """Apply the defaults and mute library chatter, then leave the process as it was.

    The settings are the whole process's, so they hold until the last thread has left.
    """
    this = object()
    with _turn:
        if not _inside:
            _undo.enter_context(_applied())
        _inside.add(this)
    try:
        yield
    finally:
        with _turn:
            _inside.remove(this)
            if not _inside:
                _undo.close()


@contextmanager
def _applied() -> Iterator[None]:
    added = MLFLOW_DEFAULTS.keys() - os.environ.keys()
    muted = logging.root.manager.disable
    # The caller's autologging would record our stackers and retrained members as their runs.
    autologging = sys.modules.get("mlflow.utils.autologging_utils")
    os.environ.update({name: MLFLOW_DEFAULTS[name] for name in added})
    logging.disable(max(muted, logging.INFO))
    try:
        with autologging.disable_autologging() if autologging else nullcontext():
            yield
    finally:
        logging.disable(muted)
        for name in added:
            os.environ.pop(name, None)
