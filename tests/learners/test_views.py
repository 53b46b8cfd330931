from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from stackyard.learners.cache import Cache
from stackyard.learners.category_blocks import TargetMeans
from stackyard.learners.config import Config
from stackyard.learners.cross_validation import cross_validate
from stackyard.learners.inner import inner_holdout, inner_splits
from stackyard.learners.matrices import is_dense
from stackyard.learners.member import predict_members
from stackyard.learners.views import VIEWS, View
from stackyard.problem.features import Features
from stackyard.problem.labels import Labels, Task


def one_category(codes):
    rows = len(codes)
    levels = (int(codes.max()) + 1,)
    return Features(
        np.empty((rows, 0)), codes.astype(np.int32)[:, None], levels, np.empty((rows, 0), object)
    )


def encoded(features, labels):
    return TargetMeans.fit_categories(features, labels).apply_to_training(features, labels)[:, 0]


def test_target_means_are_shrunken_group_means():
    random = np.random.default_rng(0)
    codes, y, weight = (
        random.integers(0, 9, 300),
        random.normal(size=300),
        random.uniform(1, 5, 300),
    )
    block = TargetMeans.fit_categories(
        one_category(codes), Labels(Task.REGRESSION, y, weight=weight)
    )
    weight, z = weight / weight.mean(), (y - np.average(y, weights=weight)) / y.std()
    sums = pd.DataFrame({"z": z * weight, "mass": weight}).groupby(codes).sum()
    found = block.apply(one_category(np.arange(10)))
    assert_allclose(found[:, 0], [*(sums["z"] / (sums["mass"] + 8)), 0], atol=1e-6)
    assert_allclose(found[:, 1], np.log1p([*np.bincount(codes), 0]) / 4, atol=1e-6)


def test_a_training_row_s_encoding_does_not_show_its_label():
    random = np.random.default_rng(0)
    features, y = one_category(random.integers(0, 1500, 4000)), random.integers(0, 2, 4000)
    labels = Labels(Task.BINARY, y, (0, 1))
    assert roc_auc_score(y, encoded(features, labels)) == pytest.approx(0.5, abs=0.04)
    assert (
        roc_auc_score(y, TargetMeans.fit_categories(features, labels).apply(features)[:, 0]) > 0.8
    )


def test_encodings_do_not_use_the_row_s_own_group():
    groups = np.arange(1000) // 10
    labels = Labels(Task.BINARY, groups % 2, (0, 1))
    assert roc_auc_score(labels.y, encoded(one_category(groups), labels)) == 1
    assert not encoded(one_category(groups), replace(labels, groups=groups)).any()


