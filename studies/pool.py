"""This machine's workers, as their parent sees them."""

from __future__ import annotations

import json
import logging
import pickle
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, Literal, Self, cast

import psutil

from ..problem.errors import StackyardError
from ..tracking.environment import child_environment
from ..tracking.workspace import redact
from .fork_server import EVENT
from .worker_process import kill_descendants

if TYPE_CHECKING:
    from .worker import Job

_THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)
# Workers wait out an outage themselves, say so, and notice its end sooner than MLflow would.
_WORKER_SETTINGS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"}
_STOP_SECONDS = 1.5
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exit:
    """A worker's end. Unless it was done, it has been replaced. `error` says why it gave up."""

    worker: str
    code: int
    cause: Literal["done", "died", "hung", "suspended"]
    error: str


@dataclass(frozen=True)
class Waiting:
    """A worker has begun to wait for a server."""

    reason: str


class Pool:
    """Created early, so that the workers' imports overlap with reading the table.

    `workers` has every worker that was started and has not been struck off.
    """

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.workers: dict[str, psutil.Process | None] = {}
        self._events: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._last_output: deque[bytes] = deque(maxlen=1)
        settings = _WORKER_SETTINGS | dict.fromkeys(_THREAD_SETTINGS, str(threads))
        self._process = self._launch(child_environment() | settings)
        self._input = cast(IO[bytes], self._process.stdin)
        self._serving = self.finished = False
        threading.Thread(target=self._listen, daemon=True).start()

    def _launch(self, environment: dict[str, str]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            # -P keeps a user's random.py or email.py from shadowing the standard library.
            [sys.executable, "-P", "-m", "stackyard.studies.fork_server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, job: Job) -> None:
        import cloudpickle

        with suppress(BrokenPipeError):  # `news` says why the server is gone.
            pickle.dump(sys.path, self._input)
            cloudpickle.dump(job, self._input)
            self._input.flush()

    def news(self, timeout: float) -> Iterator[Exit | Waiting]:
        """Wait up to `timeout` for the first, and yield all that there is."""
        while not self.finished:
            try:
                event = self._events.get(timeout=timeout)
            except queue.Empty:
                if not self._process.poll():
                    return
                event = {"ended": False}
            timeout = 0
            if "worker" in event:
                yield Exit(**event)
            elif "waiting" in event:
                yield Waiting(event["waiting"])
            elif event.get("ended"):
                self.finished = True
            else:
                raise StackyardError(event.get("failed") or self._describe_crash())

    def awake(self) -> list[str]:
        """The workers that have neither ended nor been suspended."""
        found = []
        for worker, process in list(self.workers.items()):
            with suppress(psutil.Error):
                if process and process.status() != psutil.STATUS_STOPPED:
                    found.append(worker)
        return found

    def stop(self) -> None:
        """End every process."""
        if not self._serving:
            self._process.kill()
        with suppress(OSError):
            self._input.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_SECONDS)
        # The server has seen to its workers, unless it is stuck or was killed.
        for process in filter(None, list(self.workers.values())):
            kill_descendants(process)
            with suppress(psutil.Error):
                process.kill()
        self._process.kill()
        self._process.wait()

    def _describe_crash(self) -> str:
        code = self._process.wait()
        detail = redact(b"".join(self._last_output).decode(errors="replace").strip())
        return f"The workers' parent process ended with code {code}. {detail}".strip()

    def _listen(self) -> None:
        with cast(IO[bytes], self._process.stdout) as output:
            for line in output:
                if line.startswith(EVENT):
                    self._receive(json.loads(line.removeprefix(EVENT)))
                elif line.strip():
                    self._last_output.append(line)
                    _log.debug("%s", redact(line.decode(errors="replace").rstrip()))
        self._events.put({"ended": False})

    def _receive(self, event: dict[str, Any]) -> None:
        if worker := event.get("started"):
            self._serving, process = True, None
            with suppress(psutil.Error):
                process = psutil.Process(event["pid"])
            self.workers[worker] = process
        else:
            self._events.put(event)
