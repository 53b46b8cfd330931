"""What every method must do, on every task and metric."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from stackyard.ensemble.methods import METHODS, unsuitable
from stackyard.ensemble.names import METHOD_NAMES
from stackyard.ensemble.recipe import Recipe
from stackyard.model.blend import Blend
from stackyard.problem.errors import StackyardError
from stackyard.problem.labels import Task
from stackyard.problem.metrics import METRICS, get_metric

QUICK = {"evaluations": 60, "restarts": 1, "weight_step": 0.1, "steps": 6}
RECIPES = [(method, {}) for method in METHOD_NAMES] + [
    ("hill_climb", {"per_fold": True}),
    ("greedy", {"scale": True, "bags": 2}),
    ("mean", {"calibrate": True}),
    ("stack", {"stacker": "tree"}),
    ("stack", {"stacker": "lightgbm"}),
]
SUITED = [
    (task, method, options)
    for task in Task
    for method, options in RECIPES
    if not unsuitable(Recipe(method, **options), task, get_metric(None, task))
]


def test_the_table_holds_every_name():
    assert tuple(METHODS) == METHOD_NAMES


@pytest.mark.parametrize(("task", "method", "options"), SUITED)
def test_a_saved_blend_predicts_one_row_as_in_a_batch(make_bench, tmp_path, task, method, options):
    bench = make_bench(task, weighted=True)
    blend = bench.fit(method, **QUICK, **options).blend
    batch = bench.predict(blend)
    blend.save(tmp_path)
    loaded = Blend.load(tmp_path)
    alone = [bench.predict(loaded, slice(row, row + 1)) for row in range(25)]
    np.testing.assert_array_equal(np.concatenate([one.scores for one in alone]), batch.scores[:25])
    np.testing.assert_array_equal(
        np.concatenate([one.decisions for one in alone]), batch.decisions[:25]
    )
    assert (loaded.weights, loaded.description) == (blend.weights, blend.description)
    assert batch.scores.dtype == np.float32
    assert batch.decisions.shape == bench.labels.y.shape
    if task is not Task.REGRESSION:
        assert 0 <= batch.scores.min() <= batch.scores.max() <= 1
    if task is Task.MULTICLASS:
        np.testing.assert_allclose(batch.scores.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("task", "metric"), [(task, name) for name in METRICS for task in sorted(METRICS[name].tasks)]
)
def test_every_method_beats_the_worst_member_on_every_metric(make_bench, task, metric):
    bench = make_bench(task, metric, rows=200, weighted=True)
    score = bench.metric.score
    worst = max(bench.metric.loss(score(bench.labels, oof)) for oof in bench.oof)
    for name, method in METHODS.items():
        if not method.votes and not unsuitable(Recipe(name), task, bench.metric):
            with warnings.catch_warnings(action="error"):
                prediction = bench.predict(bench.fit(name, **QUICK).blend)
            loss = bench.metric.loss(score(bench.labels, prediction.scores, prediction.decisions))
            assert loss < worst, name


@pytest.mark.parametrize("task", list(Task))
def test_degenerate_libraries_give_finite_predictions(make_bench, task):
    bench = make_bench(task, rows=12, models=3)
    constant = np.full_like(bench.oof[0], 1 / 3)
    libraries = [
        bench.oof[:1],
        bench.oof[[0, 0]],
        [constant],
        [constant, bench.labels.perfect_scores],
    ]
    for oof in libraries:
        own = replace(bench, oof=np.array(oof))
        for method in METHOD_NAMES:
            if not unsuitable(Recipe(method), task, bench.metric):
                with warnings.catch_warnings(action="error"):
                    prediction = own.predict(own.fit(method, **QUICK).blend)
                assert np.isfinite(prediction.scores).all(), method


@pytest.mark.parametrize("method", ["greedy", "hill_climb", "weighted", "weighted_vote", "best"])
@pytest.mark.parametrize("metric", ["roc_auc", "log_loss", "brier"])
def test_a_weight_counts_as_repeating_the_row(make_bench, method, metric):
    bench = make_bench(metric=metric, weighted=True)
    rows = np.arange(300).repeat(bench.labels.weight.astype(int))
    repeated = replace(bench, oof=bench.oof[:, rows]).relabelled(
        y=bench.labels.y[rows], weight=None
    )
    expected = repeated.weights(repeated.fit(method).blend)
    np.testing.assert_allclose(bench.weights(bench.fit(method).blend), expected, atol=0.02)


@pytest.mark.parametrize("method", ["greedy", "weighted", "hill_climb", "stack"])
def test_each_label_gets_its_own_weights(make_bench, method):
    bench = make_bench("multilabel", models=3, rows=1500)
    noise = np.random.default_rng(1).random(bench.oof.shape, dtype=np.float32)
    oof = np.where(np.eye(3, dtype=bool)[:, None, :], bench.oof[0], noise)
    blend = replace(bench, oof=oof).fit(method).blend
    assert blend.label_weights.argmax(axis=0).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("regression", {"method": "plurality"}, "needs classes"),
        ("regression", {"method": "mean", "calibrate": True}, "needs classes"),
        ("binary", {"method": "mean", "threshold": True}, "does not change roc_auc"),
        ("binary", {"method": "gredy"}, "Did you mean 'greedy'"),
        ("binary", {"method": "stack", "stacker": "tre"}, "Did you mean 'tree'"),
        ("binary", {"method": "stack", "stacker": "sklearn.svm:SVR"}, "scikit-learn classifier"),
        ("binary", {"method": "stack", "passthrough": True}, "needs the table's features"),
        ("binary", {"method": "weighted", "weights": {"m9": 1}}, "'m9', which is not a model"),
        ("binary", {"method": "weighted", "weights": {"m0": -1}}, "non-negative"),
        ("binary", {"method": "hill_climb", "weight_step": 0}, "weight_step"),
        ("binary", {"method": "auto", "max_members": 0}, "max_members"),
        ("binary", {"method": "auto", "max_latency_ms": 0.5}, "at least 1"),
    ],
)
def test_what_makes_no_sense_is_refused(make_bench, task, options, message):
    with pytest.raises(StackyardError, match=message):
        make_bench(task).fit(**options)


@pytest.mark.parametrize("method", ["anneal", "genetic"])
def test_a_search_on_binned_auc_finds_as_good_a_blend(make_bench, method):
    bench = make_bench(rows=12_000)

    def auc(method):
        return roc_auc_score(bench.labels.y, bench.predict(bench.fit(method).blend).scores[:, 0])

    assert auc(method) > auc("weighted") - 1e-4 > auc("best") + 0.01