def test_encodings_do_not_use_the_future():
    random = np.random.default_rng(0)
    features, y = one_category(random.integers(0, 9, 800)), random.integers(0, 2, 800)
    labels = Labels(Task.REGRESSION, y.astype(float), time=np.arange(800) // 4)
    changed = replace(
        labels, y=np.concatenate([labels.y[:400], random.permutation(labels.y[400:])])
    )
    assert_allclose(encoded(features, labels)[:500], encoded(features, changed)[:500], atol=1e-6)
    assert not np.allclose(encoded(features, labels)[500:], encoded(features, changed)[500:])


@pytest.mark.parametrize("timed", [False, True])
def test_inner_splits_keep_groups_and_times_apart(timed):
    random = np.random.default_rng(0)
    time = random.integers(0, 50, 500)
    groups = time // 2 + random.integers(0, 3, 500)
    labels = Labels(Task.REGRESSION, np.zeros(500), groups=groups, time=time if timed else None)
    splits = list(inner_splits(labels))
    assert_array_equal(np.sort(np.concatenate([s.valid for s in splits])), np.arange(500))
    for split in (*splits, inner_holdout(labels)):
        assert not set(groups[split.train]) & set(groups[split.valid])
        if timed:
            assert time[split.train].max(initial=-1) < time[split.valid].min(initial=99)


@pytest.mark.parametrize(("name", "view"), [("linear", "pairs"), ("lightgbm", "pair_targets")])
def test_pairs_find_what_no_single_integer_column_shows(name, view, problem_of):
    random = np.random.default_rng(0)
    a, b = random.integers(0, 12, (2, 3000))
    y = random.integers(0, 2, (12, 12))[a, b]
    problem = problem_of(pd.DataFrame({"a": a * 37, "b": b, "y": y}), "binary")
    params = {"num_leaves": 2, "n_estimators": 20} if name == "lightgbm" else {}
    assert cross_validate(problem, Config(name, params)).score < 0.75
    assert cross_validate(problem, Config(name, params, view)).score > 0.98


@pytest.mark.parametrize(
    ("name", "params", "view", "rule"),
    [
        ("linear", {}, "bins", lambda X: np.abs(X[:, 0] - 2) > 0.5),
        ("lightgbm", {"n_estimators": 1, "num_leaves": 2}, "ratios", lambda X: X[:, 0] > X[:, 1]),
        ("knn", {}, "weighted", lambda X: np.sin(5 * X[:, 0]) > 0),
    ],
)
def test_a_view_shows_what_the_default_hides(name, params, view, rule, problem_of):
    X = np.random.default_rng(0).uniform(1, 3, (1500, 8))
    problem = problem_of(pd.DataFrame(X).add_prefix("x").assign(y=rule(X).astype(int)), "binary")
    assert cross_validate(problem, Config(name, params)).score < 0.85
    assert cross_validate(problem, Config(name, params, view)).score > 0.95


@pytest.mark.parametrize("view", VIEWS)
def test_ten_thousand_levels_make_no_wide_dense_matrix(view):
    codes = np.arange(20_000) // 2
    labels = Labels(Task.BINARY, codes % 2, (0, 1))
    for vocabulary in (0, 100)[view == "pairs" :]:
        X = View.fit(view, one_category(codes), labels, vocabulary)[1]
        assert X.shape[1] < 300 if is_dense(X) else vocabulary and X.nnz <= 20_000


def test_members_that_share_views_predict_as_they_do_alone(make_problem):
    problem = make_problem("multiclass")
    configs = [Config("linear", {}, view) for view in ("bins", "robust", "pairs")]
    members = [cross_validate(problem, config).member for config in configs]
    members.append(cross_validate(make_problem("multiclass", folds=2), configs[0]).member)
    rows = np.arange(9000) % 240
    for member, scores in zip(
        members, predict_members(members, problem.features.take(rows)), strict=True
    ):
        assert_allclose(scores, member.predict(problem.features)[rows], atol=1e-5)


def test_the_cache_forgets_what_was_used_longest_ago():
    cache, made = Cache(most_bytes=30), []
    for key in "abcadab":
        cache.get(key, lambda key=key: made.append(key), lambda _: 10)
    assert "".join(made) == "abcdb"
    assert cache.bytes == 30


@pytest.mark.parametrize("view", ["standard", "bins", "ratios"])
def test_a_long_table_is_viewed_as_its_rows_are(view, make_problem):
    problem = make_problem("regression", rows=2000)
    fitted = View.fit(view, problem.features, problem.labels, vocabulary=0)[0]
    rows = np.array([0, 1023, 1024, 1999])
    assert_array_equal(
        fitted.apply(problem.features)[rows], fitted.apply(problem.features.take(rows))
    )


def test_columns_of_no_importance_get_a_finite_weight():
    # Splits that gain nothing leave importances a rounding error either side of zero.
    for seed in range(12):
        random = np.random.default_rng(seed)
        numbers = np.hstack([random.normal(size=(900, 1)), random.random((900, 30)) < 0.03])
        features = Features(numbers, np.empty((900, 0), np.int32), (), np.empty((900, 0), object))
        labels = Labels(Task.BINARY, (numbers[:, 0] > 0.5).astype(int), (0, 1))

        assert np.isfinite(View.fit("weighted", features, labels, 0)[1]).all()
