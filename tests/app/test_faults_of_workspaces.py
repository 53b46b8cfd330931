"""Faults that only a local workspace can have, and settings that need no server to be wrong."""

import json
import shutil
import signal
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import stackyard
from stackyard import StackyardError
from stackyard.model.model import Model
from stackyard.settings import Settings
from stackyard.studies.pool import Pool
from stackyard.tracking.workspace import redact
from stackyard.workflows import ensembling, inspecting, running, working

from . import test_faults

scene = test_faults.scene


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_kill_while_mlflows_file_is_built_does_no_harm(scene):
    scene.start("tune", DIE_AT_SQL="CREATE TABLE registered_models").finish(-9)
    assert scene.tune(trials=3).progress.trials_left == 3


def test_a_copied_or_moved_workspace_never_writes_to_its_old_place(trained, monkeypatch):
    old, copy, moved = (trained.folder / name for name in (".stackyard", "cöpy {0} 50%?#", "moved"))
    shutil.copytree(old, copy)
    before = contents(old)
    monkeypatch.setenv("STACKYARD_WORKSPACE", str(copy))
    settings = Settings(
        data=Path("churn.csv"), target="churned", folds=4, learners="linear", trials=1, workers=1
    )
    with Pool(1) as pool:
        assert running.tune(settings, pool, time.monotonic()).progress.trials.finished == 9
    assert contents(old) == before

    shutil.rmtree(old)
    copy.rename(moved)
    monkeypatch.setenv("STACKYARD_WORKSPACE", str(moved))
    assert ensembling.ensemble(Settings(method="best")).version == 2
    assert len(stackyard.load("churn@1").predict(pd.read_csv("new.csv"))) == 60
    assert not old.exists() and not copy.exists()


def test_a_newer_or_ruined_workspace_is_refused(trained):
    root = trained.folder / ".stackyard"
    (root / "optuna.db").write_bytes(b"not a database" * 1000)
    for journal in root.glob("optuna.db-*"):
        journal.unlink()
    with pytest.raises(StackyardError, match=r"optuna\.db.*not a database"):
        inspecting.status(None)

    with closing(sqlite3.connect(root / "mlflow.db")) as database, database:
        database.execute("UPDATE stackyard_workspace SET format = 99")
    with pytest.raises(StackyardError, match=r"workspace .* has format 99.*Upgrade Stackyard"):
        inspecting.status(None)


def test_a_newer_or_altered_model_is_refused(trained):
    (description,) = trained.folder.glob(".stackyard/artifacts/**/model.json")
    description.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(StackyardError, match=r"model has format 99.*Upgrade Stackyard"):
        Model.load(description.parent)
    with pytest.raises(StackyardError, match="missing or was altered"):
        stackyard.load("churn@challenger")


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"STACKYARD_STORAGE": "postgresql://me:se@cret@127.0.0.1/db"}, "percent-encoded"),
        ({"STACKYARD_STORAGE": "optuna.db"}, "must look like"),
        ({"STACKYARD_STORAGE": "sqlite://"}, "a SQLite file"),
        ({"STACKYARD_STORAGE": "sqlite:///.stackyard/mlflow.db"}, "name one database"),
        ({"MLFLOW_TRACKING_URI": "sqlite:///.stackyard/optuna.db"}, "name one database"),
        ({"MLFLOW_TRACKING_URI": "mlruns"}, "must look like http://"),
        ({"STACKYARD_GRACE_SECONDS": "soon"}, "STACKYARD_GRACE_SECONDS"),
    ],
)
def test_a_wrong_setting_is_named_and_leaves_nothing(scene, monkeypatch, variables, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(StackyardError, match=words) as raised:
        scene.tune()
    assert "cret" not in str(raised.value)
    assert not (scene.folder / ".stackyard").exists()


def test_a_missing_extra_gives_the_install_command(scene, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with monkeypatch.context() as patch, pytest.raises(StackyardError, match=r'"\.\[postgres\]"'):
        patch.setenv("STACKYARD_STORAGE", f"postgresql:///optuna?host={scene.folder}")
        scene.tune()

    scene.tune(trials=1, data_uri="s3://bucket/churn.csv")
    shutil.rmtree(scene.folder / ".stackyard/tables")
    monkeypatch.setitem(sys.modules, "boto3", None)
    with Pool(1) as pool, pytest.raises(StackyardError, match=r'pip install "\.\[s3\]"'):
        working.join(scene.name, Settings(plugin="faulty:learner"), pool)


@pytest.mark.parametrize("password", ["plain", "p@ss", "a/b:c#d?e", "two words", "1234"])
def test_a_password_is_hidden_whatever_it_holds(password):
    hidden = redact(f"Cannot reach postgresql://me:{password}@db:5432/optuna now.")
    assert hidden == "Cannot reach postgresql://me:***@db:5432/optuna now."


def test_an_address_without_a_password_is_shown_whole():
    for text in ("http://127.0.0.1:5000 has no churn@champion", "sqlite:///C:/me@work/mlflow.db"):
        assert redact(text) == text


def test_ctrl_c_ends_a_command_whose_library_swallows_it(scene):
    (scene.folder / "stubborn.py").write_text(
        "import contextlib, time\n"
        "print('Importing for ever', flush=True)\n"
        "while True:\n"
        "    with contextlib.suppress(BaseException):\n"
        "        time.sleep(60)\n"
    )
    command = scene.start("tune", "--plugin", "stubborn:learner")
    command.wait_for("Importing for ever")
    command.process.send_signal(signal.SIGINT)
    assert "repeat the command to go on" in command.finish(130, seconds=30)
