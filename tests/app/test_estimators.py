"""The estimators on the data and parameters that users bring."""

import dataclasses
import pickle

import numpy as np
import optuna
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification, make_multilabel_classification, make_regression
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, make_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from stackyard import (
    Choice,
    Float,
    Int,
    SklearnLearner,
    StackyardClassifier,
    StackyardError,
    StackyardRegressor,
)
from stackyard.settings import OPTIONS, Group

QUICK = {"trials": 1, "learners": ["linear"], "cv": 3, "workers": 1}
X, Y = make_classification(150, 6, n_informative=4, random_state=0)


@pytest.fixture(scope="module")
def churn(customers):
    table = customers(240).set_axis(np.repeat(list("zyx"), 80))
    rows, labels = table.drop(columns="churned"), table["churned"]
    model = StackyardClassifier(
        **QUICK | {"trials": 4, "learners": ["linear", "lightgbm"]}, id="customer_id", method="mean"
    )
    return model.fit(rows, labels), rows, labels


def test_a_frame_with_any_index_and_text_labels(churn, customers):
    model, rows, _ = churn
    new = customers(300, seed=1)

    probabilities = model.predict_proba(new)

    assert model.classes_.tolist() == ["no", "yes"]
    assert model.feature_names_in_.tolist() == rows.columns.tolist()
    assert roc_auc_score(new["churned"] == "yes", probabilities[:, 1]) > 0.75
    assert (model.predict(new) == model.classes_[probabilities.argmax(axis=1)]).all()
    assert np.array_equal(model.predict_proba(new[new.columns[::-1]]), probabilities)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert np.array_equal(model.predict_proba(new[rows.columns].to_numpy()), probabilities)
    with pytest.raises(StackyardError, match="'plan'"):
        model.predict(new.drop(columns="plan"))


def test_the_results_agree_with_each_other(churn):
    model, rows, labels = churn
    board = model.leaderboard_

    assert len(board) == model.summary_.trials == 4
    assert board["score"].is_monotonic_decreasing
    assert model.interval_[0] < model.score_ < model.interval_[1]
    assert set(model.members_.index) == set(board.index[board["weight"] != 0])
    assert model.members_["weight"].sum() == pytest.approx(1)
    assert sorted(model.studies_) == ["lightgbm", "linear"]
    for learner, results in model.studies_.items():
        own = board[board["learner"] == learner]
        assert results.best_score_ == pytest.approx(own["mean"].max())
        assert isinstance(results.study, optuna.Study)
        assert results.study.best_value == pytest.approx(own["score"].max())
        assert [trial.params for trial in results.study.trials] == results.cv_results_["params"]
    best = model.studies_["linear"].best_estimator_
    retrained = clone(best).fit(rows, labels)
    assert np.allclose(retrained.predict_proba(rows), best.predict_proba(rows))
    assert not np.allclose(model.predict_proba(rows), best.predict_proba(rows))


def test_it_pickles_with_no_trace_of_its_workspace(churn):
    model, rows, _ = churn
    expected = model.predict_proba(rows)

    saved = pickle.dumps(model)

    assert not any(trace in saved for trace in (b"sqlite:", b"file:/", b"stackyard-", b"_rdb"))
    loaded = pickle.loads(saved)
    assert np.array_equal(loaded.predict_proba(rows), expected)
    assert loaded.studies_["linear"].study.trials == model.studies_["linear"].study.trials
    assert not hasattr(clone(model), "model_")


def test_a_failed_fit_leaves_the_last_one_whole(churn):
    model, rows, _ = churn
    expected = model.predict(rows)

    with pytest.raises(StackyardError, match="customer_id"):
        model.fit(X, Y)

    assert np.array_equal(model.predict(rows), expected)


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["?", "Yes", "yes"]),
        np.array(["10", "9"], dtype=object),
        np.array(["2020-01-01", "2021-01-01"], dtype="datetime64[D]"),
    ],
    ids=["alike", "digits", "dates"],
)
def test_labels_come_back_as_they_were_given(classes):
    codes = np.arange(90) % len(classes)
    rows = np.eye(3)[codes] + np.random.default_rng(0).normal(0, 0.2, (90, 3))

    with pytest.warns(UserWarning, match="gives the target away"):
        model = StackyardClassifier(**QUICK).fit(np.c_[rows, codes], classes[codes])

    assert model.classes_.tolist() == classes.tolist()
    assert model.predict(np.c_[rows, codes]).dtype == classes.dtype
    assert np.array_equal(model.predict(np.c_[rows, codes]), classes[codes])
    assert np.array_equal(model.predict_proba(np.c_[rows, codes]).argmax(axis=1), codes)


