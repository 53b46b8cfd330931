"""A large batch takes other paths than a row does, and must give the same."""

from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from stackyard.learners.cross_validation import cross_validate
from stackyard.learners.lightgbm import LightGBMModel
from stackyard.learners.member import Member, predict_members
from stackyard.problem.errors import StackyardError


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "binary"},
        {"objective": "binary", "sigmoid": 2},
        {"objective": "multiclass", "num_class": 3},
        {"objective": "multiclassova", "num_class": 3},
        {"objective": "l2"},
        {"objective": "l2", "reg_sqrt": True},
        {"objective": "l2", "boosting": "rf", "subsample": 0.5, "subsample_freq": 1},
        {"objective": "l1"},
        {"objective": "tweedie"},
        {"objective": "poisson"},
    ],
)
def test_lightgbm_in_blocks_of_trees_equals_the_library(params):
    X = np.random.default_rng(0).normal(size=(300, 3))
    y = np.digitize(X[:, 0] * X[:, 1], [0] if params["objective"] == "binary" else [-0.2, 0.2])
    quiet = {"verbosity": -1, "num_leaves": 3, "num_threads": 1}
    booster = lightgbm.train(params | quiet, lightgbm.Dataset(X, y), 200)

    found = LightGBMModel(booster.model_to_string().encode()).predict(X)

    assert_allclose(found, booster.predict(X).reshape(300, -1), rtol=1e-5, atol=1e-7)


def test_threads_change_neither_the_predictions_nor_the_callers_limits(make_problem, quick_config):
    problem = make_problem("multiclass")
    names = ("lightgbm", "xgboost", "catboost", "extra_trees", "gaussian_process", "mlp")
    members = [cross_validate(problem, quick_config(name, problem)).member for name in names]
    rows = np.random.default_rng(0).integers(240, size=9000)
    features = problem.features.take(rows)

    with threadpool_limits(2), ThreadPoolExecutor(3) as callers:
        before = threadpool_info()
        answers = list(callers.map(lambda _: predict_members(members, features), range(3)))
        assert threadpool_info() == before

    plain = predict_members(members, problem.features, threaded=False)
    assert_allclose(answers[0], np.array(plain)[:, rows], atol=1e-5)
    assert_array_equal(answers[0], answers[2])


def test_a_member_cut_short_or_altered_is_refused(make_problem, quick_config, tmp_path):
    problem, path = make_problem("binary"), tmp_path / "member"
    cross_validate(problem, quick_config("extra_trees", problem)).member.save(path)
    whole = path.read_bytes()
    middle = len(whole) * 3 // 4

    for damaged in (whole[:middle], whole[:middle] + bytes(8) + whole[middle + 8 :]):
        path.write_bytes(damaged)
        with pytest.raises(StackyardError, match="is damaged"):
            Member.load(path)
