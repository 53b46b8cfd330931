import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

from stackyard.ensemble.oof_checks import check_oof
from stackyard.ensemble.outside import align_predictions
from stackyard.ensemble.recipe import Recipe
from stackyard.model.blend import Blend
from stackyard.problem.building import build_problem
from stackyard.problem.errors import StackyardError
from stackyard.problem.spec import ProblemSpec
from stackyard.problem.table import as_table
from stackyard.workflows.blending import blend, blend_files

N = 400
RANDOM = np.random.default_rng(0)
SIGNAL = 1.5 * RANDOM.normal(size=N)
Y = (SIGNAL + RANDOM.logistic(size=N) > 0).astype(int)
OOF = pd.DataFrame(expit(SIGNAL[:, None] + RANDOM.normal(size=(N, 3))), columns=["a", "b", "c"])
IDS = [f"{row:04}" for row in range(N)]
SPEC = ProblemSpec(("churn",))
ANIMALS = np.array(["ant", "bee", "cat"])
KINDS = RANDOM.integers(3, size=N)
CHANCES = softmax(1.5 * np.eye(3)[KINDS] + RANDOM.normal(size=(2, N, 3)), axis=2)


def test_weights_are_by_column_and_predict_applies_them():
    result = blend(OOF, Y, method="greedy", cross_fit=False)
    expected = OOF @ result.weights
    assert result.interval is None
    assert result.score == pytest.approx(roc_auc_score(Y, expected))
    for test in (OOF, OOF[["c", "a", "b"]], OOF.to_numpy(), dict(OOF.items())):
        np.testing.assert_allclose(result.predict(test), expected, atol=1e-6)
    np.testing.assert_allclose(result.predict(OOF[:1]), expected[:1], atol=1e-6)
    with pytest.raises(StackyardError, match="lack the models b"):
        result.predict(OOF[["a", "c"]])


def test_the_score_is_cross_fitted():
    result = blend(OOF, pd.Series(Y), method="hill_climb")
    assert result.best_single < result.score < result.fitted_score < result.interval[1]


def test_the_task_comes_from_the_labels_and_the_shape():
    result = blend({"one": CHANCES[0], "two": CHANCES[1]}, ANIMALS[KINDS], "mean")
    assert result.metric == "log_loss"
    expected = ANIMALS[CHANCES.mean(axis=0).argmax(axis=1)]
    np.testing.assert_array_equal(result.predict_labels(list(CHANCES)), expected)
    assert blend(OOF + KINDS[:, None], KINDS).metric == "rmse"
    assert blend(CHANCES, np.eye(3, dtype=int)[KINDS], "greedy").label_weights.shape == (2, 3)


def test_models_may_vote_with_labels():
    votes = pd.DataFrame(ANIMALS[CHANCES.argmax(axis=2).T])
    labels = blend(votes, ANIMALS[KINDS], "majority", "accuracy").predict_labels(votes)
    assert labels.tolist() == [a if a == b else None for a, b in votes.to_numpy()]


def test_margins_are_accepted_only_where_order_is_all_that_counts():
    margins = OOF.assign(b=SIGNAL)
    result = blend(margins, Y, "rank")
    assert roc_auc_score(Y, result.predict(margins)) == pytest.approx(result.fitted_score)
    with pytest.raises(StackyardError, match="Model 'b' holds values from"):
        blend(margins, Y, metric="log_loss")


@pytest.mark.parametrize(
    ("oof", "options", "message"),
    [
        (OOF[:-1], {}, "has 399 rows, and 400"),
        (OOF.assign(b=np.nan), {}, "Model 'b' has an empty, NaN"),
        (OOF.assign(c=1 - OOF.c), {}, "Model 'c' seems to have the classes"),
        (OOF, {"step": 3}, "Did you mean 'steps'"),
        (OOF, {"method": "weighted", "weights": [1, 2]}, "2 weights for 3 models"),
        (OOF, {"sample_weight": -np.ones(N)}, "sample_weight"),
        (OOF, {"groups": np.zeros(N)}, "too few rows, groups"),
    ],
)
def test_bad_arrays_are_refused(oof, options, message):
    with pytest.raises(StackyardError, match=message):
        blend(oof, Y, **options)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth = {"id": IDS, "age": SIGNAL, "churn": np.array(["no", "yes"])[Y]}
    pd.DataFrame(truth).to_csv("train.csv", index=False)
    for number, name in enumerate(OOF):
        frame = pd.DataFrame({"id": IDS, "pred": OOF[name], "fold": np.arange(N) % 5})
        frame.to_csv(f"oof{number}.csv", index=False)
        test = pd.DataFrame({"id": [f"t{row}" for row in range(50)], "churn": OOF[name][:50]})
        test.to_csv(f"{'test' if number else 'sub'}{number}.csv", index=False)
    return tmp_path


