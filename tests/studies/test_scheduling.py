import math
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from sklearn.model_selection import ParameterGrid

from stackyard import StackyardError
from stackyard.learners.base import OPENING
from stackyard.learners.catalogue import get_learner
from stackyard.learners.config import Config
from stackyard.learners.space import Choice, Float, Int
from stackyard.problem.building import build_problem
from stackyard.problem.metrics import METRICS
from stackyard.problem.spec import ProblemSpec
from stackyard.problem.table import as_table
from stackyard.studies.claims import Claim, Outcome, State
from stackyard.studies.ledger import Budget
from stackyard.studies.plan import Plan
from stackyard.studies.pruning import HopelessError, Pruner
from stackyard.studies.sampling import draw_points
from stackyard.studies.scheduling import Scheduler
from stackyard.studies.searches import Search
from stackyard.studies.spaces import grid_points, parse_space
from stackyard.tracking.trials import TrialResult

BUDGET = Budget("churn", "revision", "{}", 0.0, None, None)


@pytest.fixture(scope="module")
def problem(customers):
    return build_problem(as_table(customers(300)), ProblemSpec(("churned",), folds=3))


def scheduler_for(problem, plan, used=None):
    """`used` is the learner that has all of the ensemble's weight."""

    def shares(history):
        return dict.fromkeys([c for c in history if c.config.learner == used][-1:], 1.0)

    searches = {name: Search.of(get_learner(name), plan, problem) for name in plan.learners}
    return Scheduler(plan, searches, problem, shares)


def ended(number, config, state=State.COMPLETE, score=0.8):
    outcome = Outcome(result=TrialResult(score, (score,) * 3) if state is State.COMPLETE else None)
    return Claim(str(number), number, config.key, 0, BUDGET.id, "w", config, 0, state, 1, outcome)


def play(scheduler, count, outcome=lambda config: {}):
    history = []
    while len(history) < count and (
        proposal := next(scheduler.proposals(BUDGET, history, None), None)
    ):
        history.append(ended(len(history) + 1, proposal.config, **outcome(proposal.config)))
    return history


def test_spaces_are_read_as_written():
    written = {"a": 3, "b": ["x", "y", "x"], "c": {"low": 1, "high": 9}}
    written["d"] = {"low": 0.1, "high": 1, "log": True}

    assert parse_space(written, "space.s") == {
        "a": Choice((3,)),
        "b": Choice(("x", "y")),
        "c": Int(1, 9),
        "d": Float(0.1, 1, log=True),
    }


@pytest.mark.parametrize(
    "written",
    [[], [[1]], {"low": 1}, {"low": 2, "high": 1}, {"low": 0, "high": 1, "log": True}, {"min": 0}],
)
def test_a_malformed_dimension_is_named(written):
    with pytest.raises(StackyardError, match=r"space\.s\.depth"):
        parse_space({"depth": written}, "space.s")


def test_a_grid_is_in_scikit_learns_order():
    grid = {"z": [1, 2], "a": ["p", "q", "r"]}

    assert list(grid_points(parse_space(grid, ""))) == list(ParameterGrid(grid))


def test_a_misspelt_parameter_and_an_endless_grid_are_refused(problem):
    with pytest.raises(StackyardError, match="Did you mean 'num_leaves'"):
        scheduler_for(problem, Plan(("lightgbm",), spaces={"lightgbm": {"num_leafs": [4]}}))
    with pytest.raises(StackyardError, match="needs lists of values for lightgbm"):
        scheduler_for(problem, Plan(("lightgbm",), sampler="grid"))


def test_the_opening_comes_first_and_nothing_is_proposed_twice(problem):
    learners = ("linear", "lightgbm")
    starts = sorted(
        (
            (start.order, name, start.point)
            for name in learners
            for start in get_learner(name).starts(problem)
            if start.order < OPENING
        ),
        key=lambda entry: entry[0],
    )

    history = play(scheduler_for(problem, Plan(learners)), len(starts) + 12)

    assert [claim.config.point for claim in history[: len(starts)]] == [s[2] for s in starts]
    assert len({claim.key for claim in history}) == len(starts) + 12