def test_a_first_class_that_is_positive_keeps_its_column():
    labels = np.where(Y, "good", "bad")
    folds = StratifiedKFold(3)
    plain = make_pipeline(StandardScaler(), LogisticRegression())

    model = StackyardClassifier(
        sampler="grid", space={"linear": {"C": [1.0]}}, metric="f1", positive="bad", cv=folds
    ).fit(X, labels)

    decided = cross_val_predict(plain, X, labels, cv=folds)
    assert model.leaderboard_["score"].item() == pytest.approx(
        f1_score(labels, decided, pos_label="bad")
    )
    assert np.allclose(model.predict_proba(X), plain.fit(X, labels).predict_proba(X), atol=0.15)
    assert (model.predict(X) == plain.predict(X)).mean() > 0.8


@pytest.mark.filterwarnings("ignore:Column .x1. gives the target away")
def test_an_arrays_columns_are_known_by_position_when_one_is_dropped():
    model = StackyardClassifier(**QUICK, drop="x0", categorical=["x1"]).fit(np.c_[Y, Y, X], Y)

    assert np.array_equal(model.predict(np.c_[1 - Y, Y, X]), Y)
    with pytest.raises(ValueError, match="expecting 8 features"):
        model.predict(np.c_[Y, X])


def test_sparse_rows_and_several_labels():
    rows, labels = make_multilabel_classification(200, 30, n_classes=3, random_state=0)

    model = StackyardClassifier(**QUICK).fit(sparse.coo_array(rows), sparse.csr_matrix(labels))

    probabilities = model.predict_proba(sparse.csc_matrix(rows))
    assert model.classes_.tolist() == [0, 1, 2]
    assert roc_auc_score(labels, probabilities) > 0.85
    assert np.array_equal(model.predict(rows), probabilities > 0.5)


def assert_same_search(ours, theirs, prefix=""):
    def unprefixed(name):
        return name.replace(prefix, "")

    expected = {unprefixed(key): value for key, value in theirs.cv_results_.items()}
    expected["params"] = [{unprefixed(k): v for k, v in p.items()} for p in expected["params"]]
    assert list(ours.cv_results_) == list(expected)
    for key, values in expected.items():
        if key.endswith("_score"):
            assert ours.cv_results_[key] == pytest.approx(values, rel=1e-4, abs=1e-5), key
        elif key.startswith("param"):
            assert list(ours.cv_results_[key]) == list(values)
            assert getattr(ours.cv_results_[key], "dtype", 0) == getattr(values, "dtype", 0)
    assert ours.best_index_ == theirs.best_index_
    assert ours.best_params_ == expected["params"][theirs.best_index_]
    assert ours.best_score_ == pytest.approx(theirs.best_score_, rel=1e-4)
    assert ours.n_splits_ == theirs.n_splits_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning", "ignore:One or more")
def test_a_classifiers_grid_equals_grid_search_with_ties_and_failures():
    frame, labels = pd.DataFrame(X).add_prefix("c"), np.where(Y, "b", "a")
    folds = StratifiedKFold(3, shuffle=True, random_state=1)
    tree = DecisionTreeClassifier(random_state=0)
    trees = {"max_depth": [-1, 1, 50, None], "criterion": ["gini"]}
    model = StackyardClassifier(
        learners=["linear", SklearnLearner("tree", tree, views=["raw"])],
        sampler="grid",
        space={"linear": {"C": np.logspace(-3, 1, 3)}, "tree": trees},
        metric="accuracy",
        cv=folds,
        workers=2,
    )

    with pytest.warns(FitFailedWarning, match="tree failed in 1 trials"):
        model.fit(frame, labels)

    linear = make_pipeline(StandardScaler(), LogisticRegression())
    for name, estimator, grid in (
        ("linear", linear, {"logisticregression__C": np.logspace(-3, 1, 3)}),
        ("tree", tree, trees),
    ):
        search, ours = GridSearchCV(estimator, grid, cv=folds), model.studies_[name]
        search.fit(frame, labels)
        for results in (ours.cv_results_, search.cv_results_):
            for key in [key for key in results if key.endswith("_score")]:
                results[key] = np.nan_to_num(results[key], nan=-9)
        assert_same_search(ours, search, "logisticregression__")
        assert np.allclose(ours.best_estimator_.predict_proba(frame), search.predict_proba(frame))
        assert np.array_equal(ours.best_estimator_.predict(frame), search.predict(frame))