def rewrite(name, change):
    change(pd.read_csv(name, dtype={"id": str})).to_csv(name, index=False)


def run(files=("oof0.csv", "oof1.csv", "oof2.csv"), spec=SPEC, method="greedy", **options):
    return blend_files(
        files, Path("train.csv"), spec, Recipe(method), out=Path("out.csv"), **options
    )


def test_files_are_paired_blended_and_written(folder):
    summary = json.loads(json.dumps(run().summary()))
    assert list(summary["weights"]) == ["oof0", "oof1", "oof2"]
    assert summary["score"] == blend(OOF, Y, "greedy", folds=np.arange(N) % 5).score
    out = pd.read_csv("out.csv")
    assert list(out) == ["id", "churn", "proba_no", "proba_yes"]
    np.testing.assert_allclose(
        out.proba_yes, OOF[:50] @ list(summary["weights"].values()), atol=1e-6
    )


def test_row_order_and_file_format_do_not_matter(folder):
    expected, written = run().result, Path("out.csv").read_text()
    for name in ("oof0.csv", "test1.csv"):
        rewrite(name, lambda frame: frame.sample(frac=1, random_state=1))
    pd.read_csv("oof1.csv", dtype={"id": str}).to_parquet("second.parquet")
    np.save("oof2.npy", np.column_stack([1 - OOF.c, OOF.c]))
    np.save("sub2.npy", OOF.c[:50])
    assert run(["oof0.csv", "second.parquet=test1.csv", "oof2.npy"]).result.score == expected.score
    assert Path("out.csv").read_text() == written


