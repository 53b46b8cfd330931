"""What every learner in the table must do."""

import time
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stackyard.learners.catalogue import LEARNER_NAMES, default_learners, get_learner
from stackyard.learners.config import Config, Limits
from stackyard.learners.cross_validation import OutOfTime, cross_validate
from stackyard.learners.member import Member
from stackyard.learners.space import Choice
from stackyard.problem.errors import StackyardError

TASKS = ("binary", "multiclass", "regression", "multilabel")
CASES = [(n, t) for n in LEARNER_NAMES for t in TASKS if (n, t) != ("naive_bayes", "regression")]
each_learner = pytest.mark.parametrize("name", LEARNER_NAMES)


def squared_error(problem, oof):
    rows = problem.folds.scored
    truth = problem.labels.perfect_scores[rows]
    return ((oof[rows] - truth) ** 2).sum() / ((truth - truth.mean(axis=0)) ** 2).sum()


@pytest.mark.parametrize(("name", "task"), CASES)
def test_learns_repeats_saves_and_predicts(name, task, make_problem, quick_config, tmp_path, capfd):
    problem = make_problem(task)
    result = cross_validate(problem, quick_config(name, problem))
    assert squared_error(problem, result.oof) < 0.8
    assert result.score == pytest.approx(problem.metric.score(problem.labels, result.oof))

    # A fresh problem has a fresh cache, and the settled config skips the search for a round.
    again = cross_validate(replace(problem), Config.from_json(result.config.to_json()))
    assert_allclose(again.oof, result.oof, rtol=1e-6, atol=1e-6)
    assert_array_equal(cross_validate(problem, quick_config(name, problem)).oof, result.oof)

    result.member.save(tmp_path / "member")
    member = Member.load(tmp_path / "member")
    batch = member.predict(problem.features)
    assert_array_equal(batch, result.member.predict(problem.features))
    for row in range(0, 240, 40):
        one = member.predict(problem.features.take(np.array([row])))
        assert_allclose(one[0], batch[row], rtol=1e-4, atol=1e-5)
    assert member.predict(problem.features.take(np.arange(0))).shape == (0, batch.shape[1])

    for split, model in zip(problem.folds.splits, member.models, strict=True):
        served = replace(member, models=(model,)).predict(problem.features.take(split.valid))
        assert_allclose(served, result.oof[split.valid], rtol=1e-4, atol=1e-5)
    assert capfd.readouterr() == ("", "")


@each_learner
def test_every_view_works(name, make_problem, quick_config):
    problem = make_problem("binary")
    for view in get_learner(name).views:
        assert cross_validate(problem, quick_config(name, problem, view=view)).score > 0.75, view


@each_learner
def test_weights_outvote_wrong_labels(name, make_problem, quick_config, with_labels):
    problem = make_problem("binary", rows=600, mixed=False)
    wrong = np.random.default_rng(1).random(600) < 0.6
    y, weight = problem.labels.y ^ wrong, np.where(wrong, 0.001, 1.0)
    weighted = with_labels(problem, y=y, weight=weight)
    config = quick_config(name, weighted)
    weighted = cross_validate(weighted, config)
    plain = cross_validate(with_labels(problem, y=y), config)
    assert problem.metric.score(problem.labels, weighted.oof) > 0.85
    assert problem.metric.score(problem.labels, plain.oof) < 0.7


@each_learner
@pytest.mark.parametrize("others", [1, 2, 3])
def test_a_class_absent_from_training_gets_nothing(
    name, others, make_problem, quick_config, with_labels
):
    problem = make_problem("multiclass")
    y = np.minimum(problem.labels.y, others - 1) + 1
    y[7] = 0
    problem = with_labels(problem, y=y, classes=tuple(range(4)))
    oof = cross_validate(problem, quick_config(name, problem)).oof
    assert oof[7, 0] == 0
    assert_allclose(oof.sum(axis=1), 1, atol=1e-5)
    assert (oof.argmax(axis=1) == y).mean() > 0.55


@each_learner
def test_a_label_that_never_varies_is_constant(name, make_problem, quick_config, with_labels):
    problem = make_problem("multilabel")
    y = np.column_stack([np.ones(240, dtype=problem.labels.y.dtype), problem.labels.y[:, 0]])
    oof = cross_validate(with_labels(problem, y=y), quick_config(name, problem)).oof
    assert (oof[:, 0] == 1).all()
    assert ((oof[:, 1] > 0.5) == y[:, 1]).mean() > 0.7


