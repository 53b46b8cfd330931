from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from stackyard.learners import gaussian_process
from stackyard.learners.config import Config
from stackyard.learners.cross_validation import cross_validate
from stackyard.learners.similarity import Kernel, _gradients, cholesky, learn_kernel

CONFIG = Config("gaussian_process", {"max_iter": 40})


def wavy(rows, noise=0.05):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 5))).add_prefix("x")
    y = np.sin(2 * frame["x0"]) * frame["x1"] + noise * random.normal(size=rows)
    return frame.assign(y=1000 + y)


def plain_prediction(X, y, weight, new, kernel):
    def similarities(rows):
        return np.exp(-(cdist(rows * kernel.scales, X * kernel.scales) ** kernel.power))

    mean = np.average(y, axis=0, weights=weight)
    coefficients = np.linalg.solve(similarities(X) + np.diag(kernel.noise / weight), y - mean)
    return similarities(new) @ coefficients + mean


def test_the_gradients_are_those_of_refitting_without_each_row():
    random = np.random.default_rng(0)
    X, Y, weight = random.normal(size=(25, 3)), random.normal(size=(25, 2)), random.random(25) + 0.5

    def kernel_at(point):
        return Kernel(np.exp(point[:3]), 2 / (1 + np.exp(-point[4])), np.exp(point[3]) + 1e-4)

    def error(point):
        kernel, total = kernel_at(point), 0
        similarities = np.exp(-(cdist(X * kernel.scales, X * kernel.scales) ** kernel.power))
        for row, others in enumerate(~np.eye(25, dtype=bool)):
            known = similarities[others][:, others] + np.diag(kernel.noise / weight[others])
            guess = similarities[row, others] @ np.linalg.solve(known, Y[others])
            total += weight[row] * ((Y[row] - guess) ** 2).sum()
        return total / weight.sum() / 2

    point = np.array([-1.0, -0.5, 0.2, -1.5, 0.6])
    found, *slopes = _gradients(*(a.astype(np.float32) for a in (X, Y, weight)), kernel_at(point))

    expected = [np.log(error(point + d) / error(point - d)) / 2e-5 for d in 1e-5 * np.eye(5)]
    assert found == pytest.approx(error(point), rel=1e-4)
    assert_allclose(np.concatenate(slopes), expected, atol=2e-4)


def test_it_equals_a_plain_solve_with_the_kernel_that_it_learnt(problem_of, monkeypatch):
    weight = np.random.default_rng(1).uniform(0.2, 3, 300)
    problem, learnt = problem_of(wavy(300, 0.3).assign(w=weight), "regression", weight="w"), []
    monkeypatch.setattr(
        gaussian_process, "learn_kernel", lambda *a: learnt.append(learn_kernel(*a)) or learnt[-1]
    )

    result = cross_validate(problem, CONFIG)

    for split, model, kernel in zip(
        problem.folds.splits, result.member.models, learnt, strict=True
    ):
        X, own = model.view.apply(problem.features), weight[split.train]
        y = problem.labels.y[split.train]
        expected = plain_prediction(X[split.train], y, own / own.mean(), X[split.valid], kernel)
        assert_allclose(result.oof[split.valid, 0], expected, atol=2e-3)


def test_columns_that_do_not_matter_are_shrunk(problem_of):
    result = cross_validate(problem_of(wavy(600), "regression"), CONFIG)

    scales = result.member.models[0].predictors[0].scales
    assert scales[:2].min() > 5 * scales[2:].max()
    assert result.score < 0.2  # The target's spread is 0.7.


def test_regions_lose_little_against_one_exact_process(problem_of, monkeypatch):
    problem = problem_of(wavy(6000, 0.3), "regression", folds=2)
    local = cross_validate(problem, CONFIG)
    monkeypatch.setattr(gaussian_process, "EXACT_ROWS", 3000)
    exact = cross_validate(problem, CONFIG)

    counts = [len(each.member.models[0].predictors[0].experts) for each in (local, exact)]
    assert counts == [4, 1]
    assert local.score < 1.01 * exact.score
    rows = problem.folds.splits[0].valid[:20]
    alone = replace(local.member, models=local.member.models[:1])
    one_by_one = [alone.predict(problem.features.take(np.array([row])))[0] for row in rows]
    assert_allclose(one_by_one, local.oof[rows], atol=1e-3)


@pytest.mark.parametrize("distinct", [2, 40])
def test_many_copies_of_a_few_rows_get_their_own_means(problem_of, distinct):
    frame = wavy(distinct).sample(6000, replace=True, random_state=0).reset_index(drop=True)
    problem = problem_of(frame, "regression", folds=2)

    result = cross_validate(problem, CONFIG)

    assert_allclose(result.oof[:, 0], frame["y"], atol=0.02)
    experts = result.member.models[0].predictors[0].experts
    assert max(len(rows) for rows, _, _ in experts) < gaussian_process.EXACT_ROWS


def test_a_matrix_that_rounding_spoilt_gets_more_noise():
    spoilt = np.ones((50, 50), np.float32) - 0.01 * np.eye(50, dtype=np.float32)

    factor = cholesky(spoilt.copy(), np.full(50, 1e-4))

    assert_allclose(factor @ factor.T, spoilt + 4**4 * 1e-4 * np.eye(50), atol=1e-5)


def test_probabilities_are_calibrated(problem_of):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(3000, 2)), columns=["a", "b"])
    chance = 1 / (1 + np.exp(-2 * frame["a"]))
    problem = problem_of(frame.assign(y=random.random(3000) < chance), "binary")

    assert np.abs(cross_validate(problem, CONFIG).oof[:, 0] - chance).mean() < 0.04
