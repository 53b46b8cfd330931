import time
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit

from stackyard.ensemble.building import build_ensemble, compare, estimate_seconds
from stackyard.ensemble.candidates import KEPT_PER_FAMILY, Candidate, UnreadableCandidate
from stackyard.ensemble.fitting import Fitter
from stackyard.ensemble.names import METHOD_NAMES
from stackyard.ensemble.recipe import Recipe
from stackyard.ensemble.retreat import CrossFitted, retreat
from stackyard.problem.folds import Folds, Split


def build(bench, candidates, method, **options):
    return build_ensemble(Recipe(method, **options), candidates, *bench.arguments[1:])


def test_only_the_shortlist_of_thousands_is_loaded(make_bench):
    bench, loaded = make_bench(), []

    def candidate(at):
        def load():
            loaded.append(at)
            return bench.oof[at % 4]

        # The second family is worse throughout, and must be shortlisted all the same.
        scores = [0.9 - at / 1e5 - 0.3 * (at % 2)] * 4
        return Candidate(f"m{at}", f"f{at % 2}", scores, 1.0, True, load, pinned=at == 2999)

    build(bench, list(map(candidate, range(3000))), "auto")
    assert sorted(loaded) == [*range(2 * KEPT_PER_FAMILY), 2999]


def test_a_damaged_candidate_is_left_out_and_named(make_bench):
    def damaged():
        raise UnreadableCandidate("the file is cut short")

    bench = make_bench()
    bench.oof[1, 7] = np.nan
    candidates = bench.candidates
    candidates[0] = replace(candidates[0], load_oof=damaged)
    built = build(bench, candidates, "mean")
    assert built.blend.members == ("m2", "m3")
    assert "m0 (the file is cut short), m1" in built.notes[-1]


@pytest.mark.parametrize("task", ["binary", "multilabel", "regression"])
@pytest.mark.parametrize("method", ["auto", "mean", "stack"])
def test_limits_hold_and_their_cost_is_reported(make_bench, task, method):
    bench = make_bench(task, rows=1500, models=6)
    free, few = bench.build(method), bench.build(method, max_members=2)
    assert len(few.blend.members) == 2
    assert few.limit_cost == pytest.approx(abs(free.evaluation.score - few.evaluation.score))
    assert "limits on members and latency cost" in few.notes[-1]
    slow = [replace(c, latency_ms=6.0 - at) for at, c in enumerate(bench.candidates)]
    assert 0 < build(bench, slow, method, max_latency_ms=5.5).latency_ms <= 5.5


def test_auto_blends_when_that_helps_and_says_what_it_tried(make_bench):
    built = make_bench(rows=2000).build("auto")
    assert 0 < built.gain_interval[0] < built.gain < built.gain_interval[1]
    assert built.gain == pytest.approx(built.evaluation.score - built.best_single.score)
    assert [option.method for option in built.comparison if option.chosen] == [built.blend.method]


def test_auto_never_loses_and_a_named_method_says_when_it_did(make_bench):
    for seed in range(5):
        bench = make_bench(seed=seed)
        bench.oof[1:] = np.random.default_rng(seed).random((3, 300, 1))
        assert bench.build("auto").gain >= 0
    named = bench.build("mean")
    assert named.blend.method == "mean" and "mean lost to the best single model" in named.notes[0]
    assert named.best_single.score == bench.metric.score(bench.labels, bench.oof[0])


