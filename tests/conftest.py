"""Fixtures for tests that drive the real program."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from filelock import FileLock

from stackyard.tracking.environment import MLFLOW_DEFAULTS

# Tests share the cores, and must never reach the developer's own servers.
for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(_name, "1")
for _name in ("STACKYARD_STORAGE", "STACKYARD_WORKSPACE", "MLFLOW_TRACKING_URI"):
    os.environ.pop(_name, None)
os.environ.update(MLFLOW_DEFAULTS)


def _customers(n_rows, seed=0):
    """Numbers, categories, booleans, gaps and awkward names, with a learnable `churned`."""
    random = np.random.default_rng(seed)
    spend, visits = random.normal(size=n_rows), random.integers(0, 9, n_rows)
    plan, member = random.choice(["basic", "plus", "pro"], n_rows), random.random(n_rows) < 0.4
    risk = 1.5 * spend - 0.3 * visits + (plan == "basic") + spend * member + 0.6
    return pd.DataFrame(
        {
            "customer_id": np.arange(n_rows) + 100_000 * (seed + 1),
            "v(g)": np.where(random.random(n_rows) < 0.05, np.nan, spend.round(4)),
            "visits": visits,
            "plan": plan,
            "member": member,
            "noise": random.normal(size=n_rows).round(4),
            "churned": np.where(risk + random.logistic(size=n_rows) > 0, "yes", "no"),
        }
    )


class Program:
    """The `stackyard` command, run in one folder."""

    def __init__(self, folder, environment=None):
        self.folder = folder
        self.environment = dict(environment or {})
        self._started = []

    def start(self, *arguments):
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "stackyard", *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._started.append(process)
        return process

    def __call__(self, *arguments, code=0):
        process = self.start(*arguments)
        stdout, stderr = process.communicate()
        assert process.returncode == code, stdout + stderr
        return subprocess.CompletedProcess(arguments, code, stdout, stderr)

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def error(self, *arguments):
        """The one line that a refused command ends with."""
        stderr = self(*arguments, code=2).stderr
        assert "Traceback" not in stderr
        return stderr.strip().splitlines()[-1]

    @property
    def tracking_uri(self):
        local = f"sqlite:///{self.folder}/.stackyard/mlflow.db"
        return self.environment.get("MLFLOW_TRACKING_URI", local)

    @property
    def storage_url(self):
        local = f"sqlite:///{self.folder}/.stackyard/optuna.db"
        return self.environment.get("STACKYARD_STORAGE", local)

    def mlflow(self):
        from mlflow import MlflowClient

        return MlflowClient(self.tracking_uri, self.tracking_uri)

    def runs(self, name, kind="trial"):
        """Read with MLflow alone."""
        client = self.mlflow()
        experiment = client.get_experiment_by_name(name).experiment_id
        return client.search_runs([experiment], f"tags.`stackyard.kind` = '{kind}'")

    def optuna_trials(self):
        """Read with Optuna alone, as (study name, trial)."""
        import optuna

        storage = optuna.storages.RDBStorage(self.storage_url)
        return [
            (name, trial)
            for name in optuna.get_all_study_names(storage)
            for trial in optuna.load_study(study_name=name, storage=storage).trials
        ]

    def close(self):
        for process in self._started:
            if process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    for child in psutil.Process(process.pid).children(recursive=True):
                        child.kill()
                process.kill()
                process.communicate()


@pytest.fixture(scope="session")
def customers():
    return _customers


@pytest.fixture(scope="session")
def wait_until():
    def wait(condition, seconds=90):
        give_up = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < give_up, "The condition never held."
            time.sleep(0.05)
        return value

    return wait


@pytest.fixture
def program(tmp_path, monkeypatch):
    """An empty folder, which is also the working directory for calls from Python."""
    monkeypatch.chdir(tmp_path)
    program = Program(tmp_path)
    yield program
    program.close()


@pytest.fixture(scope="session")
def trained_folder(tmp_path_factory):
    """One finished `run`, made once for all test processes. Its --json is in summary.json."""
    base = tmp_path_factory.getbasetemp()
    folder = Path(base.parent if "PYTEST_XDIST_WORKER" in os.environ else base, "trained")
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "summary.json").exists():
            folder.mkdir(exist_ok=True)
            _customers(400).to_csv(folder / "churn.csv", index=False)
            _customers(60, seed=1).drop(columns="churned").to_csv(folder / "new.csv", index=False)
            done = Program(folder)(
                *("run", "churn.csv", "--target", "churned", "--test", "new.csv", "--json"),
                *("--out", "predictions.csv", "--learners", "lightgbm,linear,extra_trees"),
                *("--trials", 8, "--folds", 4, "--workers", 1),
            )
            (folder / "summary.json").write_text(done.stdout)
    return folder


@pytest.fixture
def trained(program, trained_folder):
    """A copy of `trained_folder`: experiment `churn`, with version 1 as the challenger."""
    from stackyard.tracking.tracker import Tracker
    from stackyard.tracking.workspace import Workspace

    shutil.copytree(trained_folder, program.folder, dirs_exist_ok=True)
    Tracker(Workspace.locate())  # Opening a copy is what points it at its new place.
    return program
