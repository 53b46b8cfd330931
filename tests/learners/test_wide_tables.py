import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stackyard.learners.catalogue import get_learner
from stackyard.learners.config import Config
from stackyard.learners.cross_validation import cross_validate
from stackyard.learners.member import Member
from stackyard.learners.number_blocks import Standard
from stackyard.learners.screened_block import MOST_SCREENED, telling_columns


@pytest.fixture(scope="module")
def numbers():
    return np.random.default_rng(0).normal(size=(300, 600))


def table(numbers, y):
    return pd.DataFrame(numbers).add_prefix("x").assign(y=y)


def test_screening_finds_straight_curved_and_hidden_effects(numbers):
    y = 10 * numbers[:, 3] + 4 * numbers[:, 70] ** 2 + numbers[:, 500]
    assert abs(np.corrcoef(numbers[:, 500], y)[0, 1]) < 0.15
    spoilt = np.where(np.random.default_rng(1).random(numbers.shape) < 0.003, np.nan, numbers)
    spoilt[:, 0], spoilt[:, 1], spoilt[:, 3] = np.nan, 7.0, 1e20 * numbers[:, 3]
    chosen = telling_columns(spoilt, (y - y.mean())[:, None])
    assert {3, 70, 500} <= set(chosen) and len(chosen) < 20


def test_copies_of_one_column_do_not_crowd_out_another(numbers):
    alike = np.hstack([numbers[:, :1] + 0.1 * numbers[:, 1:400], numbers[:, 400:]])
    y = 3 * numbers[:, 0] + numbers[:, -1]
    chosen = telling_columns(alike, (y - y.mean())[:, None])
    assert alike.shape[1] - 1 in chosen and len(chosen) <= MOST_SCREENED


def test_the_first_start_learns_what_few_of_many_columns_say(numbers, problem_of, tmp_path):
    noise = np.random.default_rng(1).normal(size=len(numbers))
    problem = problem_of(table(numbers, numbers[:, ::120].sum(axis=1) + noise), "regression")
    first = get_learner("linear").starts(problem)[0]
    result = cross_validate(problem, Config.from_point("linear", first.point, 0))
    whole = cross_validate(problem, Config.from_point("linear", {"view": "standard"}, 0))
    assert result.score < 1.3 and whole.score > 2
    result.member.save(tmp_path / "member")
    loaded = Member.load(tmp_path / "member")
    assert_array_equal(loaded.predict(problem.features), result.member.predict(problem.features))


def test_screening_does_not_see_the_validation_labels(numbers, problem_of):
    problem = problem_of(table(numbers, np.arange(len(numbers)) % 2), "binary")
    result = cross_validate(problem, Config.from_point("linear", {"view": "screened"}, 0))
    assert result.score == pytest.approx(0.5, abs=0.09)


def test_a_narrow_table_is_not_screened(make_problem):
    assert "screened" not in get_learner("lightgbm").searched_views(make_problem("binary"))


def test_medians_skip_gaps(numbers, problem_of):
    gaps = np.where(np.random.default_rng(1).random(numbers.shape) < 0.3, np.nan, numbers)
    problem = problem_of(table(gaps, numbers[:, 0] > 0), "binary")
    medians = Standard.fit(problem.features, problem.labels).medians
    assert_allclose(medians, np.nanmedian(gaps, axis=0))
