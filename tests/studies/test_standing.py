import numpy as np
import pandas as pd
import pytest

from stackyard.learners.config import Config
from stackyard.problem.building import build_problem
from stackyard.problem.metrics import METRICS
from stackyard.problem.spec import ProblemSpec
from stackyard.problem.table import as_table
from stackyard.studies.claims import Claim, Outcome, State
from stackyard.studies.standing import Standing, contenders
from stackyard.tracking.trials import TrialResult


def complete(name, learner, score):
    outcome = Outcome(result=TrialResult(score, (score, score)))
    return Claim(name, 0, name, 0, "b", "w", Config(learner, {}), 0, State.COMPLETE, 1, outcome)


def test_contenders_are_the_best_three_of_each_family_and_their_ties():
    scores = {"a": [5, 1, 3, 2, 3, 4], "b": [9, np.nan]}
    history = [complete(f"{k}{n}", k, s) for k in scores for n, s in enumerate(scores[k])]

    found = {claim.id for claim in contenders(history, METRICS["rmse"])}

    assert found == {"a1", "a2", "a3", "a4", "b0", "b1"}


def test_shares_follow_what_a_trial_adds_and_each_is_read_once():
    random, read = np.random.default_rng(0), []
    y, first, second = random.normal(size=(3, 4000)) * [[10], [1], [2]]
    problem = build_problem(as_table(pd.DataFrame({"x": first, "y": y})), ProblemSpec(("y",)))
    # The echo scores better than the stranger, but only repeats the best one's errors.
    oof = {"best": y + first, "echo": y + 1.5 * first, "stranger": y + second, "gone": None}

    def read_oof(claim):
        read.append(claim.id)
        return None if oof[claim.id] is None else oof[claim.id][:, None].astype(np.float32)

    standing, history = Standing(problem, read_oof), [complete(name, name, 1) for name in oof]
    assert standing.shares([]) == {}
    standing.shares(history[:2])
    shares = {claim.id: share for claim, share in standing.shares(history).items()}

    # Independent errors are weighed by their inverse variances.
    assert shares == pytest.approx({"best": 0.8, "stranger": 0.2}, abs=0.02)
    assert read == list(oof)
