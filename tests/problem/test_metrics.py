import warnings
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from stackyard.problem.errors import StackyardError
from stackyard.problem.labels import REJECTED, Labels, Task, decide
from stackyard.problem.metrics import METRICS, Reads, check_metric_name, get_metric

N_OUTPUTS = {Task.BINARY: 1, Task.REGRESSION: 1, Task.MULTICLASS: 3, Task.MULTILABEL: 3}
AWKWARD = np.array([0, 1, 0.5, 1e-30, 1 - 6e-8, 0.25, 0.25])


def by_column(function):
    def score(labels, scores, **weights):
        pairs = zip(labels.perfect_scores.T, scores.T, strict=True)
        return np.mean([function(truth, column, **weights) for truth, column in pairs])

    return score


def on_probabilities(function):
    def score(labels, scores, **weights):
        if labels.task is Task.MULTICLASS:
            return function(labels.y, scores, **weights)
        return by_column(function)(labels, scores, **weights)

    return score


def on_decisions(function):
    return lambda labels, scores, **weights: function(
        labels.y, decide(labels.task, scores), **weights
    )


def on_values(function):
    return lambda labels, scores, **weights: function(
        labels.y, scores[:, 0].astype(float), **weights
    )


def f1(y, decisions, **weights):
    return sk.f1_score(y, decisions, average="micro" if y.ndim == 2 else "binary", **weights)


REFERENCES = {
    "roc_auc": by_column(sk.roc_auc_score),
    "average_precision": by_column(sk.average_precision_score),
    "log_loss": on_probabilities(sk.log_loss),
    "brier": on_probabilities(sk.brier_score_loss),
    "accuracy": on_decisions(sk.accuracy_score),
    "balanced_accuracy": on_decisions(sk.balanced_accuracy_score),
    "f1": on_decisions(f1),
    "f1_macro": on_decisions(partial(sk.f1_score, average="macro")),
    "mcc": on_decisions(sk.matthews_corrcoef),
    "quadratic_kappa": on_decisions(partial(sk.cohen_kappa_score, weights="quadratic")),
    "rmse": on_values(sk.root_mean_squared_error),
    "mae": on_values(sk.mean_absolute_error),
    "rmsle": on_values(sk.root_mean_squared_log_error),
    "r2": on_values(sk.r2_score),
}


@st.composite
def cases(draw, task):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, k = draw(st.integers(4, 60)), N_OUTPUTS[task]
    scores = {
        "smooth": random.random((n, k)),
        "tied": random.integers(0, 4, (n, k)) / 3,
        "constant": np.full((n, k), 0.3),
        "extreme": random.choice(AWKWARD, (n, k)),
    }[draw(st.sampled_from(["smooth", "tied", "constant", "extreme"]))]
    if task is Task.REGRESSION:
        scale = draw(st.sampled_from([1e-3, 1, 1e30]))
        y, scores, classes = random.random(n) * scale, scores * scale, ()
    elif task is Task.MULTILABEL:
        y, classes = random.integers(0, 2, (n, k)), (0, 1, 2)
        y[:2] = [[0], [1]]
    else:
        classes = tuple(range(max(k, 2)))
        y = np.concatenate([classes, random.choice(classes, n - len(classes))])
    if task is Task.MULTICLASS:
        scores = (scores + 1e-35) / (scores + 1e-35).sum(axis=1, keepdims=True)
    weight = random.choice([0, 0.01, 1, 250], n) if draw(st.booleans()) else None
    if weight is not None:
        weight[:3] = 1
    return Labels(task, y, classes, weight), scores.astype(np.float32)


@pytest.mark.parametrize(
    ("name", "task"), [(name, task) for name in METRICS for task in sorted(METRICS[name].tasks)]
)
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_metric_matches_scikit_learn(name, task, data):
    labels, scores = data.draw(cases(task))
    with warnings.catch_warnings(action="ignore"):
        expected = REFERENCES[name](labels, scores, sample_weight=labels.weight)
    with warnings.catch_warnings(action="error"):
        assert METRICS[name].score(labels, scores) == pytest.approx(expected, rel=1e-5, abs=1e-7)


def test_auc_is_undefined_on_one_class_and_skips_an_absent_class():
    auc = METRICS["roc_auc"]
    assert np.isnan(auc.score(Labels(Task.BINARY, np.ones(3, int), (0, 1)), np.ones((3, 1), "f4")))
    labels = Labels(Task.MULTICLASS, np.array([0, 1, 0]), (0, 1, 2))
    assert auc.score(labels, labels.perfect_scores) == 1


def test_a_rejected_row_is_a_miss():
    labels = Labels(Task.BINARY, np.array([0, 1, 1, 0]), (0, 1))
    decisions = np.array([0, 1, REJECTED, REJECTED])
    expected = {"accuracy": 0.5, "balanced_accuracy": 0.5, "f1": 2 / 3}
    for name, value in expected.items():
        assert METRICS[name].score(labels, None, decisions) == pytest.approx(value)


def test_names_are_checked_before_the_task_is_known():
    check_metric_name("not_imported:function")
    with pytest.raises(StackyardError, match="Did you mean 'roc_auc'"):
        check_metric_name("rocauc")
    with pytest.raises(StackyardError, match=r"does not suit a regression task.*rmse"):
        get_metric("f1", Task.REGRESSION)


def test_scikit_learns_functions_need_no_declaration():
    labels = Labels(Task.BINARY, np.array([0, 1, 1]), (0, 1), np.array([1.0, 2.0, 5.0]))
    scores = np.array([[0.2], [0.9], [0.1]], dtype=np.float32)
    for function, name in ((sk.roc_auc_score, "roc_auc"), (sk.log_loss, "log_loss")):
        own, built_in = get_metric(function, Task.BINARY), METRICS[name]
        assert (own.reads, own.greater_is_better) == (built_in.reads, built_in.greater_is_better)
        assert own.score(labels, scores) == pytest.approx(built_in.score(labels, scores))
    recall = get_metric("sklearn.metrics:recall_score", Task.BINARY)
    assert (recall.reads, recall.score(labels, scores)) == (Reads.DECISIONS, pytest.approx(2 / 7))


def test_a_users_function_states_its_direction_and_takes_weights():
    def gap(y_true, y_pred):
        return np.abs(y_true - y_pred).max()

    with pytest.raises(StackyardError, match="greater_is_better"):
        get_metric(gap, Task.BINARY)
    gap.greater_is_better, gap.reads = False, "probabilities"
    metric, scores = get_metric(gap, Task.BINARY), np.array([[0.25], [0.5]], dtype=np.float32)
    assert metric.loss(metric.score(Labels(Task.BINARY, np.array([0, 1]), (0, 1)), scores)) == 0.5
    with pytest.raises(StackyardError, match="sample_weight"):
        metric.score(Labels(Task.BINARY, np.array([0, 1]), (0, 1), np.ones(2)), scores)
