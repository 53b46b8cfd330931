"""A worker's process from the inside: how it starts, what it tells its parent, how it ends."""

from __future__ import annotations

import ctypes
import logging
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import psutil

if TYPE_CHECKING:
    from .worker import Job

_LONGEST_MESSAGE = 1000
_PR_SET_PDEATHSIG = 1


class News(Enum):
    """What a worker sends, each with a text. An exit without `DONE` or `GAVE_UP` is a death."""

    FITTING = auto()
    FITTED = auto()
    WAITING = auto()
    GAVE_UP = auto()
    DONE = auto()


class Parcel:
    """A job as a process argument: shared as it is by fork, and cloudpickled for spawn."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _unpack, (cloudpickle.dumps(self.job),)


def _unpack(packed: bytes) -> Parcel:
    return Parcel(pickle.loads(packed))


def prepare_process() -> None:
    # A terminal sends Ctrl-C to every process. The command decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)


def run_worker(parcel: Parcel, worker: str, scratch: Path, parent: Connection) -> NoReturn:
    from .outages import announcing_waits, describe
    from .worker import work

    def tell(news: News, error: Exception | None = None) -> None:
        text = describe(error, parcel.job.workspace)[:_LONGEST_MESSAGE] if error else ""
        parent.send((news, text))

    @contextmanager
    def watched() -> Iterator[None]:
        tell(News.FITTING)
        try:
            yield
        finally:
            tell(News.FITTED)

    prepare_process()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _end_with_parent()
    try:
        with announcing_waits(lambda error: tell(News.WAITING, error)):
            work(parcel.job, worker, scratch, watched)
        tell(News.DONE)
    except Exception as error:
        logging.exception("Worker %s failed", worker)
        tell(News.GAVE_UP, error)
    # Threads and processes that a learner left behind must not keep this one alive.
    kill_descendants(psutil.Process())
    os._exit(0)


def kill_descendants(process: psutil.Process) -> None:
    with suppress(psutil.Error):
        for descendant in process.children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()


def _end_with_parent() -> None:
    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
    if sys.platform == "linux":
        # Unlike the thread, this works while a fit holds the GIL.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
