"""Ensembles from logged runs, with outside predictions and other revisions."""

import time
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlparse

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import stackyard
from stackyard import StackyardError
from stackyard.ensemble.names import METHOD_NAMES
from stackyard.settings import Settings
from stackyard.studies.pool import Pool
from stackyard.workflows import ensembling, exchanging, inspecting, running

CHURN = Settings(data=Path("churn.csv"), target="churned", folds=4, workers=1)


def run(**changes):
    with Pool(threads=1) as pool:
        return running.run(replace(CHURN, **changes), pool, time.monotonic())


def ensemble(**settings):
    return ensembling.ensemble(Settings(**settings))


def artifacts_of(program, run_id):
    return Path(urlparse(program.mlflow().get_run(run_id).info.artifact_uri).path)


def best_runs():
    return inspecting.leaderboard(Settings(), None).runs


def outside_model():
    """A model with an interaction term that the table lacks, on the experiment's own folds."""

    def inputs(rows):
        spend = rows["v(g)"].fillna(0)
        return np.column_stack(
            [spend, rows["visits"], rows["plan"] == "basic", spend * rows["member"]]
        )

    train, test = pd.read_csv("churn.csv"), pd.read_csv("new.csv")
    X, y, fold = inputs(train), train["churned"] == "yes", stackyard.folds("churn")["fold"]
    oof = np.zeros(len(train))
    for k in range(4):
        model = LogisticRegression().fit(X[fold != k], y[fold != k])
        oof[fold == k] = model.predict_proba(X[fold == k])[:, 1]
    predicted = LogisticRegression().fit(X, y).predict_proba(inputs(test))[:, 1]
    return (
        pd.DataFrame({"customer_id": train["customer_id"], "fold": fold, "p": oof}),
        pd.DataFrame({"customer_id": test["customer_id"], "p": predicted}),
    )


def test_every_method_is_registered_and_serves_what_it_wrote(trained):
    rows = pd.read_csv("new.csv")
    for version, method in enumerate(METHOD_NAMES, 2):
        summary = ensemble(method=method, out=Path("p.csv"), evaluations=200)

        assert summary.version == version
        assert method in ("auto", summary.method)
        served, written = stackyard.load(f"churn/{version}"), pd.read_csv("p.csv")
        assert served.predict(rows)["proba_yes"].tolist() == pytest.approx(written["proba_yes"])
        assert served.predict(rows[7:8])["proba_yes"][0] == pytest.approx(
            written["proba_yes"][7], abs=1e-6
        )


def test_given_weights_give_that_average_of_the_exported_members(trained):
    first, second = best_runs()[:2]
    exchanging.export(Settings(runs=[first.name, second.run_id]), Path("files"), ".csv")

    summary = ensemble(
        method="weighted", weights=f"{first.name}=3,{second.run_id[:8]}=1", out=Path("p.csv")
    )

    def average(kind):
        a, b = (pd.read_csv(f"files/{kind}_{run.name}.csv")["proba_yes"] for run in (first, second))
        return 0.75 * a + 0.25 * b

    truth = pd.read_csv("churn.csv")["churned"] == "yes"
    assert summary.score == pytest.approx(roc_auc_score(truth, average("oof")), abs=1e-4)
    assert pd.read_csv("p.csv")["proba_yes"].tolist() == pytest.approx(average("test"), abs=1e-6)
    files = sorted(map(str, Path("files").glob("oof_*")))
    blended = trained.json(
        "blend", *files, "--truth", "churn.csv", "--target", "churned", "--method", "mean"
    )
    assert blended["weights"] == {Path(file).stem: 0.5 for file in files}