@pytest.mark.parametrize("used", ["linear", "knn"])
def test_the_learner_that_the_ensemble_uses_gets_the_turns_whatever_its_own_score(problem, used):
    learners = ("linear", "knn", "extra_trees")
    scheduler = scheduler_for(problem, Plan(learners, "random"), used)

    history = play(scheduler, 120, lambda c: {"score": 0.6 if c.learner == used else 0.9})

    turns = Counter(claim.config.learner for claim in history)
    assert turns[used] > 100
    assert min(turns[name] for name in learners) >= 2
    tried = [claim.config.point for claim in history if claim.config.learner == used]
    starts = [start.point for start in get_learner(used).starts(problem)]
    assert tried[: len(starts)] == starts


def test_a_learner_whose_new_trials_add_nothing_gives_turns_to_the_others(problem):
    plan = Plan(("linear", "knn", "extra_trees"), "random")
    searches = {name: Search.of(get_learner(name), plan, problem) for name in plan.learners}

    history = play(Scheduler(plan, searches, problem, lambda past: {past[0]: 1.0}), 120)

    turns = Counter(claim.config.learner for claim in history)
    assert 60 < turns[history[0].config.learner] < 100


def test_named_learners_each_have_a_trial_before_any_has_a_second(problem):
    learners = ("lightgbm", "linear", "hist_gradient_boosting")

    history = play(scheduler_for(problem, Plan(learners, take_turns=True)), 3)

    assert {claim.config.learner for claim in history} == set(learners)


@pytest.mark.parametrize("sampler", ["tpe", "random", "grid"])
def test_a_finite_space_is_covered_once_and_then_ends(problem, sampler):
    space = {"num_leaves": {"low": 2, "high": 7}, "n_estimators": [5, 10]}

    history = play(
        scheduler_for(problem, Plan(("lightgbm",), sampler, spaces={"lightgbm": space})), 99
    )

    assert len(history) == len({claim.key for claim in history}) == 12


def test_fixed_parameters_hold_in_starts_samples_and_warm_starts(problem):
    stray = Config("lightgbm", {"num_leaves": 99})
    plan = Plan(("lightgbm",), fixed={"lightgbm": {"num_leaves": 5}}, first=(stray,))

    history = play(scheduler_for(problem, plan), 20)

    assert [claim.config.params["num_leaves"] for claim in history] == [5] * 20


def test_a_killed_trial_is_retried_first_and_a_learner_that_only_fails_is_retired(problem):
    scheduler = scheduler_for(problem, Plan(("linear", "lightgbm")))

    history = play(
        scheduler, 30, lambda c: {"state": State.FAILED} if c.learner == "linear" else {}
    )

    assert sum(claim.config.learner == "linear" for claim in history) == 3
    history[-1] = replace(history[-1], state=State.KILLED, outcome=Outcome())
    assert next(scheduler.proposals(BUDGET, history, None)).config == history[-1].config


def test_tpe_closes_in_on_the_best_value_and_repeats_for_one_seed():
    space, metric = {"x": Float(0, 10)}, METRICS["roc_auc"]
    past = [
        ended(at, Config("any", {"x": x}), score=-abs(x - 7))
        for at, x in enumerate(np.random.default_rng(0).uniform(0, 10, 40).tolist())
    ]

    def first_points(sampler):
        return [next(draw_points(sampler, space, past, metric, seed))["x"] for seed in range(12)]

    assert first_points("tpe") == first_points("tpe")
    assert np.abs(np.array(first_points("tpe")) - 7).mean() < 1
    assert np.abs(np.array(first_points("random")) - 7).mean() > 2
    assert len({point["x"] for point in islice(draw_points("tpe", space, past, metric, 0), 5)}) == 5


def test_a_trial_is_pruned_once_its_mean_is_worse_than_the_best_trials_worst_fold():
    pruner = Pruner([-0.9, -0.8, -0.85], METRICS["roc_auc"], n_folds=4)
    pruner(0, 0.82)
    pruner(1, math.nan)

    with pytest.raises(HopelessError, match="After 3 of 4 folds"):
        pruner(2, 0.7)
    pruner(3, 0.1)  # With every fold trained there is nothing left to save.
