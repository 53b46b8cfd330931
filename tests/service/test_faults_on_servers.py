"""The scenarios of tests/app on PostgreSQL, the MLflow server and S3, and those that need them."""

import signal
import time
import uuid
from pathlib import Path

import pytest
import sqlalchemy as sa

from stackyard import StackyardError
from stackyard.settings import Settings
from stackyard.studies.pool import Pool
from stackyard.workflows import running

from ..app.test_faults import *  # noqa: F403
from ..app.test_workers import *  # noqa: F403
from .scene import Scene
from .stack import free_ports


@pytest.fixture
def scene(program, customers, wait_until, team_environment, monkeypatch):
    program.environment |= team_environment
    for name, value in team_environment.items():
        monkeypatch.setenv(name, value)
    scene = Scene(program, customers(200), wait_until)
    yield scene
    scene.close()


def test_workers_wait_for_each_server_and_ctrl_c_does_not(scene, stack):
    scene.configure(["first", "gate", "gate_again", "last"])
    command = scene.start("tune", "--trial-timeout", "10m", STACKYARD_GRACE_SECONDS="4")
    scene.wait_at_gate()
    try:
        stack.stop("mlflow", kill=True)
        scene.open_gate()
        command.wait_for("Waiting up to 15 minutes for a server")
        stack.start("mlflow")
        scene.wait_at_gate("gate_again")

        # A frozen database accepts connections and never answers.
        impatient = scene.start("worker", scene.name)
        impatient.wait_for("Tuning")
        for process in stack.family("postgres"):
            process.suspend()
        impatient.process.send_signal(signal.SIGINT)
        assert "Stopped" in impatient.finish(130)

        stack.stop("postgres", kill=True)
        scene.open_gate("gate_again")
        command.wait_for("The database at")
    finally:
        stack.stop("postgres", kill=True)
        stack.start("postgres")
        stack.start("mlflow")
    output = command.finish()
    assert sa.make_url(scene.program.storage_url).password not in output
    states = scene.states_by_act()
    assert states.pop("last")[-1] == "complete"
    assert states == {act: ["complete"] for act in ("first", "gate", "gate_again")}


def test_the_compose_worker_serves_members_with_only_its_variables(scene, stack, tmp_path_factory):
    """One table comes from MLflow and one from --data-uri. The plug-in is not the pool's."""
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "churn.csv"
    elsewhere.write_bytes((scene.folder / "churn.csv").read_bytes())
    linear = {"learners": ["linear"], "plugin": [], "trials": 2}
    stack.start("worker", STACKYARD_STORAGE=scene.program.storage_url)
    try:
        scene.tune(name=f"{scene.name}-plug-in", trials=2)
        scene.tune(**linear)
        scene.tune(**linear, name=f"{scene.name}-uri", data_uri=elsewhere.as_uri())
        scene.wait_until(lambda: [s for s in scene.states() if s != "running"] == ["complete"] * 4)
        scene.wait_until(lambda: stack.log("worker").count("Waiting for an experiment") == 4)
    finally:
        stack.stop("worker")
    log = stack.log("worker")
    assert "tunes the plug-in learner 'scripted'" in log and "Stopped" in log
    assert stack.environment("worker")["MLFLOW_TRACKING_PASSWORD"] not in log
    assert not (stack.folder / "worker/.stackyard").exists()
    for name, uploaded in ((scene.name, True), (f"{scene.name}-uri", False)):
        (revision,) = scene.program.runs(name, "revision")
        files = scene.program.mlflow().list_artifacts(revision.info.run_id)
        assert ("features.npz" in [each.path for each in files]) == uploaded
        assert [run.info.status for run in scene.program.runs(name)] == ["FINISHED"] * 2


def test_a_wrong_address_or_password_is_named_and_leaves_nothing(scene, stack, monkeypatch):
    storage, secret = sa.make_url(scene.program.storage_url), "not-the-password"
    (closed,) = free_ports(1)

    def url(**changes):
        return storage.set(**changes).render_as_string(hide_password=False)

    backend = url(
        username="mlflow", password=stack.environment("mlflow")["PGPASSWORD"], database="mlflow"
    )
    cases = [
        ({"STACKYARD_STORAGE": url(password=secret)}, "password authentication failed"),
        ({"STACKYARD_STORAGE": url(port=closed)}, f"127.0.0.1:{closed}"),
        ({"STACKYARD_STORAGE": url(database="absent")}, "/absent"),
        ({"STACKYARD_STORAGE": url(password=secret), "MLFLOW_TRACKING_URI": ""}, "Cannot connect"),
        ({"STACKYARD_STORAGE": backend}, "names MLflow's database"),
        ({"MLFLOW_TRACKING_PASSWORD": secret}, "refused the login"),
        ({"MLFLOW_TRACKING_PASSWORD": secret, "STACKYARD_STORAGE": ""}, "refused the login"),
        ({"MLFLOW_TRACKING_URI": f"http://me:{secret}@127.0.0.1:{closed}"}, f"1:{closed}"),
        ({"MLFLOW_TRACKING_URI": f"{stack.url('mlflow')}/elsewhere"}, "does not answer as"),
        ({"MLFLOW_TRACKING_URI": url(password=secret, database="x")}, "Cannot connect"),
        ({"MLFLOW_TRACKING_URI": url(host="localhost")}, "name one database"),
    ]
    for variables, words in cases:
        with monkeypatch.context() as patch, pytest.raises(StackyardError, match=words) as raised:
            for name, value in variables.items():
                patch.setenv(name, value)
            scene.tune(trials=1)
        shown = str(raised.getrepr(style="native"))
        assert secret not in shown and storage.password not in shown
    assert not (scene.folder / ".stackyard").exists()
    assert sa.inspect(sa.create_engine(storage, poolclass=sa.NullPool)).get_table_names() == []
    assert scene.program.mlflow().get_experiment_by_name(scene.name) is None


