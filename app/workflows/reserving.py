"""Keeping back, from `--time`, what the work after tuning will need."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module

from ..ensemble.building import estimate_seconds, warm_up
from ..ensemble.recipe import Recipe
from ..learners.shape import shape_of
from ..learners.threads import usable_cores
from ..problem.metrics import Metric
from ..studies.claims import Claim
from ..studies.outages import patiently
from ..studies.standing import Standing, contenders, oof_reader
from .attesting import seconds_to_attest
from .shortfalls import too_few_trials, too_slow_to_predict
from .tuning import Tuning

_FIXED_SECONDS = 0.8
_SECONDS_TO_LIST_A_RUN = 0.001
_SECONDS_TO_READ_A_CELL, _SECONDS_TO_WRITE_A_CELL = 5e-8, 1.5e-6
# The model's signature, example and probe rows each go through every column.
_SECONDS_FOR_A_COLUMN = 6e-4
_LARGEST_SHARE_FOR_BLENDING = 0.12
_LARGEST_SHARE_FOR_A_MEMBER, _LARGEST_SHARE_FOR_THE_BEST = 0.15, 0.5
_CHANGE_WORTH_WRITING = 0.2
# Trials need some notice of an earlier deadline. With less, a small shortfall is borne instead.
_SECONDS_OF_NOTICE, _SHORTFALL_BORNE = 3.0, 1.0
# These methods take about the members that a linear stack does. Others may take every contender.
_SPARING_METHODS = ("auto", "best", "greedy", "weighted")
_NEEDED_TO_FINISH = ("mlflow.pyfunc", "lightgbm")


class Reserve:
    """Follows the trials, since what they cost to blend and to predict with is known only then."""

    def __init__(self, tuning: Tuning, recipe: Recipe, n_test: int, deadline: float | None) -> None:
        self._tuning, self._recipe, self._deadline = tuning, recipe, deadline
        self._opened, self._seconds = tuning.budget.opened, tuning.budget.seconds or 0
        self._n_predicted = n_test + len(tuning.problem.folds.holdout)
        self._reserved = self._after_blending = 0.0
        reader = oof_reader(tuning.revision.run.tracker, tuning.problem)
        self._standing = Standing(tuning.problem, reader)

    def update(self) -> None:
        if self._deadline is None:
            return
        blending, self._after_blending = patiently(self._estimate)
        seconds, borne = blending + self._after_blending, _CHANGE_WORTH_WRITING
        if self._deadline - seconds - time.monotonic() < _SECONDS_OF_NOTICE:
            borne = _SHORTFALL_BORNE
        if not self._reserved or not -_CHANGE_WORTH_WRITING < seconds - self._reserved < borne:
            self._reserved = seconds
            self._tuning.end_by(self._deadline - seconds)

    def blend_deadline(self) -> float | None:
        if self._deadline is None:
            return None
        return max(self._deadline - self._after_blending, time.monotonic())

    def overrun(self) -> float:
        """By how many seconds the command is likely to pass its limit, where that is by much."""
        if self._deadline is None:
            return 0.0
        late = time.monotonic() + self._reserved - self._deadline
        return late if late > 0.05 * self._seconds + 2 else 0.0

    def too_slow(self) -> list[Claim]:
        """The trials that would take too much of the time to predict with, if any others do not."""
        if self._deadline is None:
            return []
        kept = contenders(patiently(self._complete), self._tuning.problem.metric)
        quick = set(self._quick_enough(kept))
        return [claim for claim in kept if claim not in quick]

    def with_stand_ins(self, left_out: Sequence[Claim]) -> list[Claim]:
        """With the trials that would take their places, and have no fold models to do it with."""
        history, families = patiently(self._complete), {claim.family for claim in left_out}
        kept = set(contenders(history, self._tuning.problem.metric))
        return [*left_out, *(c for c in history if c.family in families and c not in kept)]

    def notes(self, left_out: Sequence[Claim]) -> list[str]:
        """What the limit has cost."""
        if self._deadline is None:
            return []
        own = [c for c in patiently(self._history) if c.budget == self._tuning.budget.id]
        return [
            *too_few_trials(own, self._seconds, self._reserved),
            *too_slow_to_predict(left_out, self._tuning.problem.metric, self._n_predicted),
        ]

    def _history(self) -> list[Claim]:
        return self._tuning.records.ledger.history(self._tuning.revision.id)

    def _complete(self) -> list[Claim]:
        return [claim for claim in self._history() if claim.outcome.result]

    def _quick_enough(self, claims: Sequence[Claim]) -> list[Claim]:
        costs = {claim: self._prediction_seconds(claim) for claim in claims}
        return quick_enough(costs, self._tuning.problem.metric, self._opened, self._seconds)

    def _prediction_seconds(self, claim: Claim) -> float:
        assert claim.outcome.result
        at_once: float = usable_cores() ** 0.8
        return claim.outcome.result.batch_row_ms * self._n_predicted / 1000 / at_once

    def _estimate(self) -> tuple[float, float]:
        problem, complete = self._tuning.problem, self._complete()
        members = self._quick_enough(contenders(complete, problem.metric))
        blending = estimate_seconds(len(members) + 2, problem.labels, problem.folds, self._recipe)
        blending = min(blending, _LARGEST_SHARE_FOR_BLENDING * self._seconds)
        if self._recipe.method in _SPARING_METHODS:
            members = list(self._standing.shares(members))
        loading = sum(result.load_seconds for c in members if (result := c.outcome.result))
        predicting = sum(map(self._prediction_seconds, members))
        columns = shape_of(problem).columns
        reading = columns * (_SECONDS_FOR_A_COLUMN + self._n_predicted * _SECONDS_TO_READ_A_CELL)
        writing = self._n_predicted * (problem.labels.n_outputs + 3) * _SECONDS_TO_WRITE_A_CELL
        listing = len(complete) * _SECONDS_TO_LIST_A_RUN
        registering = _FIXED_SECONDS + seconds_to_attest(self._tuning.revision) + listing
        return blending, registering + loading + reading + predicting + writing


def quick_enough(
    costs: Mapping[Claim, float], metric: Metric, opened: float, seconds: float
) -> list[Claim]:
    """The trials worth their seconds of predicting, in a limit that began at `opened`.

    The best may take longer than the others, if it ended in time to. Otherwise a longer limit,
    which finds quicker trials, would drop the model that a shorter one had to use.
    """
    allowed = max(_LARGEST_SHARE_FOR_A_MEMBER * seconds, min(costs.values(), default=0))
    losses = {
        claim: metric.loss(claim.outcome.result.score)
        for claim, cost in costs.items()
        if claim.outcome.result and cost <= _LARGEST_SHARE_FOR_THE_BEST * seconds
        if cost <= allowed or (claim.ended or opened) + cost <= opened + seconds
    }
    best = min(losses, key=losses.__getitem__, default=None)
    return [claim for claim, cost in costs.items() if cost <= allowed or claim is best]


@contextmanager
def preloading(metric: Metric) -> Iterator[None]:
    """Import and compile while workers tune. Afterwards it would leave every other core idle."""

    def preload() -> None:
        with suppress(Exception):  # Whatever fails here fails again where it can be reported.
            for module in _NEEDED_TO_FINISH:
                import_module(module)
            warm_up(metric)
            import_module("..reports.report", __package__).warm_up()

    thread = threading.Thread(target=preload, daemon=True)
    thread.start()
    yield
    thread.join()
