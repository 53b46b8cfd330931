import html
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from stackyard.learners.config import Config
from stackyard.learners.cross_validation import cross_validate
from stackyard.model.model import Model
from stackyard.problem.building import build_problem
from stackyard.problem.labels import Labels, Prediction, Task, decide
from stackyard.problem.spec import ProblemSpec
from stackyard.problem.table import as_table
from stackyard.reports import growth
from stackyard.reports import report as report_module
from stackyard.reports.answer import Answer
from stackyard.reports.classification import calibration_bins, classification_panels, curve_of
from stackyard.reports.growth import measure_growth
from stackyard.reports.members import shared_errors
from stackyard.reports.permutation import fold_models, measure_importance
from stackyard.reports.search import History
from stackyard.settings import Settings
from stackyard.studies.importance import parameter_importance
from stackyard.tracking.registry import Registry
from stackyard.tracking.revisions import find_revision
from stackyard.tracking.trials import finished_trials
from stackyard.workflows import reporting
from stackyard.workflows.ensembling import ensemble
from stackyard.workflows.services import connect

OUT = Path("report.html")


def text_of(path):
    return html.unescape(Path(path).read_text(encoding="utf-8"))


def logged(program, run_id, name="report.html"):
    return Path(program.mlflow().download_artifacts(run_id, name))


def headings(page):
    return set(re.findall("<h[23]>(.*)</h[23]>", page))


def ranked_columns(page):
    return re.findall(r"<tr><td>(.*)</td>", page.partition("Permutation importance</h3>")[2])


@pytest.fixture
def summary(trained):
    return json.loads((trained.folder / "summary.json").read_text())


def test_a_run_leaves_its_members_methods_and_a_quick_report(trained, summary):
    page = text_of(logged(trained, summary["run_id"]))
    note = trained.mlflow().get_run(summary["run_id"]).data.tags["mlflow.note.content"]

    top = page.partition("</header>")[0]
    for number in (summary["score"], *summary["interval"], summary["best_single"]):
        assert f"{number:.5f}" in top
    assert "models:/churn/1" in top
    assert "stackyard report adds" in top
    assert {"Leaderboard", "Members and weights", "Methods compared", "ROC"} <= headings(page)
    assert "Permutation importance" not in headings(page)
    for member in summary["members"]:
        assert f"runs/{member['run_id']}" in note
        assert f"weight {member['weight']:.3f}" in note
    assert all(f"- {method}: 0." in note for method in ("best", "mean", "greedy", "stack"))
    assert trained.mlflow().get_model_version("churn", "1").description == note


def test_a_report_that_fails_does_not_fail_the_registration(trained, monkeypatch):
    monkeypatch.setattr(report_module, "report_page", lambda _: 1 / 0)
    built = ensemble(Settings(method="mean"))
    assert built.version == 2
    assert "no report yet" in built.notes[-1]


def test_the_command_writes_the_full_page_and_replaces_the_logged_one(trained, summary):
    ensemble(Settings(method="mean"))
    done = trained.json("report", "--model", "churn/1", "--out", "pages/churn.html")

    page = text_of("pages/churn.html")
    assert (done["version"], done["run_id"]) == (1, summary["run_id"])
    assert text_of(logged(trained, summary["run_id"])) == page
    assert {"Had tuning stopped earlier", "Calibration", "Confusion"} <= headings(page)
    assert "Version 2 is newer" in page
    assert str(trained.folder) not in page
    columns = ranked_columns(page)
    assert columns[:2] == ["v(g)", "visits"]
    assert set(columns[:5]) == {"v(g)", "visits", "plan", "member", "noise"}


def test_the_curve_ends_at_the_registered_score_and_errors_match_the_files(trained, monkeypatch):
    built = ensemble(Settings(method="mean"))
    with connect() as services:
        revision = find_revision(services.experiment(None))
        outline, history = revision.outline({}), History(revision, list(finished_trials(revision)))
        record = json.loads(logged(trained, built.run_id, "ensemble.json").read_text())
        answer = Answer.of(record, Registry(services.tracker, "churn").find())
        last = measure_growth(history, outline, "mean", seconds=0).points[-1]
        monkeypatch.setattr(growth, "_FEWEST_ROWS", 250)
        sampled = measure_growth(history, outline, "mean", seconds=0)
        errors = shared_errors(answer, outline, services.tracker)

    assert (last.ensemble, last.single) == pytest.approx((built.score, built.best_single))
    assert sampled.rows == "a random 250 rows"
    assert sampled.points[-1].ensemble == pytest.approx(built.score, abs=0.05)
    truth = pd.read_csv("churn.csv").churned == "yes"
    files = [pd.read_parquet(logged(trained, m.run_id, "oof.parquet")) for m in built.members]
    residuals = [file.iloc[:, -1] - truth for file in files]
    assert errors.correlation == pytest.approx(np.corrcoef(residuals), abs=1e-5)


def test_without_the_table_the_page_says_what_is_missing(trained):
    (run,) = trained.runs("churn", "revision")
    trained.mlflow().delete_tag(run.info.run_id, "stackyard.sha256.features.npz")
    shutil.rmtree(".stackyard/tables", ignore_errors=True)
    done = reporting.report(Settings(), None, OUT)
    assert any("permutation importance. The table" in line for line in done.omissions)
    assert "is not on this machine" in text_of(OUT)
    assert {"ROC", "Had tuning stopped earlier"} <= headings(text_of(OUT))


