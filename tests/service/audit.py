"""What must hold after any fault, read with SQL, Optuna and MLflow alone."""

import json
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import optuna
import pandas as pd
import sqlalchemy as sa
from mlflow import MlflowClient
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from sklearn.metrics import log_loss

RETRIED = ("killed", "stopped")
RUN_STATUS = {"complete": "FINISHED", "failed": "FAILED"}


@dataclass(frozen=True)
class Attempt:
    """`run` is None if the worker died before it could start one."""

    params: dict
    state: str
    reason: str
    run: object


def read_claims(storage_url):
    """The ledger's rows in order, or none if it does not exist yet."""
    engine = sa.create_engine(storage_url, poolclass=sa.NullPool)
    with engine.connect() as connection:
        if not sa.inspect(connection).has_table("stackyard_claims"):
            return []
        return connection.execute(sa.text("SELECT * FROM stackyard_claims ORDER BY number")).all()


def read_runs(tracking_uri, name):
    client = MlflowClient(tracking_uri, tracking_uri)
    experiment, runs, token = client.get_experiment_by_name(name).experiment_id, [], None
    while True:
        page = client.search_runs([experiment], page_token=token)
        runs += page
        if not (token := page.token):
            return runs


def audit(storage_url, tracking_uri, name, truth):
    """Check an experiment that was tuned for log loss on `truth`, and list its trials."""
    claims, runs = read_claims(storage_url), read_runs(tracking_uri, name)
    storage = optuna.storages.RDBStorage(storage_url)
    trials = [t for s in storage.get_all_studies() for t in storage.get_all_trials(s._study_id)]
    storage.engine.dispose()
    assert not [claim for claim in claims if claim.state == "running"]
    assert not [run for run in runs if run.info.status == "RUNNING"]
    assert all(trial.state.is_finished() for trial in trials)

    trained = Counter(claim.key for claim in claims if claim.state in ("complete", "pruned"))
    assert max(trained.values(), default=1) == 1, "A configuration was trained twice."

    complete = {claim.id for claim in claims if claim.state == "complete"}
    runs = [run for run in runs if "stackyard.claim" in run.data.tags]
    finished = [run for run in runs if run.info.status == "FINISHED"]
    scores = {run.data.tags["stackyard.claim"]: run.data.metrics["score"] for run in finished}
    values = [(t.user_attrs["claim"], t.value) for t in trials if t.state.name == "COMPLETE"]
    assert len(finished) == len(complete) and scores.keys() == complete
    assert sorted(values) == sorted(scores.items())
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda run: _check_oof(run, tracking_uri, truth), finished))

    by_claim = {run.data.tags["stackyard.claim"]: run for run in [*runs, *finished]}
    attempts = []
    for claim in claims:
        outcome, run = json.loads(claim.outcome), by_claim.get(claim.id)
        if run and outcome["run_id"] in (None, run.info.run_id):
            assert run.info.status == RUN_STATUS.get(claim.state, "KILLED")
            assert run.data.tags.get("stackyard.reason", "") == outcome["reason"]
        params = json.loads(claim.config)["params"]
        attempts.append(Attempt(params, claim.state, outcome["reason"], run))
    return attempts


def _check_oof(run, tracking_uri, truth):
    with tempfile.TemporaryDirectory() as folder:
        artifacts = get_artifact_repository(run.info.artifact_uri, tracking_uri)
        artifacts._download_file("oof.parquet", f"{folder}/oof.parquet")
        oof = pd.read_parquet(f"{folder}/oof.parquet")
    assert sorted(oof["row"]) == list(range(len(truth)))
    # Left in float32, whose precision is where both implementations clip a certain prediction.
    score, logged = log_loss(truth[oof["row"]], oof.iloc[:, -1]), run.data.metrics["score"]
    assert abs(score - logged) < 1e-5, f"{run.info.run_name} logged {logged}, its OOF gives {score}"