def test_members_can_be_chosen_and_limited_without_registering(trained):
    chosen = ensemble(method="mean", runs="linear,lightgbm", exclude="lightgbm", register=False)
    limited = ensemble(method="greedy", max_members=2, register=False)

    assert {member.learner for member in chosen.members} == {"linear"}
    assert len(limited.members) <= 2
    assert any("limits on members" in note for note in limited.notes)
    assert chosen.version is None
    assert len(trained.mlflow().search_model_versions()) == 1
    with pytest.raises(StackyardError, match="Did you mean 'linear'"):
        ensemble(runs="linaer")


def test_compare_shows_every_method_beside_the_learners(trained):
    rows = {
        row["name"]: row
        for row in trained.json("ensemble", "--compare", "--evaluations", 100)["rows"]
    }

    assert set(METHOD_NAMES) <= set(rows)
    assert {name.split("/")[0] for name in rows} >= {"lightgbm", "linear", "extra_trees"}
    assert rows["mean"]["gain"] == pytest.approx(rows["mean"]["score"] - rows["best"]["score"])


def test_the_ensemble_stage_needs_only_mlflow(trained):
    before = ensemble(register=False)
    for file in Path(".stackyard").glob("optuna.db*"):
        file.unlink()
    Path("churn.csv").unlink()

    after = ensemble()

    assert (after.score, after.members, after.trials) == (before.score, before.members, 8)


def test_a_member_without_fold_models_is_trained_again_to_the_same_predictions(trained):
    for member in ensemble(register=False).members:
        (artifacts_of(trained, member.run_id) / "fold_models.zip").write_bytes(b"cut short")

    ensemble(out=Path("p.csv"))

    pd.testing.assert_frame_equal(pd.read_csv("p.csv"), pd.read_csv("predictions.csv"), atol=1e-6)


def test_an_altered_oof_file_is_left_out_and_named(trained):
    best = best_runs()[0]
    path = artifacts_of(trained, best.run_id) / "oof.parquet"
    perfect = (pd.read_csv("churn.csv")["churned"] == "yes").astype("float32")
    pd.read_parquet(path).assign(proba_yes=perfect).to_parquet(path)

    summary = ensemble()

    assert best.name not in [member.name for member in summary.members]
    assert any(best.name in note for note in summary.notes)
    assert summary.score < 0.95


def test_an_import_reaches_out_but_not_the_registered_model(trained):
    oof, test = outside_model()
    oof.sample(frac=1, random_state=0).to_csv("oof_mine.csv", index=False)
    test[::-1].to_csv("sub_mine.csv", index=False)
    truth = pd.read_csv("churn.csv")["churned"] == "yes"

    imported = trained.json("import", "oof_mine.csv", "--test", "sub_mine.csv", "--as", "mine")
    own = next(run.name for run in best_runs() if run.name != "mine")
    summary = ensemble(method="mean", runs=["mine", own], out=Path("p.csv"))

    assert imported["score"] == pytest.approx(roc_auc_score(truth, oof["p"]))
    assert [member.name for member in summary.out.members] == [own, "mine"]
    assert [member.name for member in summary.members] == [own]
    served = stackyard.load("churn").predict(pd.read_csv("new.csv"))["proba_yes"]
    assert pd.read_csv("p.csv")["proba_yes"].tolist() == pytest.approx(
        (test["p"] + served) / 2, abs=1e-6
    )


def test_imports_are_checked_and_replace_their_namesake(trained):
    oof, test = outside_model()
    stackyard.log_oof("churn", "mine", oof["p"].to_numpy() ** 2)
    stackyard.log_oof("churn", "mine", oof, test)

    assert [run.name for run in best_runs()].count("mine") == 1
    for damaged, complaint in [
        (oof[1:], "lacks ids"),
        (oof.assign(fold=np.roll(oof["fold"], 1)), "other folds"),
        (oof.assign(p=1 - oof["p"]), "swapped"),
    ]:
        with pytest.raises(StackyardError, match=complaint):
            stackyard.log_oof("churn", "bad", damaged)
    with pytest.warns(UserWarning, match="too good"):
        stackyard.log_oof("churn", "leak", (pd.read_csv("churn.csv")["churned"] == "yes") * 1.0)