def test_the_sample_submission_sets_columns_and_order(folder):
    sample = pd.DataFrame({"id": [f"t{row}" for row in range(50)][::-1], "Churned": 0.5})
    sample.to_csv("sample.csv", index=False)
    done = run(method="weighted", weights=[1, 0, 1], sample_submission=Path("sample.csv"))
    out = pd.read_csv("out.csv")
    assert "probabilities" in done.holds and out.id.tolist() == sample.id.tolist()
    np.testing.assert_allclose(out.Churned[::-1], (OOF.a + OOF.c)[:50] / 2, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("oof1.csv", lambda f: f[1:], "lacks ids .*0000"),
        ("oof1.csv", lambda f: pd.concat([f, f[:1].assign(id="x")]), "unknown ids"),
        ("oof1.csv", lambda f: pd.concat([f, f[:1]]), "repeats ids"),
        ("oof1.csv", lambda f: f.assign(fold=f.index // 80), "other folds"),
        ("oof1.csv", lambda f: f.assign(pred=f.pred.mask(f.index == 4)), "NaN.*row 5"),
        ("oof1.csv", lambda f: f.assign(pred=1 - f.pred), "swapped"),
        ("oof1.csv", lambda f: f.assign(other=0.9), "hold the predictions"),
        ("oof1.csv", lambda f: f.drop(columns="id")[1:], "399 rows"),
        ("test1.csv", lambda f: f[1:], "lacks ids"),
        ("sub0.csv", lambda f: f.assign(id="same"), "repeats ids"),
        ("test2.csv", lambda f: f.assign(churn=7.5), "from 0 to 1"),
    ],
)
def test_a_bad_file_is_named(folder, name, change, message):
    rewrite(name, change)
    with pytest.raises(StackyardError, match=message) as error:
        run()
    assert name in str(error.value)
    assert not Path("out.csv").exists()


def test_columns_copied_from_the_truth_are_ignored(folder):
    expected = run().result.score
    rewrite("oof0.csv", lambda frame: frame.assign(age=SIGNAL, churn=Y))
    assert run().result.score == expected


@pytest.mark.parametrize("change", [lambda f: f[80:], lambda f: f.assign(pred=f.pred[80:])])
def test_the_earliest_rows_need_no_prediction_with_a_time_column(folder, change):
    rewrite("train.csv", lambda frame: frame.assign(day=frame.index // 4))
    for number in range(3):
        rewrite(f"oof{number}.csv", lambda frame: change(frame.drop(columns="fold")))
    result = run(spec=replace(SPEC, time_column="day")).result
    assert result.score == blend(OOF[80:], Y[80:], "greedy", time=np.arange(80, N) // 4).score
    assert "80 row(s)" in result.notes[0]


def test_a_missing_partner_is_named(folder):
    Path("test2.csv").unlink()
    with pytest.raises(StackyardError, match=r"oof2\.csv: there is no sub2 or test2"):
        run()


def test_in_sample_predictions_are_flagged(folder):
    assert run().result.warnings == ()
    rewrite("oof1.csv", lambda frame: frame.assign(pred=0.55 * frame.pred + 0.45 * Y))
    (warning,) = run().result.warnings
    assert warning.startswith("oof1.csv may be too good")


def test_class_columns_are_matched_by_name_and_a_swap_is_caught(folder):
    pd.DataFrame({"id": IDS, "kind": ANIMALS[KINDS]}).to_csv("train.csv", index=False)

    def score(columns, order):
        frame = pd.DataFrame(CHANCES[0][:, order], columns=columns).assign(id=IDS)
        frame.to_csv("oof.csv", index=False)
        return blend_files(["oof.csv"], Path("train.csv"), ProblemSpec(("kind",))).result.score

    assert score(["p0", "p1", "p2"], [0, 1, 2]) == score(
        ["kind_cat", "ant", "proba_bee"], [2, 0, 1]
    )
    with pytest.raises(StackyardError, match=r"oof\.csv .* 'bee' and 'cat' swapped"):
        score(ANIMALS, [0, 2, 1])


def test_imported_predictions_meet_the_same_checks():
    table = as_table(pd.DataFrame({"id": IDS, "x": SIGNAL, "churn": Y}))
    problem = build_problem(table, replace(SPEC, id="id", holdout=0.2, folds=4))
    folds, fold = problem.folds, np.full(N, -1)
    for number, split in enumerate(folds.splits):
        fold[split.valid] = number + 1
    frame = pd.DataFrame({"id": IDS, "fold": fold, "p": OOF.a}).iloc[folds.scored[::-1]]
    known = problem.schema, problem.ids, N
    oof = align_predictions(frame, *known, folds=folds)
    np.testing.assert_allclose(oof[:, 0], OOF.a.where(fold > 0), rtol=1e-6)
    assert check_oof("net", oof, problem.labels, folds, problem.metric) == ()
    leak = problem.labels.perfect_scores
    assert "all but perfect" in check_oof("net", leak, problem.labels, folds, problem.metric)[0]
    with pytest.raises(StackyardError, match="net shows other folds"):
        align_predictions(frame.assign(fold=frame.index % 4), *known, source="net", folds=folds)


def test_blending_files_loads_no_heavy_library(folder):
    code = (
        "import sys; from pathlib import Path\n"
        "from stackyard.workflows.blending import blend_files, ProblemSpec\n"
        "blend_files(['oof0.csv', 'oof1.csv'], Path('train.csv'), ProblemSpec('churn'))\n"
        "print(sorted({'optuna', 'mlflow', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


SHUFFLED = np.random.default_rng(1).permutation(N)


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups", "time", "folds", "features"])
def test_one_index_in_two_orders_is_refused(name):
    with pytest.raises(StackyardError, match=f"is that of {name} in another order"):
        blend(OOF, **{"y": Y, name: pd.Series(Y).iloc[SHUFFLED]})


def test_both_ways_to_settle_the_order_work_and_predict_has_the_same_rule():
    y, expected = pd.Series(Y).iloc[SHUFFLED], roc_auc_score(Y, OOF.mean(axis=1))
    assert blend(OOF.loc[y.index], y, "mean").score == pytest.approx(expected)
    result = blend(OOF.to_numpy()[SHUFFLED], y, "mean")
    assert result.score == pytest.approx(expected)
    with pytest.raises(StackyardError, match="model 'b' is that of model 'a'"):
        result.predict({"a": OOF.a, "b": OOF.b.iloc[SHUFFLED], "c": OOF.c})


@pytest.mark.parametrize("names", [["pred_0", "pred_1", "pred_2"], ["x", "y", "z"]])
def test_test_columns_follow_the_names_in_the_oof(folder, names):
    pd.DataFrame({"churn": ANIMALS[KINDS]}).to_csv("train.csv", index=False)
    oof = pd.DataFrame(CHANCES[0], columns=names)
    oof.to_csv("oof0.csv", index=False)
    oof[names[::-1]].to_csv("sub0.csv", index=False)
    run(["oof0.csv"], method="mean")
    np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, 1:], CHANCES[0], atol=1e-6)
    predicted = blend({"m": oof}, ANIMALS[KINDS], "mean").predict({"m": oof[names[::-1]]})
    np.testing.assert_allclose(predicted, CHANCES[0], atol=1e-6)
    oof.set_axis([names[1], names[0], "other"], axis=1).to_csv("sub0.csv", index=False)
    with pytest.raises(StackyardError, match=r"sub0\.csv has the columns .* same names"):
        run(["oof0.csv"])


def test_raw_ranks_are_scaled_by_their_own_length():
    ranks = OOF[:50].rank()
    predicted = blend(OOF.rank(), Y, "mean").predict(ranks)
    np.testing.assert_allclose(predicted, (ranks.mean(axis=1) - 0.5) / 50, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.round(), "hard labels"),
        (lambda p: 0.5 + p / 10, "standard deviation"),
        (lambda p: p / 100, "a mean of"),
    ],
)
def test_a_test_file_unlike_its_oof_is_flagged(folder, change, message):
    rewrite("test1.csv", lambda frame: frame.assign(churn=change(frame.churn)))
    (warning,) = run().result.warnings
    assert warning.startswith("test1.csv") and message in warning


def test_a_flipped_test_file_is_refused(folder):
    rewrite("test1.csv", lambda frame: frame.assign(churn=1 - frame.churn))
    with pytest.raises(StackyardError, match=r"^test1\.csv: .* 1 - p"):
        run()


def test_row_is_joined_on_and_files_matched_by_order_are_named(folder):
    expected = run().result.score
    rewrite("oof1.csv", lambda f: f.drop(columns="id").assign(row=f.index).iloc[SHUFFLED])
    rewrite("oof2.csv", lambda frame: frame.rename(columns={"id": "row_id"}))
    summary = run().summary()
    assert summary["score"] == expected
    assert "by 'id' or 'row', but by their order in oof2.csv" in summary["notes"][0]
    assert list(summary["scores"].values()) == pytest.approx(
        [roc_auc_score(Y, OOF[m]) for m in OOF]
    )
    rewrite("oof1.csv", lambda frame: frame.assign(row=frame.row + 1))
    with pytest.raises(StackyardError, match="position in the table, from 0"):
        run()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.pred.to_numpy()[SHUFFLED], "no better than chance"),
        (lambda f: f.pred.mask(f.fold == 2, 0), "exactly 0 in 20%"),
    ],
)
def test_a_broken_member_is_flagged(folder, change, message):
    rewrite("oof1.csv", lambda frame: frame.assign(pred=change(frame)))
    assert f"oof1.csv is {message}" in run().result.warnings[0]


