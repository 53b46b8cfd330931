"""Plug-in learners that misbehave on cue. They signal through files in the working directory."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import sqlalchemy as sa
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin

from stackyard.learners.plugin import SklearnLearner
from stackyard.learners.space import Float

if "fork_server" in sys.argv[0]:
    import skops.io  # noqa: F401 (now, so that no trial's time limit is spent on it)

PASSWORD = "hunter2-in-a-url"


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_on_entering(function, calls=1):
    def watch(frame, event, _argument):
        nonlocal calls
        if event == "call" and frame.f_code.co_name == function and (calls := calls - 1) == 0:
            die()

    sys.setprofile(watch)


def hang():
    """With a child process, and the GIL held."""
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    ctypes.PyDLL(None).sleep(600)


def fail():
    raise RuntimeError(f"cannot read postgresql://me:{PASSWORD}@127.0.0.1/features")


def wait_at(gate):
    if not Path(f"open-{gate}").exists():
        Path(f"at-{gate}").touch()
    while not Path(f"open-{gate}").exists():
        time.sleep(0.05)


def fill_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


ALWAYS = {
    "segfault": lambda: ctypes.string_at(0),
    "exit": lambda: os._exit(0),
    "out_of_memory": lambda: np.empty(2**60, dtype=np.uint8),
    "hang": hang,
    "fail": fail,
    "gate": lambda: wait_at("gate"),
    "gate_again": lambda: wait_at("gate_again"),
}
ONCE = {
    "killed_fitting": die,
    "killed_uploading": lambda: die_on_entering("log_artifact", calls=2),
    "killed_publishing": lambda: die_on_entering("end_trial"),
    "suspended": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "hold_gil": lambda: ctypes.PyDLL(None).sleep(6),
    "fill_disk": fill_disk,
}


class Scripted(ClassifierMixin, BaseEstimator):
    """Does its `act`, then classifies by the difference between the classes' means."""

    def __init__(self, act="", slope=1.0):
        self.act, self.slope = act, slope

    def fit(self, X, y):
        if self.act in ALWAYS:
            ALWAYS[self.act]()
        elif self.act in ONCE and not (done := Path(f"done-{self.act}")).exists():
            done.touch()
            ONCE[self.act]()
        self.classes_ = np.unique(y)
        self.direction_ = X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)
        return self

    def predict_proba(self, X):
        positive = expit(self.slope * (X @ self.direction_))
        return np.column_stack([1 - positive, positive])


learner = SklearnLearner("scripted", Scripted(), {"slope": Float(0.1, 3.0)})

if fatal := os.environ.get("DIE_AT_SQL"):

    @sa.event.listens_for(sa.Engine, "before_cursor_execute")
    def die_at_statement(_connection, _cursor, statement, *_):
        if fatal in statement:
            die()
