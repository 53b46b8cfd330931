"""Faults, with real processes. tests/service/test_faults_on_servers.py runs these again."""

import os
import signal

import psutil
import pytest

from stackyard.workflows import inspecting

from ..service.scene import Scene


@pytest.fixture
def scene(program, customers, wait_until):
    scene = Scene(program, customers(200), wait_until)
    yield scene
    scene.close()


def test_a_misbehaving_learner_or_a_dying_worker_costs_one_trial(scene):
    expected = {
        "hang": ["failed"],
        "suspended": ["killed", "complete"],
        "segfault": ["killed", "failed"],
        "exit": ["killed", "failed"],
        "out_of_memory": ["failed"],
        "fail": ["failed"],
        "killed_fitting": ["killed", "complete"],
        "killed_uploading": ["killed", "complete"],
        "killed_publishing": ["complete"],
        "behave": ["complete"],
    }
    scene.configure(list(expected))
    options = ("--workers", 3, "--trial-timeout", "6s", "--trials", len(expected))
    output = scene.start("tune", *options, STACKYARD_GRACE_SECONDS="4").finish()

    assert scene.states_by_act() == expected
    attempts = scene.audit()
    reasons = {each.params["act"]: each.reason for each in attempts if each.reason}
    assert "--trial-timeout" in reasons["hang"]
    assert "SIGSEGV" in reasons["segfault"]
    assert "MemoryError" in reasons["out_of_memory"]
    assert "silent for 4 s" in reasons["suspended"]
    assert "postgresql://me:***@127.0.0.1" in reasons["fail"]
    assert "hunter2" not in output + repr(attempts)
    cut_short = next(each.run for each in attempts if each.params["act"] == "killed_uploading")
    uploaded = scene.program.mlflow().list_artifacts(cut_short.info.run_id)
    assert [each.path for each in uploaded] == ["oof.parquet"]


def test_the_same_command_goes_on_however_it_was_ended(scene):
    scene.configure(["first", "second", "fill_disk", "gate", "last"])
    scene.start("run", DIE_AT_SQL="CREATE TABLE trial_params").finish(-signal.SIGKILL)

    assert "The disk is full" in scene.start("run").finish(2)
    finished = [each.run.info.run_id for each in scene.audit() if each.state == "complete"]
    assert len(finished) == 2

    killed = scene.start("run")
    scene.wait_at_gate()
    killed.process.kill()
    killed.finish(-signal.SIGKILL)
    left = inspecting.status(scene.name).progress
    assert (left.trials.complete, left.trials.running, left.workers) == (3, 0, ())

    # A terminal, like a scheduler, signals every process.
    for number in (signal.SIGINT, signal.SIGTERM):
        stopped = scene.start("run")
        scene.wait_at_gate()
        os.killpg(stopped.process.pid, number)
        assert "repeat the command to go on" in stopped.finish(128 + number)

    scene.open_gate()
    scene.start("run", "--method", "mean").finish()
    states = scene.states_by_act()
    # On a busy machine an interrupted command may end before it has said why its worker did.
    first, *interrupted, last = states.pop("gate")
    assert (first, last) == ("killed", "complete")
    assert len(interrupted) == 2 and "stopped" in interrupted
    assert states.pop("fill_disk") == ["stopped", "complete"]
    assert states == {act: ["complete"] for act in ("first", "second", "last")}
    assert [each.run.info.run_id for each in scene.audit()[:2]] == finished
    assert len(scene.program.mlflow().search_model_versions(f"name = '{scene.name}'")) == 1


def test_a_sleeping_machine_loses_its_trial_and_a_busy_one_does_not(scene, monkeypatch):
    monkeypatch.setenv("STACKYARD_GRACE_SECONDS", "4")
    scene.configure(["gate", "hold_gil"])
    sleeper = scene.start("tune")
    scene.wait_at_gate()
    other = scene.start("worker", scene.name)
    scene.wait_until((scene.folder / "done-hold_gil").exists)
    scene.wait_until(lambda: scene.states() == ["running", "complete"])

    def falls_asleep():
        sleeper.signal_all(psutil.Process.suspend)
        if scene.can_write():
            return True
        sleeper.signal_all(psutil.Process.resume)
        return False

    scene.wait_until(falls_asleep)
    scene.wait_at_gate()
    scene.open_gate()
    other.finish()
    sleeper.signal_all(psutil.Process.resume)
    sleeper.finish()
    assert scene.states_by_act() == {"gate": ["killed", "complete"], "hold_gil": ["complete"]}


def test_commands_started_together_share_one_exact_count(scene):
    early = scene.start("worker", scene.name, STACKYARD_GRACE_SECONDS="240")
    early.wait_for("for `tune` or `run` to open")
    assert not (scene.folder / ".stackyard").exists()
    commands = [scene.start("tune", "--trials", 40) for _ in range(6)]
    for command in commands:
        assert "Warning" not in command.finish()
    assert "Joining" in early.finish()

    attempts = scene.audit()
    assert len(attempts) == len({str(each.params) for each in attempts}) == 40
    assert {each.state for each in attempts} <= {"complete", "pruned"}
    assert len(scene.program.runs(scene.name)) == len(scene.program.optuna_trials()) == 40
    assert len(scene.program.runs(scene.name, "revision")) == 1
