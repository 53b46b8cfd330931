"""The estimators as guests in a user's program, which they leave as they found it."""

import logging
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mlflow
import numpy as np
import psutil
import pytest
from joblib.externals.loky import get_reusable_executor
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import stackyard
from stackyard import StackyardClassifier

PAGE = Path(__file__).parents[2] / "docs" / "python-api.md"
QUICK = {"trials": 1, "learners": ["linear"], "cv": 3, "workers": 1}
X, Y = make_classification(150, 6, n_informative=4, random_state=0)

OWN_CLASSES = """
import pickle
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin

class Cube(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        return self
    def transform(self, X):
        return X ** 3

class Line(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.line_ = np.polyfit(X[:, 0], y, 1)
        return self
    def predict(self, X):
        return np.polyval(self.line_, X[:, 0])

x = np.linspace(-2, 2, 60)[:, None]
cubic = stackyard.StackyardRegressor(
    learners=[stackyard.SklearnLearner("line", Line)], transformer=Cube(), trials=1, cv=3
).fit(x, 2 * x[:, 0] ** 3)
assert np.allclose(pickle.loads(pickle.dumps(cubic)).predict([[3.0]]), 54, atol=1e-3)
"""


def test_the_manual_runs_as_a_script_with_its_own_classes_and_no_guard(tmp_path):
    examples = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    quick = examples.replace('time="2m"', 'trials=2, learners="linear,lightgbm", cv=3')
    (tmp_path / "script.py").write_text(quick + OWN_CLASSES, "utf-8")

    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)

    assert done.returncode == 0, done.stderr.decode()
    assert {path.name for path in tmp_path.iterdir()} == {"script.py", ".stackyard"}


def test_unnamed_fits_leave_nothing_and_share_nothing(program, monkeypatch, tmp_path, capfd):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/team_runs.db")
    monkeypatch.setenv("STACKYARD_STORAGE", f"sqlite:///{tmp_path}/team_studies.db")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    environment, muted = dict(os.environ), logging.root.manager.disable

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda _: StackyardClassifier(**QUICK).fit(X, Y), range(2))

    assert len(first.leaderboard_) == len(second.leaderboard_) == 1
    assert np.array_equal(first.predict_proba(X), second.predict_proba(X))
    assert first.summary_.version is None
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")
    assert (dict(os.environ), logging.root.manager.disable) == (environment, muted)
    if sys.platform == "linux":  # Elsewhere, a deleted file that is still open cannot be seen.
        opened = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
        assert not [path for path in opened if path.startswith(str(tmp_path))]


def test_parallel_cross_validation_equals_serial():
    pipeline = make_pipeline(StandardScaler(), StackyardClassifier(**QUICK, metric="log_loss"))

    serial, parallel = (
        cross_val_score(pipeline, X, Y, cv=2, scoring="roc_auc", n_jobs=jobs) for jobs in (1, 2)
    )

    get_reusable_executor(reuse=True).shutdown()
    assert serial.tolist() == parallel.tolist()
    assert serial.min() > 0.6


def test_a_name_continues_and_registers_as_the_command_does(program, capsys):
    model = StackyardClassifier(**QUICK, name="kept", transformer=SelectKBest(k=3))

    model.fit(X, Y)
    stackyard.log_oof("kept", "strong", 0.3 * Y + np.random.default_rng(0).uniform(0, 0.7, 150))
    model.set_params(verbose=True).fit(X, Y)

    assert sorted(model.leaderboard_["learner"]) == ["imported", "linear", "linear"]
    assert len(model.studies_["linear"].study.trials) == 2
    assert model.summary_.model_uri == "models:/kept/2"
    registered = stackyard.load("kept@challenger").predict(X)
    assert np.allclose(registered[["proba_0", "proba_1"]], model.predict_proba(X))
    shown = capsys.readouterr()
    assert "continuing from 1 complete trial." in shown.err
    assert "Registered models:/kept/2" in shown.out
    assert b"_rdb" not in pickle.dumps(model)

    model.set_params(register=False, method="mean").fit(X, Y)
    assert set(model.members_["learner"]) == {"linear"}
    assert model.set_params(transformer__k=4).fit(X, Y).summary_.revision == "2"


