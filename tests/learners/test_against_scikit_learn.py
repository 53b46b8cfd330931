"""OOF and fold-mean predictions, against a plain loop over each library's own estimator."""

from dataclasses import replace

import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import ensemble
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR
from xgboost import XGBClassifier, XGBRegressor

from stackyard.learners.catalogue import LEARNER_NAMES, get_learner
from stackyard.learners.config import Config
from stackyard.learners.cross_validation import cross_validate

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::sklearn.exceptions.DataConversionWarning",
)

SEED = {"random_state": 3}
QUIET = {"verbose": False, "allow_writing_files": False, "thread_count": 1, **SEED}
PLAIN = {
    "lightgbm": (
        LGBMClassifier(verbose=-1, n_jobs=1, **SEED),
        LGBMRegressor(verbose=-1, n_jobs=1, **SEED),
        {"num_leaves": 5, "subsample": 0.8, "subsample_freq": 1, "colsample_bytree": 0.7},
    ),
    "xgboost": (
        XGBClassifier(n_jobs=1, **SEED),
        XGBRegressor(n_jobs=1, **SEED),
        {"n_estimators": 15, "max_depth": 3, "subsample": 0.8},
    ),
    "catboost": (
        CatBoostClassifier(**QUIET),
        CatBoostRegressor(**QUIET),
        {"n_estimators": 15, "depth": 3},
    ),
    "random_forest": (
        ensemble.RandomForestClassifier(**SEED),
        ensemble.RandomForestRegressor(**SEED),
        {"n_estimators": 7},
    ),
    "extra_trees": (
        ensemble.ExtraTreesClassifier(**SEED),
        ensemble.ExtraTreesRegressor(**SEED),
        {"n_estimators": 7, "min_samples_leaf": 2},
    ),
    "hist_gradient_boosting": (
        ensemble.HistGradientBoostingClassifier(**SEED),
        ensemble.HistGradientBoostingRegressor(**SEED),
        {"max_iter": 8},
    ),
    "linear": (LogisticRegression(), Ridge(), {}),
    "knn": (KNeighborsClassifier(), KNeighborsRegressor(), {"weights": "distance"}),
    "naive_bayes": (GaussianNB(), None, {"var_smoothing": 0.01}),
}
MARGINS = {
    "linear_svm": (LinearSVC(C=0.5, **SEED), LinearSVR(C=0.5, **SEED)),
    "svm": (OneVsRestClassifier(SVC(C=0.5)), SVR(C=0.5)),
}
TASKS = ("binary", "multiclass", "regression")


def scaled(estimator):
    imputer = SimpleImputer(strategy="median", add_indicator=True)
    return make_pipeline(imputer, StandardScaler(), estimator)


def on_standard_target(estimator):
    return TransformedTargetRegressor(estimator, transformer=StandardScaler())


def scores(problem, model, X):
    if not problem.labels.classes:
        return model.predict(X)[:, None]
    return model.predict_proba(X)[:, -problem.labels.n_outputs :]


def fitted_folds(problem, estimator):
    X, labels = problem.features.numbers, problem.labels
    for split in problem.folds.splits:
        weights = {} if labels.weight is None else {"sample_weight": labels.weight[split.train]}
        yield split, clone(estimator).fit(X[split.train], labels.y[split.train], **weights)


def loop(problem, estimator, new):
    """The OOF predictions, and the mean of the fold models on `new` rows."""
    oof, means = np.zeros((len(problem.labels), problem.labels.n_outputs)), []
    repeats = len({split.repeat for split in problem.folds.splits})
    for split, model in fitted_folds(problem, estimator):
        oof[split.valid] += scores(problem, model, problem.features.numbers[split.valid]) / repeats
        means.append(scores(problem, model, new.numbers))
    return oof, np.mean(means, axis=0)


def new_rows(problem):
    numbers = np.random.default_rng(5).normal(size=(50, 3))
    numbers[:5, 1] = numbers[5:8, 0] = np.nan
    return replace(problem.features.take(np.arange(50)), numbers=numbers)


def check(problem, config, estimator, tolerance=2e-5):
    result, new = cross_validate(problem, config), new_rows(problem)
    oof, mean = loop(problem, estimator, new)
    assert_allclose(result.oof, oof, rtol=tolerance, atol=tolerance)
    assert_allclose(result.member.predict(new), mean, rtol=tolerance, atol=tolerance)


def test_every_learner_is_compared():
    assert {*PLAIN, *MARGINS, "mlp", "gaussian_process"} == set(LEARNER_NAMES)


@pytest.mark.parametrize(
    ("name", "task"),
    [(n, t) for n in PLAIN for t in TASKS if PLAIN[n][t == "regression"] is not None],
)
def test_equals_the_plain_estimator(name, task, make_problem):
    problem, params = make_problem(task, mixed=False), PLAIN[name][2]
    estimator = clone(PLAIN[name][task == "regression"]).set_params(**params)
    config, learner = Config(name, params, seed=3), get_learner(name)
    if learner.default_view(problem) == "standard":
        estimator = scaled(estimator)
    check(problem, config, estimator)
    check(problem, config, learner.make_estimator(problem, config))


@pytest.mark.parametrize("name", list(PLAIN)[:6])
def test_weights_and_repeats_equal_the_plain_estimator(name, make_problem, with_labels):
    weight = np.random.default_rng(0).uniform(0.2, 3, 240)
    problem = with_labels(make_problem("binary", mixed=False, folds=2, repeats=2), weight=weight)
    estimator, _, params = PLAIN[name]
    check(problem, Config(name, params, seed=3), clone(estimator).set_params(**params))