@each_learner
def test_awkward_columns(name, make_problem, quick_config):
    """Empty, constant and huge numbers, and 10,000 levels."""
    problem = make_problem("binary")
    features, random = problem.features, np.random.default_rng(2)
    huge = np.where(np.arange(240) == 5, 1e300, random.normal(size=240))
    features = replace(
        features,
        numbers=np.column_stack([features.numbers, np.full(240, np.nan), np.ones(240), huge]),
        categories=np.column_stack(
            [features.categories, random.integers(-1, 10_000, 240, np.int32)]
        ),
        levels=(*features.levels, 10_000),
    )
    problem = replace(problem, features=features)
    result = cross_validate(problem, quick_config(name, problem))
    assert result.score > 0.75
    assert np.isfinite(result.member.predict(features)).all()


@each_learner
def test_forward_folds_refit_and_holdout_trains_nothing(
    name, make_frame, problem_of, quick_config, with_labels
):
    frame = make_frame("binary").assign(day=np.arange(240) // 2)
    problem = problem_of(frame, "binary", time_column="day", holdout=0.2)
    folds, config = problem.folds, quick_config(name, problem)
    result = cross_validate(problem, config)
    assert_array_equal(np.flatnonzero(~np.isnan(result.oof[:, 0])), folds.scored)
    assert len(result.member.models) == 1

    y = problem.labels.y.copy()
    y[folds.holdout] ^= 1
    flipped = cross_validate(with_labels(problem, y=y), config)
    predicted = result.member.predict(problem.features)
    assert_array_equal(flipped.member.predict(problem.features), predicted)

    y[folds.splits[-1].valid] ^= 1
    relearnt = cross_validate(with_labels(problem, y=y), result.config)
    assert_allclose(relearnt.oof, result.oof, atol=1e-6)
    assert not np.allclose(relearnt.member.predict(problem.features), predicted)


@each_learner
def test_pruning_stops_at_the_first_fold(name, make_problem, quick_config):
    problem, seen = make_problem("binary"), []

    def prune(index, score):
        seen.append((index, score > 0.7))
        raise InterruptedError

    with pytest.raises(InterruptedError):
        cross_validate(problem, quick_config(name, problem), on_fold=prune)
    assert seen == [(0, True)]


@each_learner
def test_no_time_at_all(name, make_problem, quick_config):
    problem = make_problem("binary")
    with pytest.raises(OutOfTime) as late:
        cross_validate(problem, quick_config(name, problem), Limits(time.monotonic()))
    assert late.value.needed_seconds > 0


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("rows", [40, 30_000])
def test_starts_are_points_of_the_space(task, rows, make_problem):
    problem, count = make_problem(task, rows), 0
    for name in default_learners(problem):
        learner = get_learner(name)
        space, starts = learner.space(problem), learner.starts(problem)
        learner.check_params(problem, space)
        assert starts, name
        for start in starts:
            count += 1
            assert start.point.keys() == space.keys()
            assert learner.estimate_seconds(problem, Config.from_point(name, start.point, 0)) > 0
            for key, value in start.point.items():
                d = space[key]
                inside = value in d.values if isinstance(d, Choice) else d.low <= value <= d.high
                assert inside, (name, key, value)
    assert 25 <= count <= 40


@each_learner
def test_a_misspelt_parameter_gets_the_nearest(name, make_problem):
    problem, learner = make_problem("binary"), get_learner(name)
    longest = max(learner.space(problem), key=len)
    with pytest.raises(StackyardError, match=f"Did you mean '{longest}'"):
        learner.check_params(problem, [longest + "x"])


def test_unknown_names_and_unsuitable_learners(make_problem):
    problem = make_problem("regression")
    with pytest.raises(StackyardError, match="Did you mean 'lightgbm'"):
        get_learner("lightgmb")
    with pytest.raises(StackyardError, match="Did you mean 'bins'"):
        cross_validate(problem, Config("linear", {}, view="bin"))
    with pytest.raises(StackyardError, match="predicts classes"):
        cross_validate(problem, Config("naive_bayes", {}))
    assert set(LEARNER_NAMES) - set(default_learners(problem)) == {"naive_bayes"}


@each_learner
def test_rows_that_all_look_the_same_get_the_mean(name, make_problem, quick_config):
    problem = make_problem("binary", mixed=False)
    problem = replace(problem, features=replace(problem.features, numbers=np.ones((240, 3))))
    oof = cross_validate(problem, quick_config(name, problem)).oof
    for split in problem.folds.splits:
        assert_allclose(oof[split.valid], problem.labels.y[split.train].mean(), rtol=1e-6)


@each_learner
def test_five_rows_are_enough(name, make_problem):
    problem = make_problem("binary" if name == "naive_bayes" else "regression", 5, False, folds=2)
    config = Config.from_point(name, get_learner(name).starts(problem)[0].point, 0)
    assert np.isfinite(cross_validate(problem, config).member.predict(problem.features)).all()
