"""MLflow's own server, on loopback, for browsing a workspace."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from ..problem.errors import StackyardError
from .environment import child_environment
from .workspace import Workspace, redact

_HOST = "127.0.0.1"
_USUAL_PORT = 5000
_STARTUP_SECONDS = 120


@contextmanager
def ui_server(
    workspace: Workspace, port: int | None
) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Yields the address once the server answers, and its process."""
    port = _free_port(port)
    command = [sys.executable, "-m", "mlflow", "server", "--host", _HOST, "--port", str(port)]
    # The defaults start 16 processes. A password goes in the environment, where `ps` cannot see.
    environment = child_environment() | {
        "MLFLOW_BACKEND_STORE_URI": workspace.tracking_uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        # Also for the child that MLflow starts: the user's folder must not shadow a library.
        "PYTHONSAFEPATH": "1",
    }
    command += ["--workers", "1", "--no-serve-artifacts"]
    command += ["--default-artifact-root", workspace.artifacts.as_uri()]
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        children: list[psutil.Process] = []
        try:
            give_up = time.monotonic() + _STARTUP_SECONDS
            while not _answers(port):
                if server.poll() is not None or time.monotonic() > give_up:
                    log.seek(0)
                    last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                    raise StackyardError(f"The MLflow server did not start: {redact(last)}")
                time.sleep(0.2)
            # Noted now, because they cannot be found once their parent has died.
            children = _children(server)
            yield f"http://{_HOST}:{port}", server
        finally:
            for child in {*children, *_children(server)}:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            server.kill()
            server.wait()


def _free_port(wanted: int | None) -> int:
    for port in [_USUAL_PORT, 0] if wanted is None else [wanted]:
        with suppress(OSError, OverflowError), socket.create_server((_HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise StackyardError(f"Port {wanted} cannot be used. Choose another with --port.")


def _answers(port: int) -> bool:
    with suppress(OSError), socket.create_connection((_HOST, port), timeout=1):
        return True
    return False


def _children(server: subprocess.Popen[bytes]) -> list[psutil.Process]:
    """`mlflow server` runs the real server as its child."""
    with suppress(psutil.NoSuchProcess):
        if server.poll() is None:
            return list(psutil.Process(server.pid).children(recursive=True))
    return []