def test_multilabel_is_one_model_for_each_label(make_problem):
    problem = make_problem("multilabel", mixed=False)
    check(problem, Config("linear", {"C": 3}), scaled(OneVsRestClassifier(LogisticRegression(C=3))))


@pytest.mark.parametrize("params", [{"n_neighbors": 3}, {"n_neighbors": 40}, {"p": 1}])
def test_neighbours_among_many_points(params, make_problem):
    problem = make_problem("regression", rows=2000, mixed=False)
    check(problem, Config("knn", params), scaled(KNeighborsRegressor(**params)))


@pytest.mark.parametrize("name", MARGINS)
def test_support_vector_regression(name, make_problem):
    problem = make_problem("regression", mixed=False)
    estimator = scaled(on_standard_target(MARGINS[name][1]))
    check(problem, Config(name, {"C": 0.5}, seed=3), estimator, tolerance=1e-3)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("name", MARGINS)
def test_calibrated_scores_are_the_plain_margins_times_one_factor(name, task, make_problem):
    problem = make_problem(task, mixed=False)
    result, new, means = (
        cross_validate(problem, Config(name, {"C": 0.5}, seed=3)),
        new_rows(problem),
        [],
    )

    def probabilities(margins):
        return softmax(margins, axis=1) if margins.ndim == 2 else expit(margins)[:, None]

    for split, model in fitted_folds(problem, scaled(MARGINS[name][0])):
        X, oof = problem.features.numbers[split.valid], result.oof[split.valid]
        margins, factors = model.decision_function(X), np.geomspace(0.5, 100, 1500)
        factor = min(factors, key=lambda f: np.abs(probabilities(f * margins) - oof).max())
        assert_allclose(oof, probabilities(factor * margins), atol=0.01)
        means.append(probabilities(factor * model.decision_function(new.numbers)))
    assert_allclose(result.member.predict(new), np.mean(means, axis=0), atol=0.01)


def test_kernel_approximation_is_ridge_on_nystroem_features(make_problem):
    problem = make_problem("regression", rows=4800, mixed=False)
    features = Nystroem(gamma=0.05, n_components=200, random_state=0)
    estimator = scaled(make_pipeline(features, Ridge(alpha=0.5)))
    check(problem, Config("svm", {"C": 2, "gamma": 0.05, "n_components": 200}), estimator, 0.02)


@pytest.mark.parametrize("name", ["svm", "linear_svm"])
def test_scores_are_calibrated(name, make_frame, problem_of):
    frame = make_frame("binary", rows=4800, mixed=False)
    frame["y"] = (np.random.default_rng(1).random(4800) < expit(2 * frame["a"])).astype(int)
    problem = problem_of(frame, "binary")
    params = {"n_components": 100, "gamma": 0.05} if name == "svm" else {}
    oof = cross_validate(problem, Config(name, params)).oof[:, 0]
    assert np.abs(oof - expit(2 * frame["a"])).mean() < 0.04


@pytest.mark.parametrize("task", TASKS)
def test_the_network_agrees_with_scikit_learn_s(task, make_problem):
    """Their training differs, so they agree on what they learn and not digit for digit."""
    problem = make_problem(task, rows=900, mixed=False)
    settings = {"hidden_layer_sizes": 16, "learning_rate_init": 0.02, "max_iter": 60}
    plain = MLPClassifier(**settings, **SEED)
    if task == "regression":
        plain = on_standard_target(MLPRegressor(**settings, **SEED))
    result = cross_validate(problem, Config("mlp", settings, view="standard"))
    new, spread = new_rows(problem), problem.labels.perfect_scores.std()
    oof, mean = loop(problem, scaled(plain), new)
    assert np.abs(result.oof - oof).mean() < 0.1 * spread
    assert np.abs(result.member.predict(new) - mean).mean() < 0.1 * spread


def test_early_stopping_takes_one_round_for_all_folds(make_problem):
    problem = make_problem("regression", mixed=False)
    params = {"learning_rate": 0.4, "min_child_samples": 3}
    result = cross_validate(problem, Config("lightgbm", {**params, "early_stopping": True}))
    plain, new = LGBMRegressor(verbose=-1, n_jobs=1, **params), new_rows(problem)

    def error(rounds):
        oof = loop(problem, plain.set_params(n_estimators=rounds), new)[0]
        return problem.metric.score(problem.labels, oof.astype(np.float32))

    assert result.score == pytest.approx(error(result.config.rounds), rel=1e-5)
    assert result.score < min(error(2), error(100))


def test_given_rounds_are_used_exactly(make_problem):
    problem = make_problem("binary", mixed=False)
    stopping = cross_validate(
        problem, Config("lightgbm", {"n_estimators": 300, "early_stopping": True})
    )
    assert stopping.config.rounds == 300
    assert_array_equal(
        stopping.oof, cross_validate(problem, Config("lightgbm", {"n_estimators": 300})).oof
    )


def test_rmsle_is_fitted_on_logarithms(make_problem):
    problem = make_problem("regression", mixed=False, metric="rmsle")
    estimator = TransformedTargetRegressor(Ridge(), func=np.log1p, inverse_func=np.expm1)
    check(problem, Config("linear", {}), scaled(estimator))