def test_before_any_version_the_page_covers_the_trials(trained):
    trained.mlflow().delete_registered_model("churn")
    done = reporting.report(Settings(), None, OUT)
    assert done.version is None
    assert done.verdict.startswith("Nothing is registered yet")
    assert "stackyard ensemble" in done.omissions[-1]
    assert {"Leaderboard", "Time spent per learner"} <= headings(text_of(OUT))
    assert text_of(logged(trained, done.run_id)) == text_of(OUT)


def test_a_time_ordered_regression_is_shuffled_on_its_last_block(program):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 2)), columns=["noise", "price"])
    table["day"] = pd.date_range("2024-01-01", periods=300)
    table["sold"] = 3 * table.price + random.normal(size=300)
    table.to_csv("sales.csv", index=False)
    program(
        *("run", "sales.csv", "--target", "sold", "--time-column", "day", "--folds", 3),
        *("--learners", "linear", "--trials", 2, "--workers", 1),
    )
    reporting.report(Settings(), None, OUT)

    page = text_of(OUT)
    assert {"Residuals", "Actual against predicted"} <= headings(page)
    assert "75 rows of the last time block, with members trained again on 225 earlier" in page
    assert ranked_columns(page)[0] == "price"


def test_columns_that_a_forest_only_memorised_have_no_importance():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(600, 2)), columns=["a", "b"])
    table["y"] = random.integers(2, size=600)
    problem = build_problem(as_table(table), ProblemSpec(target=("y",), folds=3, repeats=2))
    forest = Config("extra_trees", {"n_estimators": 10, "min_samples_leaf": 1, "max_features": 1.0})
    alone = SimpleNamespace(predict=lambda s, _: Prediction(s[0], decide(Task.BINARY, s[0])))
    model = Model(problem.schema, (cross_validate(problem, forest).member,), alone)

    unseen = fold_models(model, problem)
    on_training_rows = replace(unseen, parts=[(model, problem.folds.training)])
    assert np.abs(measure_importance(problem, unseen, 60).losses.mean(axis=0)).max() < 0.08
    assert measure_importance(problem, on_training_rows, 60).losses.min() > 0.3


def test_curves_and_calibration_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    scores, weight = random.integers(0, 100, 500) / 100 + 0.005, random.random(500)
    positive = random.random(500) < scores

    curve = curve_of(positive, scores, weight)
    assert curve.auc == pytest.approx(metrics.roc_auc_score(positive, scores, sample_weight=weight))
    expected = metrics.average_precision_score(positive, scores, sample_weight=weight)
    assert curve.average_precision == pytest.approx(expected)
    said, seen, _ = calibration_bins(scores, positive, np.ones(500))
    assert np.array([seen, said]) == pytest.approx(
        np.array(calibration_curve(positive, scores, n_bins=10))
    )


def guesses(task, n_classes):
    random = np.random.default_rng(0)
    scores = random.dirichlet(np.full(n_classes, 0.3), 900).astype(np.float32)
    y = (scores.cumsum(axis=1) < random.random((900, 1))).sum(axis=1).clip(max=n_classes - 1)
    if task is Task.MULTILABEL:
        y = (random.random(scores.shape) < scores).astype(int)
    labels = Labels(task, y, tuple(f"c{at}" for at in range(n_classes)))
    prediction = Prediction(scores, decide(task, scores))
    panels = {panel.title: panel for panel in classification_panels(labels, prediction)}
    return y, prediction.decisions, panels


def test_confusion_is_a_matrix_for_few_classes_and_a_list_for_many():
    y, decided, panels = guesses(Task.MULTICLASS, 4)
    shown = [[int(cell.text) for cell in row[1:]] for row in panels["Confusion"].grid.rows]
    assert shown == metrics.confusion_matrix(y, decided).tolist()

    y, decided, panels = guesses(Task.MULTICLASS, 77)
    mistakes = pd.Series(zip(y[y != decided], decided[y != decided], strict=True)).value_counts()
    assert [int(row[2]) for row in panels["Confusion"].grid.rows] == mistakes[:15].tolist()
    assert "30 commonest of 77 classes" in panels["ROC"].caption


def test_each_label_gets_its_own_f1():
    y, decided, panels = guesses(Task.MULTILABEL, 3)
    shown = [row[-1].length for row in panels["By label"].grid.rows]
    assert shown == pytest.approx(metrics.f1_score(y, decided, average=None))


def test_drawing_leaves_the_users_matplotlib_settings_alone():
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert "<text" in guesses(Task.MULTICLASS, 3)[2]["ROC"].chart
        assert (matplotlib.rcParams["font.size"], matplotlib.rcParams["svg.fonttype"]) == (
            30,
            "path",
        )


def test_the_parameter_that_decides_the_score_ranks_first():
    random = np.random.default_rng(0)
    points = [
        {"idle": random.random(), "rate": 10 ** random.uniform(-4, 0), "fixed": 1}
        | ({"kind": [None, "a", 2][at % 3]} if at % 2 else {})
        for at in range(60)
    ]
    losses = [abs(np.log10(point["rate"]) + 3) for point in points]
    shares = parameter_importance(points, losses)
    assert next(iter(shares)) == "rate"
    assert shares.keys() == {"rate", "idle", "kind"}
    assert parameter_importance(points[:9], losses[:9]) == {}


def test_time_is_wall_time_without_pauses():
    def trial(started, ended):
        run = SimpleNamespace(id=str(started), started=1e9 + started, ended=1e9 + ended)
        return SimpleNamespace(run=run, learner="linear")

    trials = [trial(0, 10), trial(1, 4), trial(12, 20), trial(90_000, 90_005)]
    assert [seconds for seconds, _ in History(None, trials).timeline] == [4, 10, 20, 25]
