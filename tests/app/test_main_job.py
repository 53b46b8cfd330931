"""`run` and what follows it, checked through MLflow, Optuna and scikit-learn alone."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import stackyard

PLAIN_MLFLOW = """
import json, sys
if sys.argv[2] == "blocked":
    sys.modules["stackyard"] = sys.modules["optuna"] = sys.modules["numba"] = None
else:
    import stackyard.model.model
import mlflow, pandas as pd
model = mlflow.pyfunc.load_model("models:/churn@challenger")
rows = pd.read_csv(sys.argv[1])
odd = rows[rows.columns[::-1]].assign(extra="x")
odd.loc[0, "plan"], odd.loc[1, "visits"] = "never seen", None
try:
    model.predict(rows.drop(columns="v(g)"))
except ValueError as error:
    message = str(error)
print(json.dumps([*(model.predict(each).to_dict("list") for each in (rows, odd)), message]))
"""


def summary_of(program):
    return json.loads((program.folder / "summary.json").read_text())


def oof_of(program, run):
    return pd.read_parquet(program.mlflow().download_artifacts(run.info.run_id, "oof.parquet"))


def test_the_summary_has_the_documented_keys(trained):
    summary = summary_of(trained)

    assert (summary["name"], summary["metric"], summary["trials"]) == ("churn", "roc_auc", 8)
    assert (summary["version"], summary["model_uri"]) == (1, "models:/churn/1")
    assert summary["interval"][0] < summary["score"] < summary["interval"][1]
    assert summary["score"] >= summary["best_single"] > 0.75
    assert all(member["weight"] > 0 for member in summary["members"])
    run_ids = {run.info.run_id for run in trained.runs("churn")}
    assert {member["run_id"] for member in summary["members"]} <= run_ids


def test_each_trial_is_a_child_run_whose_oof_gives_its_scores(trained):
    truth = pd.read_csv("churn.csv")
    positive, fold = truth["churned"] == "yes", stackyard.folds("churn")["fold"]
    parents = {run.info.run_id: run for run in trained.runs("churn", "study")}
    values = {trial.user_attrs["run_id"]: trial.value for _, trial in trained.optuna_trials()}
    finished = [run for run in trained.runs("churn") if run.info.status == "FINISHED"]

    assert len(values) == len(trained.runs("churn")) == 8
    assert len(finished) >= 6
    for run in finished:
        oof, metrics = oof_of(trained, run), run.data.metrics
        assert oof["id"].astype(int).tolist() == truth["customer_id"].tolist()
        assert metrics["score"] == pytest.approx(roc_auc_score(positive, oof["proba_yes"]))
        assert metrics["score"] == pytest.approx(values[run.info.run_id])
        assert metrics["fit_seconds"] > 0
        history = trained.mlflow().get_metric_history(run.info.run_id, "fold_score")
        expected = [
            roc_auc_score(positive[fold == k], oof["proba_yes"][fold == k]) for k in range(4)
        ]
        assert [point.value for point in sorted(history, key=lambda p: p.step)] == pytest.approx(
            expected
        )
        parent = parents[run.data.tags["mlflow.parentRunId"]]
        assert parent.info.run_name == run.data.params["learner"]
        assert parent.data.metrics["score"] >= metrics["score"]


def test_predictions_keep_the_rows_order_and_the_users_labels(trained):
    written, rows = pd.read_csv("predictions.csv"), pd.read_csv("new.csv")

    assert list(written) == ["customer_id", "churned", "proba_no", "proba_yes"]
    assert written["customer_id"].tolist() == rows["customer_id"].tolist()
    assert (written["churned"] == np.where(written["proba_yes"] > 0.5, "yes", "no")).all()
    pd.testing.assert_frame_equal(stackyard.load("churn").predict(rows), written, check_dtype=False)

    done = trained("predict", "new.csv", "--out", "again.csv")
    assert "version 1 @challenger" in done.stderr
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), written)


@pytest.mark.parametrize("stackyard_is", ["imported", "blocked"])
def test_plain_mlflow_predicts_what_out_holds(trained, tmp_path_factory, monkeypatch, stackyard_is):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", trained.tracking_uri)
    command = [sys.executable, "-c", PLAIN_MLFLOW, trained.folder / "new.csv", stackyard_is]

    done = subprocess.run(command, cwd=tmp_path_factory.mktemp("elsewhere"), capture_output=True)

    assert done.returncode == 0, done.stderr.decode()
    plain, odd, message = json.loads(done.stdout)
    written = pd.read_csv("predictions.csv")
    pd.testing.assert_frame_equal(pd.DataFrame(plain), written)
    pd.testing.assert_frame_equal(pd.DataFrame(odd)[2:], written[2:])
    assert np.isfinite(odd["proba_yes"][:2]).all()
    assert "'v(g)'" in message


def test_status_and_leaderboard_agree_with_the_runs(trained):
    scores = sorted(
        (run.data.metrics["score"] for run in trained.runs("churn") if "score" in run.data.metrics),
        reverse=True,
    )

    counts = trained.json("status")["trials"]
    board = trained.json("leaderboard")["runs"]

    assert counts == {"complete": len(scores), "pruned": 8 - len(scores), "failed": 0, "running": 0}
    assert [run["score"] for run in board] == scores
    assert all(0 < run["std"] < 0.2 and abs(run["mean"] - run["score"]) < 0.03 for run in board)


def test_the_same_command_continues_and_a_dropped_column_starts_afresh(trained):
    command = ("run", "churn.csv", "--target", "churned", "--folds", 4, "--workers", 1)
    command += ("--learners", "lightgbm,linear,extra_trees")

    again = trained.json(*command, "--trials", 3)

    assert (again["revision"], again["trials"], again["version"]) == ("1", 11, 2)
    first = trained.runs("churn")
    assert len({json.dumps(run.data.params, sort_keys=True) for run in first}) == 11

    dropped = trained.json(*command, "--trials", 3, "--drop", "noise")

    assert (dropped["revision"], dropped["trials"], dropped["version"]) == ("2", 3, 3)
    earlier = {run.info.run_id for run in first}
    assert not earlier & {member["run_id"] for member in dropped["members"]}
    best = {}
    for run in sorted(first, key=lambda run: -run.data.metrics.get("score", 0)):
        best.setdefault(run.data.params["learner"], run.data.params)
    warm = [run.data.params for run in trained.runs("churn") if run.info.run_id not in earlier]
    assert sorted(warm, key=lambda params: params["learner"]) == [best[k] for k in sorted(best)]


def test_one_worker_and_one_seed_give_identical_predictions(program, trained_folder):
    program(
        *("run", trained_folder / "churn.csv", "--target", "churned", "--out", "p.csv"),
        *("--test", trained_folder / "new.csv", "--learners", "lightgbm,linear,extra_trees"),
        *("--trials", 8, "--folds", 4, "--workers", 1),
    )

    assert (program.folder / "p.csv").read_text() == (
        trained_folder / "predictions.csv"
    ).read_text()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("absent.csv --target churned", "absent.csv"),
        ("churn.csv --target chruned", "Did you mean 'churned'?"),
        ("churn.csv --target same", "same"),
        ("churn.csv --target churned --metric roc_acu", "Did you mean 'roc_auc'?"),
        ("churn.csv --target churned --learners lightgmb", "Did you mean 'lightgbm'?"),
        ("churn.csv --target churned --test churn.csv --out churn.csv", "overwrite an input"),
        ("churn.csv --target churned --time soon", "--time 'soon'"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(program, customers, arguments, expected):
    customers(60).assign(same="a").to_csv("churn.csv", index=False)

    assert expected in program.error("run", *arguments.split())
    assert [path.name for path in program.folder.iterdir()] == ["churn.csv"]


def test_another_target_under_the_same_name_is_refused(trained):
    message = trained.error("tune", "churn.csv", "--target", "plan", "--workers", 0)

    assert "predicts churned (binary)" in message


def test_a_failing_learner_is_reported_and_the_run_goes_on(program, customers):
    customers(200).to_csv("churn.csv", index=False)
    (program.folder / "stackyard.toml").write_text('[fixed.lightgbm]\nboosting_type = "nonsense"\n')

    done = program(
        *("run", "churn.csv", "--target", "churned", "--learners", "lightgbm,linear"),
        *("--trials", 6, "--folds", 3, "--workers", 1),
    )

    failed = [run for run in program.runs("churn") if run.info.status == "FAILED"]
    assert {run.data.params["learner"] for run in failed} == {"lightgbm"}
    assert all("nonsense" in run.data.tags["stackyard.reason"] for run in failed)
    assert f"lightgbm failed in {len(failed)} trials" in done.stdout
    assert "Registered models:/churn/1" in done.stdout


def test_help_and_import_load_nothing_heavy():
    code = (
        "import sys, stackyard, stackyard.cli.program;"
        "print(sorted({'numpy', 'pandas', 'mlflow', 'optuna', 'pydantic'} & {*sys.modules}))"
    )

    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True).strip() == "[]"
