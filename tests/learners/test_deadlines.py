"""Cutting short. Each fit here would take minutes, so that any machine has to cut it."""

import time
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from stackyard.learners.config import Config, Limits
from stackyard.learners.cross_validation import OutOfTime, cross_validate
from stackyard.learners.plugin import SklearnLearner

ENDLESS = {
    "lightgbm": {
        "n_estimators": 10**5,
        "learning_rate": 0.01,
        "subsample": 0.8,
        "subsample_freq": 1,
    },
    "xgboost": {"n_estimators": 10**5, "learning_rate": 0.01, "subsample": 0.8},
    "catboost": {"n_estimators": 10**5, "learning_rate": 0.01},
    "random_forest": {"n_estimators": 10**5},
    "extra_trees": {"n_estimators": 10**5},
    "mlp": {"max_iter": 10**5, "hidden_layer_sizes": 8, "dropout": 0.1},
}


def within(seconds, problem, config, adapt=True, **options):
    """A busy machine may need longer for even the shortest fit."""
    for patience in (1, 3):
        try:
            limits = Limits(time.monotonic() + patience * seconds, adapt=adapt)
            return cross_validate(problem, config, limits, **options)
        except OutOfTime:
            pass
    return cross_validate(
        problem, config, Limits(time.monotonic() + 9 * seconds, adapt=adapt), **options
    )


class Slow(LogisticRegression):
    def fit(self, X, y):
        time.sleep(len(X) * 5e-5)
        return super().fit(X, y)


@pytest.mark.parametrize("name", ENDLESS)
def test_a_fit_cut_short_can_be_repeated(name, make_problem):
    problem = make_problem("multiclass")
    result = within(0.5, problem, Config(name, ENDLESS[name]))
    assert 1 <= result.config.rounds < 10**5
    again = cross_validate(replace(problem), result.config)
    assert_allclose(again.oof, result.oof, atol=1e-6)
    predicted = result.member.predict(problem.features)
    assert_allclose(again.member.predict(problem.features), predicted, atol=1e-6)


def test_a_deadline_brought_forward_is_heard_between_folds(make_problem):
    problem, ended = make_problem("binary"), []
    limits = Limits(time.monotonic() + 1000, lost=lambda: 2000.0 * len(ended))

    with pytest.raises(OutOfTime):
        cross_validate(problem, Config("lightgbm", {}), limits, lambda at, _: ended.append(at))
    assert ended == [0]


def test_the_learning_rate_rises_to_fit_the_time_only_if_allowed(make_problem):
    problem = make_problem("regression", rows=2000)
    config = Config("lightgbm", {"learning_rate": 1e-4, "early_stopping": True})
    hurried, fixed = within(0.5, problem, config), within(0.5, problem, config, adapt=False)
    assert hurried.config.params["learning_rate"] > 1e-3
    assert fixed.config.params == config.params
    assert hurried.score < fixed.score / 2
    assert_allclose(cross_validate(problem, hurried.config).oof, hurried.oof, rtol=1e-6)


def test_a_learner_that_cannot_stop_gets_fewer_rows(make_problem):
    problem, learner = make_problem("binary", rows=90_000), SklearnLearner("slow", Slow())
    result = within(1.5, problem, Config("slow", {}), learner=learner)
    assert result.config.rows < 60_000
    assert_allclose(cross_validate(problem, result.config, learner=learner).oof, result.oof)


def test_a_hopeless_fit_says_how_long_it_needs(make_problem):
    class Slower(LogisticRegression):
        def fit(self, X, y):
            fits.append(len(X))
            time.sleep(0.5)
            return super().fit(X, y)

    fits, problem, learner = [], make_problem("binary"), SklearnLearner("slower", Slower())
    with pytest.raises(OutOfTime) as late:
        cross_validate(
            problem, Config("slower", {}), Limits(time.monotonic() + 0.6), learner=learner
        )
    assert len(fits) <= 1
    assert late.value.needed_seconds > 0.1


def test_a_sample_of_rows_keeps_every_class(make_problem, with_labels):
    problem = make_problem("multiclass", rows=2000)
    y = np.minimum(problem.labels.y, 1)
    y[[split.valid[0] for split in problem.folds.splits]] = 2
    result = cross_validate(with_labels(problem, y=y), Config("linear", {}, rows=30))
    assert (result.oof[:, 2] > 0).all()


def test_without_a_deadline_no_decision_reads_a_clock(make_problem, quick_config, monkeypatch):
    problem = make_problem("binary")
    configs = [quick_config(name, problem) for name in ("lightgbm", "extra_trees", "mlp", "linear")]
    expected = [cross_validate(problem, config).oof for config in configs]
    jumps = iter(np.random.default_rng(0).exponential(100, 10**5).cumsum())
    with monkeypatch.context() as patch:
        for clock in ("perf_counter", "monotonic"):
            patch.setattr(time, clock, lambda: float(next(jumps)))
        found = [cross_validate(problem, config).oof for config in configs]
    assert np.array_equal(found, expected)


def test_a_first_fold_slower_than_forecast_starts_again_on_fewer_rows(make_problem):
    class Steep(SklearnLearner):
        def fit(self, job):
            time.sleep(1.0 * (len(job.labels) > 1200))
            return super().fit(job)

    problem, seen = make_problem("binary", rows=2000, folds=10), []
    learner, limits = Steep("steep", LogisticRegression()), Limits(time.monotonic() + 9.5)
    result = cross_validate(
        problem, Config("steep", {}), limits, lambda i, _: seen.append(i), learner
    )
    assert result.config.rows <= 1200
    assert seen == list(range(10))