def test_like_retrains_only_the_members_and_revisions_blend(trained):
    members = ensemble(register=False).members
    pd.read_csv("new.csv")[::-1].to_csv("reversed.csv", index=False)

    poorer = run(like="churn@challenger", drop="v(g)", label="poor", test=Path("reversed.csv"))

    retrained = best_runs()
    assert poorer.trials == len(members)
    assert sorted(run.learner for run in retrained) == sorted(m.learner for m in members)
    assert poorer.like.gain == pytest.approx(poorer.score - ensemble(revisions="1").score)
    assert poorer.like.interval[1] < 0
    board = inspecting.leaderboard(Settings(revisions="all"), None)
    assert (board.runs[0].revision, board.runs[-1].revision) == ("1", "poor")

    both = ensemble(revisions="1,poor", method="best", out=Path("both.csv"))
    ensemble(revisions="1", method="best", out=Path("first.csv"), register=False)

    assert both.revision == "poor"
    assert both.out.score > both.score
    expected = pd.read_csv("first.csv")[::-1].reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv("both.csv"), expected, atol=1e-6)


def test_a_revision_whose_columns_kept_their_names_reads_its_own_test_rows(trained):
    for name in ("churn.csv", "new.csv"):
        rows = pd.read_csv(name)
        rows.assign(**{"v(g)": -rows["v(g)"]}).to_csv(name, index=False)
    first = next(run.name for run in best_runs() if run.learner == "linear")
    ensemble(runs=first, method="mean", out=Path("first.csv"), register=False)
    run(trials=1, learners="linear", method="mean", test=Path("new.csv"), out=Path("second.csv"))

    both = ensemble(
        revisions="1,2", runs=[f"1/{first}", "linear-1"], method="mean", out=Path("both.csv")
    )

    first, second, blended = (
        pd.read_csv(f"{name}.csv")["proba_yes"] for name in ("first", "second", "both")
    )
    assert blended.tolist() == pytest.approx((first + second) / 2, abs=1e-6)
    assert [member.name for member in both.members] == ["linear-1"]


def test_a_refresh_is_set_up_as_the_model_it_is_like(program, customers):
    def month(name, seed):
        rows = customers(240, seed).assign(shop=np.arange(240) // 8)
        rows.assign(leak=rows["churned"] == "yes").to_csv(name, index=False)

    month("churn.csv", 0)
    month("february.csv", 1)
    run(trials=1, learners="linear", group="shop", drop=["leak", "noise"], metric="brier")
    pd.read_csv("february.csv").drop(columns="noise").to_csv("february.csv", index=False)

    refreshed = program.json("run", "february.csv", "--like", "churn@challenger")

    assert (refreshed["name"], refreshed["metric"], refreshed["version"]) == ("churn", "brier", 2)
    columns = [column.name for column in stackyard.load("churn").schema.columns]
    assert columns == ["v(g)", "visits", "plan", "member"]
    fold = stackyard.folds("churn")["fold"]
    assert (fold.nunique(), fold.groupby(np.arange(240) // 8).nunique().max()) == (4, 1)


def test_holdout_rows_train_nothing_and_give_the_headline(program, customers):
    rows = customers(500)
    rows.to_csv("churn.csv", index=False)

    summary = run(holdout=0.3, trials=3, learners="extra_trees,linear")

    held = stackyard.folds("churn")["holdout"].to_numpy()
    predicted = stackyard.load("churn").predict(rows[held])["proba_yes"]
    assert held.sum() == 150
    assert summary.scored_on == "holdout"
    assert summary.score == pytest.approx(roc_auc_score(rows["churned"][held] == "yes", predicted))
    oof = pd.read_parquet(artifacts_of(program, summary.members[0].run_id) / "oof.parquet")
    assert oof["row"].tolist() == np.flatnonzero(~held).tolist()
