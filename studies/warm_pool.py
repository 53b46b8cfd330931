"""Pools for a process that fits again and again, which pay for the workers' imports once.

A nursery is a process that has imported what the fork server needs, and does nothing else. Each
pool's server is a fresh fork of it, so nothing of one fit, or of its plug-ins, reaches the next.
"""

from __future__ import annotations

import atexit
import itertools
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import psutil

from . import fork_server
from .pool import Pool
from .worker_process import kill_descendants

_IDLE_SECONDS = 10
_ALSO_PRELOADED = ("sklearn.ensemble", "sklearn.linear_model", "skops.io", "cloudpickle")

_fits = itertools.count()
_idle: dict[_Nursery, threading.Timer] = {}
_idle_lock = threading.Lock()


@contextmanager
def pool_for_fit(threads: int) -> Iterator[Pool]:
    """A program that fits once, or is interrupted, is left with no process."""
    # macOS's system libraries do not survive a fork, and Windows has none.
    if sys.platform != "linux" or next(_fits) == 0:
        with Pool(threads) as pool:
            yield pool
        return
    warm, interrupted = _WarmPool(threads), False
    try:
        with warm:
            yield warm
    except BaseException as error:
        interrupted = not isinstance(error, Exception)
        raise
    finally:
        if interrupted or warm.server.poll() is None:
            warm.nursery.close()
        else:
            warm.nursery.rest()


class _WarmPool(Pool):
    def _launch(self, environment: dict[str, str]) -> Any:
        self.nursery = _Nursery.take(self.threads) or _Nursery(self.threads, environment)
        self.server = _Server(self.nursery, environment)
        return self.server


class _Nursery:
    """Libraries size their thread pools on import, so it serves one count of threads."""

    def __init__(self, threads: int, environment: dict[str, str]) -> None:
        self.threads, self._owner = threads, os.getpid()
        self.channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=environment,
                # Ctrl-C between fits is not meant for it. It ends when its channel closes.
                process_group=0,
            )

    @staticmethod
    def take(threads: int | None = None) -> _Nursery | None:
        with _idle_lock:
            for each in reversed(_idle):  # The latest, so that spare ones expire.
                ours = each._owner == os.getpid() and threads in (None, each.threads)
                if ours and each.process.poll() is None:
                    _idle.pop(each).cancel()
                    return each
        return None

    def rest(self) -> None:
        def expire() -> None:
            with _idle_lock:
                if _idle.get(self) is not timer:
                    return
                del _idle[self]
            self.close()

        timer = threading.Timer(_IDLE_SECONDS, expire)
        timer.daemon = True
        with _idle_lock:
            _idle[self] = timer
        timer.start()

    def close(self) -> None:
        if self.process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                kill_descendants(psutil.Process(self.process.pid))
            self.process.kill()
            self.process.wait()
        self.channel.close()


@atexit.register
def _close_idle() -> None:
    while nursery := _Nursery.take():
        nursery.close()


class _Server:
    """What a pool uses of `subprocess.Popen`, for a process that is the nursery's child."""

    def __init__(self, nursery: _Nursery, environment: dict[str, str]) -> None:
        self._nursery = nursery
        self._answers: list[int] = []
        self.returncode: int | None = None
        (their_input, our_input), (our_output, their_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(our_input, "wb"), os.fdopen(our_output, "rb")
        socket.send_fds(nursery.channel, [b"."], [their_input, their_output])
        os.close(their_input)
        os.close(their_output)
        pickle.dump((Path.cwd(), environment), self.stdin)

    @property
    def pid(self) -> int:
        """The nursery's own, until it has forked."""
        self.poll()
        return self._answers[0] if self._answers else self._nursery.process.pid

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        """The nursery answers twice: with the process id, and with the exit code."""
        channel = self._nursery.channel
        while self.returncode is None:
            channel.settimeout(timeout)
            try:
                answer = channel.recv(32)
            except (TimeoutError, BlockingIOError):
                raise subprocess.TimeoutExpired("the fork server", timeout or 0) from None
            except ConnectionResetError:
                answer = b""
            self._answers.append(int(answer) if answer else self._nursery.process.wait())
            if not answer or len(self._answers) == 2:
                self.returncode = self._answers[-1]
        return self.returncode

    def kill(self) -> None:
        if self.poll() is None:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(self.pid).kill()


def _serve(channel: socket.socket) -> None:
    from sqlalchemy.orm import configure_mappers

    for module in (*fork_server._PRELOADED, *_ALSO_PRELOADED):
        import_module(module)
    configure_mappers()
    while pipes := socket.recv_fds(channel, 1, 2)[1]:
        if (pid := os.fork()) == 0:
            channel.close()
            _become_server(*pipes)
        for pipe in pipes:
            os.close(pipe)
        channel.send(b"%d" % pid)
        channel.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _become_server(job: int, events: int) -> NoReturn:
    code = 1
    try:
        for standard, pipe in enumerate((job, events, events)):
            os.dup2(pipe, standard)
        os.close(job)
        os.close(events)
        folder, environment = pickle.load(sys.stdin.buffer)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        tempfile.tempdir = None
        fork_server.main()
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
