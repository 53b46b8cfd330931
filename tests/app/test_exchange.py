from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from stackyard.ensemble.recipe import Recipe
from stackyard.problem.errors import StackyardError
from stackyard.problem.spec import ProblemSpec
from stackyard.settings import Settings
from stackyard.workflows import exchanging
from stackyard.workflows.blending import blend_files


@pytest.mark.parametrize(
    ("options", "dropped"),
    [(("--repeats", 2), ["customer_id", "day"]), (("--time-column", "day"), [])],
)
def test_predictions_go_out_and_come_back(program, customers, options, dropped):
    table = customers(300).assign(day=np.arange(300) // 3).drop(columns=dropped)
    table.loc[[0, 7, 299], "churned"] = None
    table.to_csv("churn.csv", index=False)
    program(
        *("run", "churn.csv", "--target", "churned", "--holdout", 0.2, *options, "--no-register"),
        *("--learners", "linear", "--trials", 1, "--folds", 3, "--workers", 1),
    )
    (path,) = exchanging.export(Settings(), Path("files"), ".csv")
    oof = pd.read_csv(path)
    truth = (table.churned.dropna() == "yes").to_numpy()
    validated = (oof.fold >= 0).to_numpy()
    assert oof.proba_yes.notna().tolist() == validated.tolist()
    expected = pytest.approx(roc_auc_score(truth[validated], oof.proba_yes[validated]))

    def blended(frame):
        frame.to_csv(path, index=False)
        return blend_files([path], Path("churn.csv"), ProblemSpec(("churned",)), Recipe("mean"))

    result = blended(oof.sample(frac=1, random_state=0)).result
    assert result.score == expected
    assert f"Left out {(~validated).sum()} row(s) that no fold validated." in result.notes
    with pytest.raises(StackyardError, match="lacks ids"):
        blended(oof.drop(index=np.flatnonzero(validated)[0]))

    folds = exchanging.folds().assign(mine=oof.proba_yes.to_numpy())
    assert exchanging.log_oof(None, "net", folds.sample(frac=1, random_state=0)).score == expected


def test_an_import_is_checked(trained):
    exchanging.export(Settings(runs=["linear"]), Path("files"), ".csv")
    oof, test = (pd.read_csv(min(Path("files").glob(f"{kind}_*"))) for kind in ("oof", "test"))

    with pytest.raises(StackyardError, match=r"'kfold' column .* other folds"):
        exchanging.log_oof(None, "net", oof.assign(kfold=oof.index // 100))
    with pytest.raises(StackyardError, match="learner's name"):
        exchanging.log_oof(None, "knn", oof)
    with pytest.raises(StackyardError, match=r"The test of net: .* 1 - p"):
        exchanging.log_oof(None, "net", oof, test.assign(proba_yes=1 - test.proba_yes))

    oof.to_csv("oof.csv", index=False)
    test.round().to_csv("hard.csv", index=False)
    assert "hard labels" in trained("import", "oof.csv", "--test", "hard.csv", "--as", "net").stderr
    summary = trained.json("ensemble", "--runs", "net", "--max-latency-ms", 5, "--no-register")
    assert "--max-latency-ms counts imports as 0 ms: net." in summary["notes"]
