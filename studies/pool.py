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
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Self, cast

import psutil

from ..problem.errors import StackyardError
from ..tracking.environment import child_environment
from ..tracking.workspace import redact
from .fork_server import EVENT

if TYPE_CHECKING:
    from .worker import Job

_THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)
_STOP_SECONDS = 2
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exit:
    """A worker's end. `error` is set when it gave up, and was not replaced."""

    worker: str
    code: int
    error: str | None


class Pool:
    """Created early, so that the workers' imports overlap with reading the table."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.workers: dict[str, int] = {}
        self._events: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._last_output: deque[bytes] = deque(maxlen=1)
        self._process = subprocess.Popen(
            # -P keeps a user's random.py or email.py from shadowing the standard library.
            [sys.executable, "-P", "-m", "stackyard.studies.fork_server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=child_environment() | dict.fromkeys(_THREAD_SETTINGS, str(threads)),
        )
        self._input = cast(IO[bytes], self._process.stdin)
        self._started = self.finished = False
        threading.Thread(target=self._listen, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, job: Job) -> None:
        import cloudpickle

        self._started = True
        with suppress(BrokenPipeError):  # `exits` says why the server is gone.
            pickle.dump(sys.path, self._input)
            cloudpickle.dump(job, self._input)
            self._input.flush()

    def exits(self, timeout: float) -> list[Exit]:
        """Wait up to `timeout` for news, and return the workers that have ended."""
        try:
            line = self._events.get(timeout=timeout)
        except queue.Empty:
            return []
        if line is None:
            self.finished = True
            if self._process.wait():
                detail = redact(b"".join(self._last_output).decode(errors="replace").strip())
                raise StackyardError(
                    f"The workers' parent process ended with code {self._process.returncode}. "
                    f"{detail}".strip()
                )
            return []
        event = json.loads(line)
        if "exit_code" not in event:
            self.workers[event["worker"]] = event["pid"]
            return self.exits(0)
        del self.workers[event["worker"]]
        return [Exit(event["worker"], event["exit_code"], event["error"]), *self.exits(0)]

    def kill(self, worker: str) -> None:
        """Kill one worker, which is then replaced."""
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.workers[worker])
            if process.ppid() == self._process.pid or sys.platform == "win32":
                process.kill()

    def stop(self) -> list[str]:
        """End every process, and return the workers whose end has not been reported."""
        if not self._started:
            self._process.kill()
        with suppress(OSError):
            self._input.close()
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            for process in psutil.Process(self._process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self._process.kill()
            self._process.wait()
        while not self._events.empty():
            if line := self._events.get():
                event = json.loads(line)
                self.workers[event["worker"]] = event["pid"]
        return list(self.workers)

    def _listen(self) -> None:
        with cast(IO[bytes], self._process.stdout) as output:
            for line in output:
                if line.startswith(EVENT):
                    self._events.put(line.removeprefix(EVENT))
                elif line.strip():
                    self._last_output.append(line)
                    _log.debug("%s", redact(line.decode(errors="replace").rstrip()))
        self._events.put(None)