def test_what_others_keep_on_the_server_is_left_alone(scene):
    client, theirs = scene.program.mlflow(), f"theirs-{uuid.uuid4().hex}"
    experiment = client.create_experiment(theirs)
    client.create_registered_model(f"{theirs}-model")
    with pytest.raises(StackyardError, match="not made by Stackyard, which leaves it alone"):
        scene.tune(name=theirs)
    with pytest.raises(StackyardError, match="--model-name"):
        scene.tune(name=f"{theirs}-model")
    assert client.search_runs([experiment]) == []
    assert client.get_experiment(experiment).tags == {}
    assert client.get_experiment_by_name(f"{theirs}-model") is None
    assert client.get_registered_model(f"{theirs}-model").tags == {}

    scene.tune(model_name=f"{theirs}-model")
    assert client.get_registered_model(f"{theirs}-model").tags == {"stackyard.managed": "adopted"}


def test_rows_that_stay_on_the_machine_do_not_leave_it_inside_a_model(scene, monkeypatch):
    def learners(**changes):
        name = f"rows-{uuid.uuid4().hex}"
        scene.tune(**{"name": name, "learners": (), "plugin": ()} | changes)
        return {run.info.run_name for run in scene.program.runs(name, "study")}

    holding = {"knn", "svm", "gaussian_process"}
    everything = learners()
    assert everything > holding
    assert learners(data_uri=(scene.folder / "churn.csv").as_uri()) == everything - holding
    monkeypatch.delenv("STACKYARD_STORAGE")
    assert learners() == everything - holding
    assert learners(learners=["knn"]) == {"knn"}


def test_a_refresh_sends_withheld_rows_only_in_the_learners_that_it_names(scene, monkeypatch):
    monkeypatch.delenv("STACKYARD_STORAGE")

    def members(**changes):
        options = {"target": ["churned"], "folds": 2, "repeats": 1, "workers": 1, "method": "mean"}
        settings = Settings(name=scene.name, data=Path("churn.csv"), **options | changes)
        with Pool(1) as pool:
            return {each.learner for each in running.run(settings, pool, time.monotonic()).members}

    assert members(learners=["knn", "linear"], trials=2) == {"knn", "linear"}
    assert members(like=f"{scene.name}/1", seed=1) == {"linear"}
    assert members(like=f"{scene.name}/1", seed=1, learners=["knn"]) == {"knn", "linear"}


def test_an_empty_disk_goes_on_from_what_mlflow_has(scene, customers, monkeypatch):
    monkeypatch.delenv("STACKYARD_STORAGE")
    del scene.program.environment["STACKYARD_STORAGE"]

    def trials(revision):
        runs = sorted(scene.program.runs(scene.name), key=lambda run: run.info.start_time)
        return [run for run in runs if run.data.tags["stackyard.revision_number"] == revision]

    scene.configure(["first", "gate", "last"])
    evicted = scene.start("tune", STACKYARD_WORKSPACE="disk-1")
    scene.wait_at_gate()
    evicted.process.kill()
    evicted.finish(-signal.SIGKILL)
    scene.open_gate()
    monkeypatch.setenv("STACKYARD_WORKSPACE", "disk-2")
    scene.tune(workers=1)
    found = [(run.data.params["act"], run.info.status) for run in trials("1")]
    assert found == [
        ("first", "FINISHED"),
        ("gate", "KILLED"),
        ("gate", "FINISHED"),
        ("last", "FINISHED"),
    ]

    # The first disk has never heard of the second one's trials.
    monkeypatch.setenv("STACKYARD_WORKSPACE", "disk-1")
    linear = {"linear": {"C": [1e-6, 1.0, 1e-5]}}
    both = linear | {"scripted": {"act": ["first", "gate", "last"]}}
    status = scene.tune(workers=1, learners=list(both), space=both)
    assert status.progress.trials.complete == 6
    assert [run.data.params["learner"] for run in trials("1")[4:]] == ["linear"] * 3

    customers(250).to_csv("churn.csv", index=False)
    monkeypatch.setenv("STACKYARD_WORKSPACE", "disk-3")
    assert scene.tune(workers=1, trials=1, learners=["linear"], space=linear).revision == "2"
    assert [run.data.params["C"] for run in trials("2")] == ["1.0"]