@pytest.mark.parametrize(("wrong", "share"), [(0.5, 1.0), (1.5, 0.5), (2.5, 0.25), (20, 0.0)])
def test_a_losing_blend_gives_way_only_as_far_as_it_must(make_bench, wrong, share):
    bench = make_bench("regression", "rmse", rows=4000, models=2)
    errors = np.random.default_rng(0).normal(size=(2, 4000, 1)) * [[[1]], [[wrong]]]
    oof = (bench.labels.y[:, None] + errors).astype(np.float32)
    candidates = [Candidate(f"m{n}", f"m{n}", [], 0, True, each.copy) for n, each in enumerate(oof)]
    fitter = Fitter(candidates, bench.labels, bench.metric, bench.folds)
    single, other = (
        CrossFitted.of(fitter, Recipe("weighted", weights={key: 1})) for key in ("m0", "m1")
    )

    # A share s of independent errors of size w gains while s < 2 / (1 + w^2).
    settled, kept = retreat(fitter, other, single, Recipe())

    assert kept == share
    expected = share * oof[1] + (1 - share) * oof[0]
    np.testing.assert_allclose(settled.prediction.scores, expected, atol=1e-4)
    np.testing.assert_allclose(
        fitter.predict(settled.blend, fitter.scored).scores, expected, atol=1e-4
    )


def test_auto_calibrates_an_overconfident_model(make_bench):
    bench = make_bench(metric="log_loss", rows=2000, models=1)
    built = replace(bench, oof=expit(3 * logit(bench.oof))).build("auto")
    assert built.blend.description == "best + calibration"
    assert built.evaluation.score < bench.metric.score(bench.labels, bench.oof[0]) + 0.005


@pytest.mark.parametrize(("task", "shift"), [("binary", -3), ("multiclass", np.array([3, 0, -1]))])
def test_auto_moves_the_threshold_for_rare_classes(make_bench, task, shift):
    built = make_bench(task, "balanced_accuracy", rows=3000, shift=shift).build("auto")
    assert built.blend.thresholds is not None
    assert built.gain > 0.04


def test_majority_reports_the_share_that_it_rejects(make_bench):
    bench = make_bench(metric="accuracy")
    built = bench.build("majority")
    assert built.rejected_share == ((bench.oof > 0.5).sum(axis=0) == 2).mean() > 0


def test_plurality_breaks_ties_evenly_and_by_the_seed(make_bench):
    bench = make_bench(metric="accuracy", rows=4000, models=2)
    tied = (bench.oof > 0.5).sum(axis=0)[:, 0] == 1
    first, second = (
        bench.predict(bench.fit("plurality", seed=seed).blend).decisions[tied] for seed in (0, 1)
    )
    assert first.mean() == pytest.approx(0.5, abs=0.06)
    assert (first == second).mean() == pytest.approx(0.5, abs=0.06)


def test_rows_without_oof_and_a_single_split_are_handled(make_bench):
    bench = make_bench()
    bench.oof[:, :100] = np.nan
    bench = replace(bench, folds=Folds((Split(np.arange(100), np.arange(100, 300)),)))
    evaluation = bench.build("greedy").evaluation
    assert evaluation.rows.tolist() == list(range(100, 300))
    assert evaluation.fold_scores == (evaluation.score,)


def test_a_near_deadline_fits_on_fewer_rows_but_scores_all(make_bench):
    bench, recipe = make_bench("regression", rows=20_000), Recipe("stack")
    calm = build_ensemble(recipe, *bench.arguments)
    hurried = build_ensemble(recipe, *bench.arguments, deadline=time.monotonic())
    assert hurried.blend.weights != calm.blend.weights
    assert hurried.evaluation.score == pytest.approx(calm.evaluation.score, rel=2e-3)
    assert len(hurried.evaluation.rows) == 20_000
    seconds = [estimate_seconds(n, bench.labels, bench.folds, recipe) for n in (4, 400, 4000)]
    assert seconds[0] < seconds[1] == seconds[2]


def test_the_comparison_has_each_family_and_each_method(make_bench):
    bench = replace(make_bench(metric="brier"), n_families=2)
    recipe = Recipe(evaluations=60, restarts=1)
    rows = {row.name: row for row in compare(recipe, *bench.arguments)}
    assert set(rows) == {*METHOD_NAMES, "f0", "f1"}
    greedy = bench.build("greedy")
    assert (rows["greedy"].score, rows["greedy"].gain) == (greedy.evaluation.score, greedy.gain)
    assert rows["greedy"].fold_std == pytest.approx(np.std(greedy.evaluation.fold_scores))
    assert rows["auto"].gain >= rows["best"].gain == 0
