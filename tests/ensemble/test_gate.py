import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from stackyard.ensemble.aligning import aligned, read_output
from stackyard.ensemble.gate import (
    Check,
    Figures,
    IncomparableError,
    Paired,
    Policy,
    gate,
    measure,
)
from stackyard.problem.errors import StackyardError
from stackyard.problem.labels import Labels, Prediction, Task, decide
from stackyard.problem.metrics import METRICS
from stackyard.problem.targets import Target

BINARY = Target(Task.BINARY, ("y",), ("stay", "churn"))
THREE = Target(Task.MULTICLASS, ("y",), ("a", "b", "c"))


def predicted(task, scores):
    scores = np.array(scores, dtype=np.float32).reshape(len(scores), -1)
    return Prediction(scores, decide(task, scores))


def paired(metric, champion_noise, challenger_noise, rows=2000):
    random = np.random.default_rng(0)
    logit = random.normal(size=rows) * 2
    y = (logit + random.logistic(size=rows) > 0).astype(np.int64)
    old, new = (
        predicted(Task.BINARY, 1 / (1 + np.exp(-logit - noise * random.normal(size=rows))))
        for noise in (champion_noise, challenger_noise)
    )
    return Paired("test", METRICS[metric], Labels(Task.BINARY, y, (0, 1)), old, new)


@pytest.mark.parametrize(("metric", "oracle"), [("roc_auc", roc_auc_score), ("log_loss", log_loss)])
def test_the_better_model_wins_whichever_way_the_metric_runs(metric, oracle):
    pair = paired(metric, 1.5, 0.2)
    figures = measure(pair)

    assert figures.champion == pytest.approx(oracle(pair.labels.y, pair.champion.scores), 1e-5)
    assert figures.challenger == pytest.approx(oracle(pair.labels.y, pair.challenger.scores), 1e-5)
    assert figures.gain == pytest.approx(abs(figures.challenger - figures.champion))
    assert gate([], figures, Policy(require_gain=True)).passed
    assert not gate([], measure(paired(metric, 0.2, 1.5)), Policy()).passed


def test_the_interval_is_that_of_the_paired_differences():
    pair = paired("brier", 0.3, 0.3)
    old, new = ((p.scores[:, 0] - pair.labels.y) ** 2 for p in (pair.champion, pair.challenger))
    low, high = measure(pair).interval

    assert high - low == pytest.approx(2 * 1.96 * (old - new).std() / np.sqrt(len(old)), rel=0.15)


@pytest.mark.parametrize(
    ("gain", "low", "policy", "passed"),
    [
        (0.0, 0.0, Policy(), True),
        (0.0, 0.0, Policy(require_gain=True), False),
        (-1e-6, -0.02, Policy(), False),
        (0.01, -0.01, Policy(), True),
        (0.01, -0.01, Policy(require_gain=True), False),
        (0.01, 0.001, Policy(require_gain=True), True),
        (-0.004, -0.02, Policy(tolerance=0.005), True),
        (-0.006, -0.02, Policy(tolerance=0.005), False),
        (-0.001, -0.004, Policy(require_gain=True, tolerance=0.005), True),
        (-0.001, -0.006, Policy(require_gain=True, tolerance=0.005), False),
        (-0.1, -0.2, Policy(allow_new_columns=True), False),
        (-0.1, -0.2, Policy(force=True), True),
        (np.nan, np.nan, Policy(tolerance=1), False),
        (0.01, np.nan, Policy(require_gain=True), False),
    ],
)
def test_policies(gain, low, policy, passed):
    figures = Figures("test", "roc_auc", 100, 0.8, 0.8 + gain, gain, (low, 0.05))

    assert gate([], figures, policy).passed is passed


def test_a_waiver_covers_only_its_own_check():
    inputs, loads = Check("inputs", False, ""), Check("loads", False, "")
    waiver = Policy(allow_new_columns=True)

    assert not gate([inputs], None, Policy()).passed
    assert gate([inputs], None, waiver).passed
    assert not gate([inputs, loads], None, waiver).passed
    assert gate([inputs, loads], None, Policy(force=True)).waived == ("inputs", "loads")


def test_a_handful_of_rows_is_no_evidence():
    with pytest.raises(IncomparableError, match="--on"):
        measure(paired("roc_auc", 2, 0, rows=19))


@pytest.mark.parametrize("tolerance", [-0.1, np.nan, np.inf])
def test_a_tolerance_that_would_decide_nothing_is_refused(tolerance):
    with pytest.raises(StackyardError, match="--tolerance"):
        Policy(tolerance=tolerance)


def test_a_champion_with_the_other_positive_class_is_turned_round():
    source = Target(Task.BINARY, ("y",), ("churn", "stay"))
    result = aligned(predicted(Task.BINARY, [0.9, 0.25]), source, BINARY)

    np.testing.assert_allclose(result.scores, [[0.1], [0.75]], rtol=1e-6)
    assert result.decisions.tolist() == [0, 1]


def test_a_class_that_is_new_since_the_champion_has_probability_zero():
    source = Target(Task.BINARY, ("y",), ("a", "c"))
    result = aligned(predicted(Task.BINARY, [0.75]), source, THREE)

    assert result.scores.tolist() == [[0.25, 0, 0.75]]
    assert result.decisions.tolist() == [2]


def test_labels_are_matched_by_name():
    source, target = (Target(Task.MULTILABEL, names, names) for names in [("b", "a"), ("a", "b")])
    result = aligned(predicted(Task.MULTILABEL, [[0.75, 0.25]]), source, target)

    assert (result.scores.tolist(), result.decisions.tolist()) == ([[0.25, 0.75]], [[0, 1]])


@pytest.mark.parametrize(
    "output",
    [
        np.array([0.75, 0.25]),
        [[0.75, 0.25], [0.25, 0.75]],
        pd.DataFrame({"stay": [0.25, 0.75], "churn": [0.75, 0.25]}),
        pd.DataFrame({"y": ["?", "?"], "proba_stay": [0.25, 0.75], "proba_churn": [0.75, 0.25]}),
    ],
)
def test_probabilities_from_any_pyfunc(output):
    prediction, scored = read_output(output, None, BINARY, 2)

    assert scored
    assert (prediction.scores.tolist(), prediction.decisions.tolist()) == ([[0.75], [0.25]], [1, 0])


def test_labels_and_values_from_any_pyfunc():
    prediction, scored = read_output(["c", "a"], None, THREE, 2)
    assert (prediction.decisions.tolist(), scored) == ([2, 0], False)

    prediction, _ = read_output(np.array([0.5, 7]), None, Target(Task.REGRESSION, ("y",)), 2)
    assert prediction.scores.tolist() == [[0.5], [7]]


@pytest.mark.parametrize("output", [["x", "y"], ["a"], np.ones((2, 5)), "text", [[["a"]], [["b"]]]])
def test_an_output_that_cannot_be_read_is_not_guessed_at(output):
    with pytest.raises(StackyardError, match="champion"):
        read_output(output, None, THREE, 2)


def test_large_figures_are_written_in_full():
    figures = Figures("test", "rmse", 100, 130_000.0, 122_740.0, 7260.0, (-0.5, 14_000.0))

    assert str(figures) == (
        "rmse 122,740 against the champion's 130,000 on 100 rows (test): "
        "gain +7,260, 95% interval -0.5 to +14,000."
    )