def test_the_callers_run_and_autologging_are_left_alone(program, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")  # So that what MLflow sets is undone.
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "")
    monkeypatch.setattr("mlflow.tracking.fluent._active_experiment_id", None)
    StackyardClassifier(**QUICK, name="first").fit(X, Y)
    mlflow.set_tracking_uri(program.tracking_uri)
    mine = mlflow.set_experiment("mine").experiment_id
    mlflow.sklearn.autolog(log_models=False, log_datasets=False, silent=True)
    try:
        with mlflow.start_run() as run:
            environment = dict(os.environ)
            grid = {"sampler": "grid", "space": {"linear": {"C": [0.1, 1.0]}}, "cv": 3}
            StackyardClassifier(**grid, name="ours", method="stack", stacker="tree").fit(X, Y)

            assert mlflow.active_run().info.run_id == run.info.run_id
            assert (mlflow.get_tracking_uri(), os.environ) == (program.tracking_uri, environment)
            assert not mlflow.get_run(run.info.run_id).data.params
            DecisionTreeClassifier(max_depth=2).fit(X, Y)
            assert mlflow.get_run(run.info.run_id).data.params["max_depth"] == "2"
    finally:
        mlflow.sklearn.autolog(disable=True)
        mlflow.set_tracking_uri(None)

    assert len(program.mlflow().search_runs([mine])) == 1
    ours = [*program.runs("ours", "study"), *program.runs("ours", "ensemble")]
    assert len(ours) == 2
    assert not any("mlflow.parentRunId" in each.data.tags for each in ours)


def test_a_time_limit_is_counted_from_the_call(program):
    from stackyard.workflows.services import connect

    class Slow:
        def __array__(self, dtype=None, copy=None):
            self.read_at = getattr(self, "read_at", time.time())
            time.sleep(0.5)
            return X

    rows = Slow()
    grid = {"sampler": "grid", "space": {"linear": {"C": [1.0]}}, "cv": 3}

    StackyardClassifier(**grid, name="timed", time="1h").fit(rows, Y)

    with connect() as services:
        (budget,) = services.ledger.budgets("timed")
    assert rows.read_at + 3500 < budget.deadline < rows.read_at + 3600


def test_repeated_fits_share_imports_but_no_state(tmp_path, monkeypatch, wait_until):
    me, note = os.getpid(), tmp_path / "note"

    def noted_error(y_true, y_pred):
        if os.getpid() != me:
            ours = next(each for each in psutil.Process().parents() if each.ppid() == me)
            note.write_text(f"{ours.pid} {os.environ['FIT']} {Path.cwd().name}")
        return np.mean(y_true != y_pred)

    def fit(name):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        monkeypatch.setenv("FIT", name)
        StackyardClassifier(**QUICK, metric=noted_error).fit(X, Y)
        pid, *seen = note.read_text().split()
        assert seen == [name, name]
        return int(pid)

    fit("first")
    kept = fit("second")
    monkeypatch.setattr("stackyard.studies.warm_pool._IDLE_SECONDS", 0)
    again = {fit("third")} | {kept}

    wait_until(lambda: not any(map(psutil.pid_exists, again)))
    assert len(again) == (1 if sys.platform == "linux" else 2)


def test_an_interrupt_leaves_no_process(tmp_path, wait_until):
    me, mark, started = os.getpid(), tmp_path / "busy", []

    def stuck_error(y_true, y_pred):
        if os.getpid() != me:
            mark.with_suffix(".new").write_text(str(os.getpid()))
            mark.with_suffix(".new").rename(mark)
            time.sleep(600)
        return 0.0

    def interrupt():
        wait_until(mark.exists)
        worker = psutil.Process(int(mark.read_text()))
        started.extend([worker, *(each for each in worker.parents() if me in pids_above(each))])
        os.kill(me, signal.SIGINT)

    def pids_above(process):
        return [parent.pid for parent in process.parents()]

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        StackyardClassifier(**QUICK, metric=stuck_error).fit(X, Y)

    assert len(started) >= 2
    assert not [process for process in started if process.is_running()]
