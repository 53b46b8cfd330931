"""The process that imports the libraries once and starts workers from itself.

It only ever imports, so forking it is safe, and a dead worker is replaced in milliseconds. Being
a program of its own, it needs no `__main__` guard in the user's script. It reads one job from
standard input, reports on standard output, and kills its workers when its input closes.
"""

from __future__ import annotations

import json
import logging
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import uuid
import warnings
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from .worker import Job

_PRELOADED = (
    "stackyard.studies.worker",
    "mlflow.store.tracking.sqlalchemy_store",
    "optuna.storages._rdb.storage",
    "lightgbm",
)


class _Parcel:
    """A job as a process argument: shared as it is by fork, and cloudpickled for spawn."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _unpack, (cloudpickle.dumps(self.job),)


def _unpack(packed: bytes) -> _Parcel:
    return _Parcel(pickle.loads(packed))


def _run_worker(parcel: _Parcel, worker: str, scratch: str, errors: Connection) -> None:
    from .outages import explain
    from .worker import work

    _prepare_process()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        work(parcel.job, worker, Path(scratch))
    except Exception as error:
        logging.exception("Worker %s failed", worker)
        message = explain(error, parcel.job.workspace)
        errors.send(message or f"A worker failed with {type(error).__name__}: {error}"[:1000])
        raise SystemExit(1) from None


def _prepare_process() -> None:
    # A terminal sends Ctrl-C to every process. The parent decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


class _Server:
    def __init__(self, job: Job) -> None:
        self._parcel = _Parcel(job)
        self._scratch = tempfile.mkdtemp(prefix="stackyard-")
        self._workers: dict[int, tuple[str, BaseProcess, Connection]] = {}
        self._starting = threading.Lock()

    def serve(self) -> NoReturn:
        threading.Thread(target=self._end_with_input, daemon=True).start()
        try:
            for _ in range(self._parcel.job.workers):
                self._start_worker()
            while self._workers:
                for sentinel in wait(list(self._workers)):
                    self._collect(sentinel)  # type: ignore[arg-type]
        finally:
            self._end()

    def _start_worker(self) -> None:
        # macOS's system libraries do not survive a fork, and Windows has none.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        worker, (reader, writer) = uuid.uuid4().hex, context.Pipe(duplex=False)
        arguments = (self._parcel, worker, self._scratch, writer)
        process = context.Process(target=_run_worker, args=arguments)
        with self._starting:
            process.start()
            self._workers[process.sentinel] = (worker, process, reader)
        writer.close()
        _report(worker=worker, pid=process.pid)

    def _collect(self, sentinel: int) -> None:
        worker, process, errors = self._workers.pop(sentinel)
        process.join()
        error = None
        with errors, suppress(EOFError, OSError):
            error = errors.recv() if errors.poll() else None
        _report(worker=worker, pid=process.pid, exit_code=process.exitcode, error=error)
        if process.exitcode and error is None:
            self._start_worker()

    def _end_with_input(self) -> NoReturn:
        os.read(sys.stdin.fileno(), 1)
        self._end()

    def _end(self) -> NoReturn:
        with self._starting:
            processes = [process for _, process, _ in list(self._workers.values())]
            for process in processes:
                process.kill()
            for process in processes:
                process.join()
            shutil.rmtree(self._scratch, ignore_errors=True)
            os._exit(0)


def _report(**event: object) -> None:
    # The new line before it sets the event apart from anything that a plug-in printed.
    os.write(sys.stdout.fileno(), b"\n" + EVENT + json.dumps(event).encode() + b"\n")


EVENT = b"stackyard-event "


def main() -> None:
    _prepare_process()
    for module in _PRELOADED:
        import_module(module)
    try:
        sys.path[:] = pickle.load(sys.stdin.buffer)
        job = pickle.load(sys.stdin.buffer)
    except EOFError:
        return
    _Server(job).serve()


if __name__ == "__main__":
    main()
