"""The methods against plain loops, SciPy and scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import logit
from scipy.stats import rankdata
from sklearn import ensemble, metrics
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from stackyard.ensemble.building import fit_alone
from stackyard.ensemble.kernels import BinnedPairs, mean_logs
from stackyard.ensemble.recipe import Recipe
from stackyard.problem.features import Features
from stackyard.problem.labels import REJECTED

CASES = [
    ("binary", "roc_auc"),
    ("binary", "log_loss"),
    ("multiclass", "log_loss"),
    ("multiclass", "brier"),
    ("regression", "rmse"),
    ("regression", "r2"),
    ("regression", "mae"),
]
quickly = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def loss(bench, scores):
    if bench.labels.classes and bench.metric.name != "roc_auc":
        scores = scores.clip(0, 1)
        scores = scores / scores.sum(axis=1, keepdims=True) if scores.shape[1] > 1 else scores
    return bench.metric.loss(bench.metric.score(bench.labels, scores))


def plain_climb(bench):
    oof, eye = bench.oof.astype(float), np.eye(len(bench.oof))
    best, first = min((loss(bench, scores), at) for at, scores in enumerate(oof))
    current, weights, unused = oof[first], eye[first], set(range(len(oof))) - {first}
    while unused:
        trial, at, w = min(
            (loss(bench, (1 - w) * current + w * oof[at]), at, w)
            for at in unused
            for w in np.arange(-50, 51) / 100
        )
        if trial >= best:
            break
        best, current = trial, (1 - w) * current + w * oof[at]
        weights, unused = (1 - w) * weights + w * eye[at], unused - {at}
    return weights, best


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("task", "metric"), CASES)
def test_greedy_matches_a_plain_loop(make_bench, task, metric, weighted):
    bench = make_bench(task, metric, weighted=weighted, models=6)
    oof, chosen, losses = bench.oof.astype(float), [], []
    for _ in range(25):
        trial, at = min((loss(bench, oof[[*chosen, at]].mean(axis=0)), at) for at in range(6))
        chosen, losses = [*chosen, at], [*losses, trial]
    found = loss(bench, bench.predict(bench.fit("greedy").blend).scores)
    assert found == pytest.approx(min(losses), abs=2e-6)


@pytest.mark.parametrize(("task", "metric"), CASES)
def test_hill_climb_matches_a_plain_loop(make_bench, task, metric):
    bench = make_bench(task, metric, rows=6000 if metric == "roc_auc" else 400)
    weights, best = plain_climb(bench)
    fit = bench.fit("hill_climb")
    np.testing.assert_allclose(bench.weights(fit.blend), weights, atol=1e-9)
    assert bench.metric.loss(fit.steps[-1].score) == pytest.approx(best, abs=1e-6)


def test_per_fold_climbing_averages_each_folds_weights(make_bench):
    bench = make_bench(metric="log_loss")
    parts = [
        replace(bench, oof=bench.oof[:, split.valid], labels=bench.labels.take(split.valid))
        for split in bench.folds.splits
    ]
    expected = np.mean([plain_climb(part)[0] for part in parts], axis=0)
    np.testing.assert_allclose(
        bench.weights(bench.fit("hill_climb", per_fold=True).blend), expected
    )


def test_negative_weights_keep_probabilities_valid_and_in_order(make_bench):
    bench = make_bench(rows=2000, models=1)
    error = np.random.default_rng(3).random((2000, 1), dtype=np.float32)
    bench = replace(
        bench, oof=np.array([(0.85 * bench.oof[0] + 0.3 * error - 0.15).clip(0, 1), error])
    )
    blend = bench.fit("hill_climb").blend
    raw, scores = bench.weights(blend) @ bench.oof[:, :, 0], bench.predict(blend).scores[:, 0]
    assert blend.weights["m1"] < 0 and raw.min() < 0 < scores.min() < scores.max() < 1
    expected = metrics.roc_auc_score(bench.labels.y, raw)
    assert metrics.roc_auc_score(bench.labels.y, scores) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("method", ["weighted", "restart", "anneal", "genetic"])
def test_searches_reach_the_optimum_of_a_convex_loss(make_bench, method):
    bench = make_bench("regression")
    best = minimize(
        lambda w: loss(bench, np.tensordot(w, bench.oof, 1)),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )
    weights = bench.weights(bench.fit(method).blend)
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    assert loss(bench, np.tensordot(weights, bench.oof, 1)) == pytest.approx(best.fun, rel=5e-4)


def test_rank_is_the_mean_rank(make_bench):
    bench = make_bench()
    bench = replace(bench, oof=bench.oof.round(2))
    expected = ((rankdata(bench.oof, axis=1) - 0.5) / 300).mean(axis=0)
    np.testing.assert_allclose(bench.predict(bench.fit("rank").blend).scores, expected, atol=1e-6)


def test_the_linear_stack_nears_unpenalised_regression_on_many_rows(make_bench):
    bench = make_bench(metric="log_loss", rows=30_000, weighted=True)
    labels = bench.labels
    model = LogisticRegression(C=1e6).fit(logit(bench.oof[:, :, 0].T), labels.y, labels.weight)
    np.testing.assert_allclose(bench.weights(bench.fit("stack").blend), model.coef_[0], atol=0.01)
    bench = make_bench("regression", rows=30_000, weighted=True)
    X, labels = bench.oof[:, :, 0].T.astype(float), bench.labels
    expected = LinearRegression(positive=True).fit(X, labels.y, labels.weight).predict(X)
    np.testing.assert_allclose(
        bench.predict(bench.fit("stack").blend).decisions, expected, atol=0.01
    )


def test_the_multiclass_stack_minimises_log_loss(make_bench):
    bench = make_bench("multiclass", rows=20_000, models=3)
    logs = np.log(bench.oof.astype(float))

    def log_loss(point):
        powers = np.exp(np.tensordot(point[:3], logs, 1) + point[3:])
        return loss(bench, powers / powers.max(axis=1, keepdims=True))

    best = minimize(log_loss, np.full(6, 0.3), tol=1e-4)
    np.testing.assert_allclose(bench.weights(bench.fit("stack").blend), best.x[:3], atol=0.02)


@pytest.fixture
def real(make_bench):
    X, y = make_classification(400, 8, n_informative=5, n_classes=3, random_state=0)
    bench = make_bench("multiclass").relabelled(y=y[:300])
    models = [("a", LogisticRegression()), ("b", GaussianNB()), ("c", KNeighborsClassifier(9))]
    cv = [(split.train, split.valid) for split in bench.folds.splits]
    train = X[:300], y[:300]
    oof = [cross_val_predict(model, *train, cv=cv, method="predict_proba") for _, model in models]
    test = [model.fit(*train).predict_proba(X[300:]).astype("f4") for _, model in models]
    return replace(bench, oof=np.array(oof, "f4")), models, cv, train, X[300:], test


def test_votes_and_means_match_scikit_learn(real):
    bench, models, _, train, X_test, test = real
    given = {"m0": 3.0, "m1": 1.0, "m2": 2.5}
    for method, weights in (("mean", None), ("weighted", given)):
        voter = ensemble.VotingClassifier(models, voting="soft", weights=weights and [3, 1, 2.5])
        scores = bench.fit(method, weights=weights).blend.predict(test).scores
        np.testing.assert_allclose(scores, voter.fit(*train).predict_proba(X_test), atol=1e-6)
    voter = ensemble.VotingClassifier(models, weights=[3, 1, 2.5]).fit(*train)
    decisions = bench.fit("weighted_vote", weights=given).blend.predict(test).decisions
    np.testing.assert_array_equal(decisions, voter.predict(X_test))
    expected = ensemble.VotingClassifier(models).fit(*train).predict(X_test)
    split = np.array([len(set(votes)) == 3 for votes in np.argmax(test, axis=2).T])
    majority = bench.fit("majority").blend.predict(test).decisions
    np.testing.assert_array_equal(majority, np.where(split, REJECTED, expected))
    plurality = bench.fit("plurality").blend.predict(test).decisions
    np.testing.assert_array_equal(plurality[~split], expected[~split])


def test_a_stack_matches_scikit_learns_on_the_same_folds(real):
    bench, models, cv, train, X_test, test = real
    final = LogisticRegression(tol=1e-8)
    expected = ensemble.StackingClassifier(models, final, cv=cv).fit(*train).predict_proba(X_test)
    scores = bench.fit("stack", stacker=final).blend.predict(test).scores
    np.testing.assert_allclose(scores, expected, atol=2e-3)


def test_passthrough_finds_what_no_member_saw(make_bench):
    bench = make_bench()
    numbers = np.column_stack([bench.labels.y * 100.0, np.full(300, np.nan)])
    features = Features(numbers, np.zeros((300, 1), np.int32), (1,), np.empty((300, 0), object))
    assert fit_alone(Recipe("stack", passthrough=True), *bench.arguments, features)[1] == 1


@quickly
@given(
    seed=st.integers(0, 1000),
    share=st.floats(-0.5, 1),
    power=st.sampled_from([0, 1, 4]),
    digits=st.sampled_from([1, 7]),
)
def test_binned_auc_is_close_to_scikit_learns(seed, share, power, digits):
    random = np.random.default_rng(seed)
    y, weight = np.arange(3000) >= 700, random.choice([0, 1, 3.5], 3000)
    current = (random.beta(1 + y, 2).round(digits) ** power).astype("f4")
    member = current if digits == 1 else (random.random(3000) ** power).astype("f4")
    blended = np.float32(1 - share) * current + np.float32(share) * member
    count = BinnedPairs(weight, 700).count(current, member, share, blended.min(), blended.max())
    expected = metrics.roc_auc_score(y, blended, sample_weight=weight)
    assert count / (weight[y].sum() * weight[~y].sum()) == pytest.approx(expected, abs=2e-3)


@quickly
@given(n=st.integers(1, 20_000), power=st.sampled_from([0, 1, 500]), share=st.floats(0, 1))
def test_the_compiled_log_loss_matches_numpy(n, power, share):
    kept, member = np.random.default_rng(n).random((2, n), dtype=np.float32) ** power
    kept, found = kept + np.float32(1e-7), np.empty(1)
    mean_logs(kept, member[None], np.zeros(1, np.int64), share, found)
    assert found[0] == pytest.approx(np.log(kept + share * member.astype(float)).mean(), abs=1e-6)
