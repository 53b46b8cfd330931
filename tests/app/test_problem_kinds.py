"""Each kind of problem and search, from a file to a served prediction."""

import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import log_loss, roc_auc_score

import stackyard
from stackyard.settings import Settings
from stackyard.studies.pool import Pool
from stackyard.workflows import inspecting, running

OWN_CODE = """
import numpy as np
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor
from stackyard import Int, SklearnLearner

stump = SklearnLearner("stump", DecisionTreeRegressor(), {"max_depth": Int(1, 3)})

def worst_error(y_true, y_pred):
    return np.abs(y_true - y_pred).max()

def product(rows):
    return (rows["a"] * rows["b"]).to_frame("ab")

def make_transformer():
    return FunctionTransformer(product)
"""


def run(rows, **settings):
    rows.to_csv("data.csv", index=False)
    with Pool(threads=1) as pool:
        defaults = {"data": Path("data.csv"), "workers": 1, "folds": 3}
        return running.run(Settings(**defaults | settings), pool, time.monotonic())


def oof_of(program, run_id):
    return pd.read_parquet(program.mlflow().download_artifacts(run_id, "oof.parquet"))


def test_multiclass_with_weights_and_a_class_of_two_rows(program):
    rows = load_wine(as_frame=True).frame
    rows["target"] = rows["target"].map({0: "None", 1: "NA", 2: "red"})
    rows.loc[:1, "target"] = "rare"
    rows["w"] = np.arange(len(rows)) % 3 + 1

    summary = run(rows, target="target", weight="w", trials=4, learners="linear,extra_trees")

    columns = [f"proba_{name}" for name in sorted(set(rows["target"]))]
    member = summary.members[0]
    oof = oof_of(program, member.run_id)[columns]
    assert member.score == pytest.approx(
        log_loss(rows["target"], oof, sample_weight=rows["w"]), rel=1e-3
    )
    predicted = stackyard.load().predict(rows.drop(columns=["target", "w"]))
    assert (predicted["target"] == rows["target"]).mean() > 0.95
    assert np.allclose(predicted[columns].sum(axis=1), 1, atol=1e-5)


def test_multilabel_text_has_a_score_for_each_label(program):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers(0, 2, (300, 2)), columns=["late", "cold"])
    filler = [
        "".join(random.choice(list("今天的外卖味道一般还是可以再来"), 14)) for _ in rows.index
    ]
    rows["review"] = (
        np.where(rows["late"], "太慢了", "")
        + pd.Series(filler)
        + np.where(rows["cold"], "都凉了", "")
    )

    summary = run(rows, target=["late", "cold"], trials=3, learners="linear,naive_bayes")

    assert summary.label_scores.keys() == {"late", "cold"}
    assert summary.score == pytest.approx(np.mean(list(summary.label_scores.values())))
    predicted = stackyard.load().predict(rows[["review"]])
    assert list(predicted) == ["late", "cold", "proba_late", "proba_cold"]
    assert roc_auc_score(rows[["late", "cold"]], predicted[["proba_late", "proba_cold"]]) > 0.99


def test_time_folds_leave_early_rows_unscored_and_the_served_model_learns_the_latest(program):
    days = pd.date_range("2024-01-01", periods=400)
    rows = pd.DataFrame({"day": days, "late": days >= days[-40], "x": np.sin(np.arange(400))})
    rows["y"] = 3 * rows["x"] + 10 * rows["late"]

    summary = run(
        rows,
        target="y",
        time_column="day",
        gap="10d",
        trials=2,
        method="best",
        learners="extra_trees",
    )

    fold = stackyard.folds()["fold"]
    assert fold.is_monotonic_increasing
    assert (
        oof_of(program, summary.members[0].run_id)["row"].tolist() == fold.index[fold >= 0].tolist()
    )
    assert (fold < 0).sum() > 50
    assert np.abs(stackyard.load().predict(rows[-30:])["y"].to_numpy() - rows["y"][-30:]).mean() < 1


def test_own_learner_metric_and_transformer_reach_a_worker_only_when_it_is_given_them(program):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    rows["y"] = rows["a"] * rows["b"]
    rows.to_csv("data.csv", index=False)
    Path("own.py").write_text(OWN_CODE)
    plugins = ["--plugin", "own"]
    program(
        *("tune", "data.csv", "--target", "y", "--learners", "own:stump", "--folds", 3),
        *(
            "--metric",
            "own:worst_error",
            "--transform",
            "own:make_transformer",
            "--trials",
            9,
            "--workers",
            0,
        ),
    )

    assert "--plugin" in program.error("worker", "data")
    status = program.json("worker", "data", "--workers", 1, *plugins)
    summary = program.json("ensemble", *plugins)
    program("predict", "data.csv", "--out", "p.csv", "--plugin", "own")

    runs = program.runs("data")
    assert sorted(run.data.params["max_depth"] for run in runs) == ["1", "2", "3"]
    assert status["trials"]["running"] == status["trials"]["failed"] == 0
    member = summary["members"][0]
    errors = oof_of(program, member["run_id"])["prediction"] - rows["y"]
    assert member["score"] == pytest.approx(errors.abs().max())
    assert np.corrcoef(pd.read_csv("p.csv")["y"], rows["y"])[0, 1] > 0.8


def test_a_grid_runs_each_point_once_and_editing_it_keeps_the_results(program, customers):
    def points():
        runs = program.runs("data")
        assert all(run.info.status == "FINISHED" for run in runs)
        return sorted(json.dumps(run.data.params, sort_keys=True) for run in runs)

    rows, common = customers(200), {"target": "churned", "sampler": "grid", "workers": 4}
    trees = {"num_leaves": [4, 8], "n_estimators": [5, 10, 20]}

    run(rows, space={"linear": {"C": [0.1, 1, 10]}, "lightgbm": trees}, **common)
    first = points()
    run(rows, space={"linear": {"C": [1, 10, 100]}, "lightgbm": trees}, **common)

    assert len(first) == len(set(first)) == 9
    assert set(points()) - set(first) == {'{"C": "100", "learner": "linear"}'}
    assert len(points()) == len(inspecting.leaderboard(Settings(), None).runs) == 10
