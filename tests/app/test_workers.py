"""Workers and stored state. tests/service/test_faults_on_servers.py runs these again."""

import json
from pathlib import Path

import pytest
import sqlalchemy as sa

from stackyard import StackyardError
from stackyard.settings import Settings
from stackyard.studies.pool import Pool
from stackyard.workflows import ensembling, inspecting, working

from . import test_faults

scene = test_faults.scene

__all__ = [
    "test_a_damaged_artifact_is_skipped_or_trained_again",
    "test_a_newer_format_is_refused",
    "test_a_worker_refuses_what_would_give_other_models",
]


def execute(url, statement, **values):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        result = connection.execute(sa.text(statement), values)
        return result.scalar() if result.returns_rows else None


def join(name, **settings):
    with Pool(1) as pool:
        return working.join(name, Settings(workers=1, **settings), pool)


def test_a_worker_refuses_what_would_give_other_models(scene, customers, monkeypatch):
    monkeypatch.setenv("STACKYARD_GRACE_SECONDS", "2")
    shared, url = scene.folder / "shared.csv", scene.program.storage_url
    scene.tune(trials=2, data_uri=shared.as_uri())
    monkeypatch.setenv("STACKYARD_WORKSPACE", str(scene.folder / ".stackyard"))
    for copy in scene.folder.glob(".stackyard/tables/*/*"):
        copy.unlink()  # As on another machine.
    plugin = ["faulty:learner"]

    with pytest.raises(StackyardError, match=f"Did you mean '{scene.name}'"):
        join(scene.name[:-1])
    with pytest.raises(StackyardError, match="--plugin"):
        join(scene.name)
    with pytest.raises(StackyardError, match=r"Cannot read --data-uri .*shared\.csv"):
        join(scene.name, plugin=plugin)
    customers(200).assign(visits=lambda table: table["visits"] + 1).to_csv(shared, index=False)
    with pytest.raises(StackyardError, match=r"shared\.csv"):
        join(scene.name, plugin=plugin)

    plan = json.loads(execute(url, "SELECT plan FROM stackyard_budgets"))
    plan["libraries"]["lightgbm"] = "3.3"
    execute(url, "UPDATE stackyard_budgets SET plan = :plan", plan=json.dumps(plan))
    with pytest.raises(StackyardError, match=r"Install lightgbm==3\.3\.\*"):
        join(scene.name, plugin=plugin)
    assert scene.states() == []


def test_a_damaged_artifact_is_skipped_or_trained_again(scene, tmp_path):
    scene.configure(["truncated", "altered", "missing", "no_models"])
    scene.tune(workers=1)
    client = scene.program.mlflow()
    runs = {each.params["act"]: each.run.info for each in scene.audit()}

    def damage(act, name, change):
        (folder := tmp_path / act).mkdir()
        path = Path(client.download_artifacts(runs[act].run_id, name, str(folder)))
        path.write_bytes(change(path.read_bytes()))
        client.log_artifact(runs[act].run_id, str(path))

    damage("truncated", "oof.parquet", lambda data: data[:-20])
    damage("altered", "oof.parquet", lambda data: data[:900] + bytes(8) + data[908:])
    damage("no_models", "fold_models.zip", lambda data: data[:100])
    scene.artifacts(runs["missing"]).delete_artifacts("oof.parquet")

    settings = Settings(name=scene.name, plugin=["faulty:learner"], method="mean")
    summary = ensembling.ensemble(settings)
    assert [member.run_id for member in summary.members] == [runs["no_models"].run_id]
    assert summary.version == 1
    for act in ("truncated", "altered", "missing"):
        assert runs[act].run_name in " ".join(summary.notes)


def test_a_newer_format_is_refused(scene):
    scene.tune(trials=1)
    execute(scene.program.storage_url, "UPDATE stackyard_format SET version = 99")
    with pytest.raises(StackyardError, match=r"study database has format 99.*Upgrade Stackyard"):
        inspecting.status(scene.name)

    client = scene.program.mlflow()
    experiment = client.get_experiment_by_name(scene.name).experiment_id
    client.set_experiment_tag(experiment, "stackyard.format", "99")
    with pytest.raises(StackyardError, match=f"'{scene.name}' has format 99"):
        inspecting.status(scene.name)


def test_only_the_best_three_of_a_family_keep_their_fold_models(scene):
    # Each is better than the one before, and the last is worse than all.
    space = {"linear": {"C": [1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1e-6]}}
    scene.tune(workers=1, learners=["linear"], sampler="grid", space=space)

    client, runs = scene.program.mlflow(), scene.program.runs(scene.name)
    files = {
        r.data.params["C"]: {f.path for f in client.list_artifacts(r.info.run_id)} for r in runs
    }
    assert {C for C in files if "fold_models.zip" in files[C]} == {"0.001", "0.01", "0.1"}
    assert all("oof.parquet" in each for each in files.values())
