"""One `stackyard` command in a session of its own, by which all its processes can be found."""

import os
import subprocess
import sys
import time
import uuid
from contextlib import suppress

import psutil

SECONDS_FOR_ORPHANS = 30


class Command:
    def __init__(self, folder, arguments, variables):
        self._log = folder / f"{uuid.uuid4().hex}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "stackyard", *map(str, arguments)],
                cwd=folder,
                env=os.environ | variables,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, text, seconds=150):
        _wait(lambda: text in self.output or self.process.poll() is not None, seconds)
        assert text in self.output, self.output

    def family(self):
        """The command and all that it has started, orphans included."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, ProcessLookupError):
                if os.getsid(process.pid) == self.process.pid and process.status() != "zombie":
                    found.append(process)
        return found

    def workers(self):
        with suppress(psutil.NoSuchProcess):
            servers = psutil.Process(self.process.pid).children()
            return [worker for server in servers for worker in server.children()]
        return []

    def signal_all(self, action):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                action(process)

    def kill(self):
        self.signal_all(psutil.Process.kill)
        self.process.wait()

    def finish(self, code=0, seconds=200):
        """Wait for the end, check that it leaves no process, and return what it printed."""
        assert self.process.wait(seconds) == code, self.output
        _wait(lambda: not self.family(), SECONDS_FOR_ORPHANS)
        assert not self.family(), "The command left orphans."
        assert "Traceback" not in self.output, self.output
        return self.output


def _wait(condition, seconds):
    give_up = time.monotonic() + seconds
    while not condition() and time.monotonic() < give_up:
        time.sleep(0.05)