def test_folds_that_split_a_group_are_refused(folder):
    rewrite("train.csv", lambda frame: frame.assign(home=frame.index // 2))
    with pytest.raises(StackyardError, match=r"oof0\.csv split 200 group"):
        run(spec=replace(SPEC, group="home"))
    with pytest.raises(StackyardError, match="split 200 group"):
        blend(OOF, Y, groups=np.arange(N) // 2, folds=np.arange(N) % 5)


def test_under_rmsle_a_saved_blend_predicts_nothing_negative(tmp_path):
    blend({"a": SIGNAL}, np.exp(SIGNAL), "mean", "rmsle").blend.save(tmp_path)
    prediction = Blend.load(tmp_path).predict([np.float32([[-2], [3]])])
    assert prediction.scores[:, 0].tolist() == prediction.decisions.tolist() == [0, 3]


def test_a_file_without_a_header_is_told_so(folder):
    np.savetxt("sub0.csv", OOF.a[:50])
    with pytest.raises(
        StackyardError, match=r"sub0\.csv starts with predictions, not with a header"
    ):
        run()


def test_a_name_may_hold_oof_twice(folder):
    Path("oof0.csv").rename("oof_proof.csv")
    Path("sub0.csv").rename("sub_proof.csv")
    assert run(["oof_proof.csv"]).n_rows == 50


def test_an_option_that_is_not_read_gets_a_note():
    assert "The method 'mean' does not read steps." in blend(OOF, Y, "mean", steps=3).notes
    assert blend(OOF, Y, "greedy", steps=3, cross_fit=False).notes == ()


def test_numbers_that_cannot_be_blended_get_a_way_out():
    with pytest.raises(StackyardError, match=r"of predictions which does not .* rmse"):
        blend(OOF + KINDS[:, None], KINDS, metric="quadratic_kappa")
    with pytest.raises(StackyardError, match="Subtract an offset"):
        blend(OOF + 1e9, 1e9 + 10 * SIGNAL, metric="rmse")


def test_a_test_file_in_another_order_is_flagged(folder):
    for name, scores in {"sub0": OOF.a, "test1": OOF.b[SHUFFLED], "test2": OOF.c}.items():
        scores.to_csv(f"{name}.csv", index=False)
    (warning,) = run().result.warnings
    assert warning.startswith("test1.csv agrees far less")
