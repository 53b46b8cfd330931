"""The settings under which Stackyard calls MLflow."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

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


def child_environment() -> dict[str, str]:
    return MLFLOW_DEFAULTS | dict(os.environ)


@contextmanager
def quiet_mlflow() -> Iterator[None]:
    """Apply the defaults and mute library chatter, then leave the process as it was."""
    added = MLFLOW_DEFAULTS.keys() - os.environ.keys()
    muted = logging.root.manager.disable
    os.environ.update({name: MLFLOW_DEFAULTS[name] for name in added})
    logging.disable(max(muted, logging.INFO))
    try:
        yield
    finally:
        logging.disable(muted)
        for name in added:
            os.environ.pop(name, None)