def test_a_regressors_grid_equals_grid_search_with_weights_and_groups():
    rows, values = make_regression(180, 5, noise=10, random_state=0)
    weights, groups = np.random.default_rng(0).uniform(0.2, 3, 180), np.arange(180) // 6
    grid = {"num_leaves": range(3, 5), "learning_rate": [0.3, 0.05]}

    model = StackyardRegressor(
        sampler="grid",
        space={"lightgbm": grid},
        fixed={"lightgbm": {"n_estimators": 15, "n_jobs": 1}},
        cv=3,
        workers=1,
    ).fit(rows, values, sample_weight=weights, groups=groups)

    assert all(not set(groups[train]) & set(groups[valid]) for train, valid in model.splits_)
    search = GridSearchCV(
        LGBMRegressor(n_estimators=15, n_jobs=1, verbose=-1),
        grid,
        scoring="neg_root_mean_squared_error",
        cv=model.splits_,
    ).fit(rows, values, sample_weight=weights)
    ours = model.studies_["lightgbm"]
    assert_same_search(ours, search)
    assert np.allclose(ours.best_estimator_.predict(rows), search.predict(rows))


def test_ranges_are_searched_and_given_splits_are_kept():
    rows, values = make_regression(90, 4, noise=5, random_state=0)
    space = {"alpha": Float(1, 2), "max_iter": Int(5, 9), "fit_intercept": Choice((True,))}
    model = StackyardRegressor(
        learners=SklearnLearner("ridge", Ridge),
        space={"ridge": space},
        cv=KFold(3).split(rows),
        trials=np.int64(2),
        workers=1,
    )

    results = model.fit(rows, values).studies_["ridge"].cv_results_

    assert all(1 < alpha < 2 for alpha in results["param_alpha"])
    assert set(results["param_max_iter"]) <= set(range(5, 10))
    assert [valid.tolist() for _, valid in model.splits_] == np.arange(90).reshape(3, 30).tolist()


@pytest.mark.parametrize(
    ("parameters", "labels", "message"),
    [
        ({"time": "soon"}, Y, "`time` 'soon' is not a length of time"),
        ({"trials": 2.5}, Y, "`trials` must be a whole number"),
        ({"cv": 3, "folds": 3}, Y, "`cv` or `folds`"),
        ({"name": 3}, Y, "`name` must be text"),
        ({"weights": [1, 2]}, Y, "`weights` must be a dictionary"),
        ({"learners": []}, Y, "`learners` is empty"),
        ({"metric": make_scorer(f1_score)}, Y, "not a scorer"),
        ({"cv": 1}, Y, "must be at least 2"),
        ({"workers": 0}, Y, "need a `name`"),
        ({"like": "churn@champion"}, Y, "Give it a `name`"),
        ({"name": "a/b"}, Y, "`name` 'a/b' cannot name a model"),
        ({"space": {"C": [1, 2]}}, Y, "goes by learner"),
        ({"learners": [LogisticRegression()]}, Y, "SklearnLearner"),
        ({"learners": ["lightgmb"]}, Y, "Did you mean 'lightgbm'"),
        ({"method": "gredy"}, Y, "Did you mean 'greedy'"),
        ({"metric": "rmse"}, Y, "does not suit a binary task"),
        ({}, X[:, 0], "StackyardRegressor"),
        ({}, Y[:-1], "150 rows"),
        ({}, np.zeros(150), "only one class"),
        ({}, [None, *Y[1:]], "1 missing"),
        ({}, np.array(["a", *Y[1:].tolist()], dtype=object), "Use one type"),
        ({}, np.c_[Y, 2 * Y], "only 0 and 1"),
    ],
)
def test_bad_input_is_named(parameters, labels, message):
    with pytest.raises(StackyardError, match=message):
        StackyardClassifier(**parameters).fit(X, labels)


def test_every_setting_that_suits_arrays_is_a_parameter():
    about_files = {o.name for o in OPTIONS.values() if o.group in (Group.FILES, Group.OUTPUT)}
    about_files |= {"data", "data_uri", "extra_train", "plugin", "revisions"}
    given_otherwise = {"target", "task", "weight", "group", "fold_column", "splitter", "transform"}

    parameters = {field.name for field in dataclasses.fields(StackyardClassifier)}

    assert parameters - OPTIONS.keys() == {"cv", "transformer", "verbose"}
    assert OPTIONS.keys() - parameters == about_files | given_otherwise
