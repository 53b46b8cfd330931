import json
import time
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest

import stackyard
from stackyard.ensemble.candidates import KEPT_PER_FAMILY
from stackyard.settings import Settings
from stackyard.tracking.revisions import find_revision
from stackyard.tracking.trials import FOLD_MODELS, OOF, TrialResult, finish_trial, start_trial
from stackyard.workflows.collecting import collect
from stackyard.workflows.ensembling import ensemble
from stackyard.workflows.services import connect


@pytest.fixture
def revision(trained):
    with connect() as services:
        yield find_revision(services.experiment("churn"))


def files():
    stored = Path(".stackyard/artifacts").resolve().rglob("*")
    return {path: path.stat().st_size for path in stored if path.is_file()}


def holds(run):
    return sorted(path.name for path in Path(urlsplit(run.artifact_uri).path).glob("*"))


def filled(run, *names):
    for name in names:
        Path(name).write_bytes(b"x" * 1000)
    run.upload(*map(Path, names))
    return run


def trial(revision, name, fold_scores=None):
    words = dict.fromkeys(["learner", "family", "parent", "claim", "config"], "other")
    run = filled(start_trial(revision, name, params={}, **words), FOLD_MODELS, OOF)
    if fold_scores:
        finish_trial(run, TrialResult(0.5, fold_scores))
    return run


def test_it_frees_what_it_said_it_would_and_nothing_else(revision, trained):
    before = files()
    best = [trial(revision, f"best-{n}", (0.9, float("nan"))) for n in range(KEPT_PER_FAMILY)]
    beaten, running = trial(revision, "beaten", (0.95, 0.7)), trial(revision, "running")
    failed, deleted = trial(revision, "failed"), trial(revision, "deleted", (0.99, 0.99))
    failed.end("FAILED")
    deleted.delete()
    theirs = filled(revision.run.tracker.start_run(revision.experiment.id, "theirs", {}), OOF)
    theirs.end("FAILED")
    full = files()

    planned = collect(None, dry_run=True)
    assert files() == full
    done = trained.json("gc")

    assert done["bytes"] == planned.bytes == sum(full.values()) - sum(files().values())
    assert [holds(run) for run in (beaten, failed, deleted)] == [[OOF], [], []]
    assert all(holds(run) == [FOLD_MODELS, OOF] for run in (*best, running))
    assert holds(theirs) == [OOF]
    assert {path.name for path in before.keys() - files().keys()} <= {FOLD_MODELS}
    members = json.loads(Path("summary.json").read_text())["members"]
    assert all(FOLD_MODELS in holds(revision.run.tracker.run(m["run_id"])) for m in members)
    assert collect(None).bytes == 0


def test_without_any_fold_models_versions_predict_and_ensembles_retrain(trained):
    rows, expected = pd.read_csv("new.csv"), pd.read_csv("predictions.csv")

    assert collect("churn", all_fold_models=True).bytes > 0

    assert FOLD_MODELS not in {path.name for path in files()}
    ensemble(Settings())
    for version in ("churn/1", "churn/2"):
        pd.testing.assert_frame_equal(stackyard.load(version).predict(rows), expected, atol=1e-5)


def test_a_revision_that_is_being_tuned_keeps_its_fold_models(revision):
    trial(revision, "running")

    assert collect(None, all_fold_models=True).bytes == 0


def test_an_ensemble_goes_only_once_it_cannot_become_a_version(revision, trained):
    start = revision.experiment.start_run
    uploading, waiting, abandoned = (
        filled(start("ensemble", "ensemble", revision.tags), "model") for _ in range(3)
    )
    waiting.end()
    trained.mlflow().set_terminated(abandoned.id, end_time=int(time.time() - 3600) * 1000)

    collect(None)

    assert [holds(run) for run in (uploading, waiting, abandoned)] == [["model"], ["model"], []]


def test_deleted_runs_keep_their_files_while_any_version_needs_them(revision, trained):
    client = trained.mlflow()
    version = client.get_model_version("churn", "1")
    run = revision.run.tracker.run(version.run_id)
    client.create_registered_model("copy")
    client.create_model_version("copy", version.source, version.run_id, version.tags)
    client.delete_model_version("churn", "1")
    run.delete()
    revision.run.delete()

    collect(None)
    assert len(stackyard.load("copy/1").predict(pd.read_csv("new.csv"))) == 60
    assert "problem" in holds(revision.run)

    client.delete_registered_model("copy")
    collect(None)
    assert holds(run) == holds(revision.run) == []
