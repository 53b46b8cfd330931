from stackyard.learners.config import Config
from stackyard.problem.labels import Task
from stackyard.problem.metrics import get_metric
from stackyard.studies.claims import Claim, Outcome, State
from stackyard.tracking.trials import TrialResult
from stackyard.workflows.reserving import quick_enough
from stackyard.workflows.shortfalls import too_few_trials, too_slow_to_predict


def claim(number, state=State.COMPLETE, score=None, ended=1):
    outcome = Outcome(result=None if score is None else TrialResult(score, ()))
    config = Config.from_point("knn", {}, 0)
    return Claim(str(number), number, "key", 1, "budget", "", config, 0, state, ended, outcome)


def test_a_longer_limit_keeps_the_slow_model_that_a_shorter_one_used():
    metric, best = get_metric("roc_auc", Task.BINARY), claim(1, score=0.88, ended=5)
    quick, slow = claim(2, score=0.86), claim(3, score=0.87)
    assert quick_enough({best: 12}, metric, 0, 20) == [best]
    assert quick_enough({best: 12, quick: 2, slow: 11}, metric, 0, 40) == [best, quick]
    assert quick_enough({best: 30, quick: 2, slow: 11}, metric, 0, 40) == [quick, slow]


def test_a_slow_model_that_ends_too_late_to_predict_is_left_out():
    late, quick = claim(1, score=0.88, ended=35), claim(2, score=0.86, ended=39)
    assert quick_enough({late: 12, quick: 2}, get_metric("roc_auc", Task.BINARY), 0, 40) == [quick]


def test_members_left_out_are_named_with_the_best_of_their_scores():
    claims = [claim(1, score=0.7), claim(2, score=0.9)]
    (note,) = too_slow_to_predict(claims, get_metric("roc_auc", Task.BINARY), 200_000)
    assert "200,000 rows" in note and "knn-1, knn-2" in note and "roc_auc 0.9" in note
    (note,) = too_slow_to_predict(claims, get_metric("log_loss", Task.BINARY), 200_000)
    assert "log_loss 0.7" in note


def test_a_limit_that_stops_most_trials_is_reported():
    (note,) = too_few_trials([claim(1), claim(2, State.LATE), claim(3, State.LATE)], 20, 2)
    assert note.startswith("2 of 3 trials ran out of time.") and "longer --time" in note


def test_a_limit_spent_on_predicting_is_reported():
    (note,) = too_few_trials([], 20, 31)
    assert "expected to take 31 s" in note and "0 complete trials" in note


def test_the_usual_last_trials_cut_off_are_not_reported():
    claims = [claim(1), claim(2, State.PRUNED), claim(3, State.LATE), claim(4, State.LATE)]
    assert too_few_trials(claims, 60, 3) == []
    assert too_slow_to_predict([], get_metric("roc_auc", Task.BINARY), 10) == []
