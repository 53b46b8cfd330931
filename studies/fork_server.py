"""The process that imports the libraries once and starts workers from itself.

It only ever imports, so forking it is safe, and a dead worker is replaced in milliseconds. Being
a program of its own, it needs no `__main__` guard in the user's script. It reads one job from
standard input, reports on standard output, and kills its workers when its input closes.
"""

from __future__ import annotations

import gc
import json
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import time
import uuid
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import psutil

from .worker_process import News, Parcel, kill_descendants, prepare_process, run_worker

if TYPE_CHECKING:
    from .worker import Job

EVENT = b"stackyard-event "

_PRELOADED = (
    "stackyard.studies.worker",
    "mlflow.store.tracking.sqlalchemy_store",
    "optuna.storages._rdb.storage",
    "lightgbm",
)
_POLL_SECONDS = 0.25


class _Child:
    """One worker process. `fitting` and `suspended` are the seconds for which it has been so."""

    def __init__(self, parcel: Parcel, scratch: Path) -> None:
        # macOS's system libraries do not survive a fork, and Windows has none.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self.id = uuid.uuid4().hex
        self.scratch = scratch / self.id
        self.scratch.mkdir()
        self.news, writer = context.Pipe(duplex=False)
        arguments = (parcel, self.id, self.scratch, writer)
        self.process = context.Process(target=run_worker, args=arguments)
        with writer:
            self.process.start()
        self._handle = psutil.Process(self.process.pid)
        self.fitting: float | None = None
        self.suspended = 0.0
        self.cause, self.error = "died", ""

    def listen(self) -> None:
        with suppress(EOFError, OSError):
            while self.news.poll():
                news, text = self.news.recv()
                if news in (News.FITTING, News.FITTED):
                    self.fitting = 0.0 if news is News.FITTING else None
                elif news is News.WAITING:
                    _report(waiting=text)
                else:
                    self.cause, self.error = "done", text

    def age(self, seconds: float) -> None:
        with suppress(psutil.Error):
            stopped = self._handle.status() == psutil.STATUS_STOPPED
            self.suspended = self.suspended + seconds if stopped else 0.0
            if self.fitting is not None and not stopped:
                self.fitting += seconds

    def kill(self, cause: str) -> None:
        self.cause = cause
        kill_descendants(self._handle)
        self.process.kill()


class _Server:
    """It uses no database, so it ends a hung worker whatever that has locked or is waiting for."""

    def __init__(self, job: Job) -> None:
        from .database import grace_seconds

        self._parcel = Parcel(job)
        self._timeout, self._grace = job.budget.trial_timeout, grace_seconds()
        self._scratch = Path(tempfile.mkdtemp(prefix="stackyard-"))
        self._children: list[_Child] = []
        self._changing = threading.Lock()

    def serve(self) -> NoReturn:
        threading.Thread(target=self._end_with_input, daemon=True).start()
        try:
            for _ in range(self._parcel.job.workers):
                with self._changing:
                    self._start_worker()
            while self._children:
                began = time.monotonic()
                wait([child.news for child in self._children], _POLL_SECONDS)
                # Time for which this process was itself suspended counts against no one.
                elapsed = min(time.monotonic() - began, 2 * _POLL_SECONDS)
                with self._changing:
                    for child in list(self._children):
                        self._look_after(child, elapsed)
        except Exception as error:
            from .outages import describe

            _report(failed=describe(error, self._parcel.job.workspace))
        finally:
            self._end()

    def _start_worker(self) -> None:
        self._children.append(child := _Child(self._parcel, self._scratch))
        _report(started=child.id, pid=child.process.pid)

    def _look_after(self, child: _Child, elapsed: float) -> None:
        code = child.process.exitcode
        child.listen()
        if code is None:
            child.age(elapsed)
            if (child.fitting or 0) > self._timeout:
                child.kill("hung")
            elif child.suspended > self._grace:
                child.kill("suspended")
            return
        self._children.remove(child)
        child.news.close()
        shutil.rmtree(child.scratch, ignore_errors=True)
        _report(worker=child.id, code=code, cause=child.cause, error=child.error)
        if child.cause != "done":
            self._start_worker()

    def _end_with_input(self) -> NoReturn:
        os.read(sys.stdin.fileno(), 1)
        self._end()

    def _end(self) -> NoReturn:
        with self._changing:
            kill_descendants(psutil.Process())
            for child in self._children:
                child.process.join()
            shutil.rmtree(self._scratch, ignore_errors=True)
            with suppress(OSError):
                _report(ended=True)
            os._exit(0)


def _report(**event: object) -> None:
    # The new line before it sets the event apart from anything that a plug-in printed.
    os.write(sys.stdout.fileno(), b"\n" + EVENT + json.dumps(event).encode() + b"\n")


def main() -> None:
    prepare_process()
    # Schedulers send it to every process. The command gets it too, and closes the input.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    gc.disable()
    for module in _PRELOADED:
        import_module(module)
    # Otherwise each worker, and each replacement, would do it at its first query.
    import_module("sqlalchemy.orm").configure_mappers()
    # What was imported lasts. Tracing it would cost time, and unshare the workers' memory.
    gc.freeze()
    gc.enable()
    try:
        sys.path[:] = pickle.load(sys.stdin.buffer)
        job = pickle.load(sys.stdin.buffer)
    except EOFError:
        return
    _Server(job).serve()


if __name__ == "__main__":
    main()
