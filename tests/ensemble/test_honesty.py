"""No choice made from labels is scored on the rows that made it."""

from dataclasses import replace

import numpy as np
import pytest

from stackyard.ensemble.bootstrap import interval, paired_gain
from stackyard.ensemble.names import METHOD_NAMES
from stackyard.ensemble.splitting import make_folds
from stackyard.problem.folds import Folds
from stackyard.problem.labels import Prediction


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_noise_scores_at_chance(make_bench, method):
    scores = []
    for seed in range(4):
        bench, random = make_bench(rows=2500, models=1), np.random.default_rng(seed)
        oof = random.random((20, 2500, 1), dtype=np.float32)
        # Each model has a scale of its own, which a pooled ranking must not feel.
        bench = replace(bench, oof=oof * random.random((20, 1, 1), dtype=np.float32), n_families=2)
        quick = {"evaluations": 60, "restarts": 1, "weight_step": 0.1, "steps": 8}
        scores.append(bench.cross_fit(method, **quick).score)
    assert np.mean(scores) == pytest.approx(0.5, abs=0.02)


def test_folds_with_different_base_rates_do_not_drag_a_stack_below_chance(make_bench):
    random, groups = np.random.default_rng(0), np.arange(4000) % 4
    bench = make_bench(rows=4000).relabelled(
        y=(random.random(4000) < 0.2 + 0.2 * groups).astype(int), groups=groups
    )
    assert bench.cross_fit("stack").score == pytest.approx(0.5, abs=0.03)


def repeated(bench):
    second = [replace(split, repeat=1) for split in make_folds(bench.labels, 4, 1).splits]
    return replace(bench, folds=Folds((*bench.folds.splits, *second)))


ARRANGEMENTS = {
    "plain": lambda bench: bench,
    "repeats": repeated,
    "groups": lambda bench: bench.relabelled(groups=np.arange(300) // 7),
    "time": lambda bench: bench.relabelled(time=np.arange(300) // 3),
}


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize("metric", ["log_loss", "f1"])
@pytest.mark.parametrize("method", ["auto", "mean"])
def test_a_folds_labels_do_not_reach_its_predictions(make_bench, arrangement, metric, method):
    bench = make_bench(metric=metric, models=10)
    oof = np.array([np.roll(bench.oof, row, axis=0)[:, row] for row in range(300)]).swapaxes(0, 1)
    bench = ARRANGEMENTS[arrangement](replace(bench, oof=oof, n_families=2))
    held = bench.folds.splits[2].valid
    y = bench.labels.y.copy()
    changed = np.arange(held[0], 300) if arrangement == "time" else held
    y[changed] = 1 - y[changed]
    before = bench.cross_fit(method)
    after = replace(bench, labels=replace(bench.labels, y=y)).cross_fit(method)
    at = np.isin(before.rows, held)
    np.testing.assert_array_equal(before.prediction.scores[at], after.prediction.scores[at])
    np.testing.assert_array_equal(before.prediction.decisions[at], after.prediction.decisions[at])
    assert after.score != before.score
    assert len(before.fold_scores) == len(bench.folds.splits)


def test_folds_keep_groups_whole_and_time_in_order(make_bench):
    groups, time = np.arange(300) // 7, np.arange(300)[::-1] // 9
    for split in make_bench().relabelled(groups=groups).folds.splits:
        assert not set(groups[split.train]) & set(groups[split.valid])
    bench = make_bench().relabelled(groups=groups, time=time)
    for split in bench.folds.splits[1:]:
        assert time[split.train].max() < time[split.valid].min()
        assert not set(groups[split.train]) & set(groups[split.valid])
    built = bench.build("greedy")
    assert not np.isin(bench.folds.splits[0].valid, built.evaluation.rows).any()
    assert "nothing before them" in built.notes[-1]


@pytest.mark.parametrize("rows", [2000, 60_000])
def test_the_interval_matches_the_standard_error_of_a_mean(make_bench, rows):
    bench = make_bench("regression", "mae", rows=rows, models=2)
    a, b = (Prediction(oof, oof[:, 0]) for oof in bench.oof)
    errors = np.abs(bench.oof[:, :, 0] - bench.labels.y)
    low, high = interval(bench.metric, bench.labels, a, 0)
    assert high - low == pytest.approx(3.92 * errors[0].std() / rows**0.5, rel=0.2)
    gain, (low, high) = paired_gain(bench.metric, bench.labels, a, b, 0)
    assert gain == pytest.approx((errors[1] - errors[0]).mean())
    assert high - low == pytest.approx(3.92 * (errors[1] - errors[0]).std() / rows**0.5, rel=0.2)


@pytest.mark.parametrize("unit", ["groups", "time"])
def test_copies_of_a_row_in_one_unit_do_not_narrow_the_interval(make_bench, unit):
    bench, rows = make_bench("regression", "mae", rows=30), np.arange(30).repeat(100)
    prediction = Prediction(bench.oof[0, rows], bench.oof[0, rows, 0])
    labels = bench.labels.take(rows)
    by_row = np.ptp(interval(bench.metric, labels, prediction, 0))
    by_unit = np.ptp(interval(bench.metric, replace(labels, **{unit: rows}), prediction, 0))
    assert 6 < by_unit / by_row < 15
