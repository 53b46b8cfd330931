"""Cutting a configuration down to the time left, by timing small fits on this machine."""

import time
from dataclasses import replace

from .base import DirectLearner, GrowingLearner
from .clock import Clock, OutOfTime
from .config import Config
from .growing import Track
from .shape import shape_of
from .space import Params
from .trial import Trial

_SAFE_FACTOR = 5  # Estimates are formulas, and machines differ.
_FIRST_PROBE_ROWS = 1000
_FEWEST_ROWS = 500
_PROBE_SHARE = 0.015


def paced(trial: Trial, clock: Clock, adapt: bool) -> Config:
    """The configuration with fewer rows, or a higher learning rate, if it needs them to finish."""
    learner, config = trial.learner, trial.config
    estimate = learner.estimate_seconds(trial.problem, config)
    if clock.left <= 0:
        raise OutOfTime(estimate)
    # What a user's transformer costs is unknown, so it is always timed.
    if clock.deadline is None or (
        _SAFE_FACTOR * estimate < clock.left and not trial.problem.transform
    ):
        return config
    largest, rows = max(trial.sizes), _FIRST_PROBE_ROWS
    if isinstance(learner, DirectLearner) and largest <= 2 * rows:
        if estimate > _SAFE_FACTOR * clock.left:
            raise OutOfTime(estimate)
        return config  # The first fold is as good a probe as any.
    while True:
        rows = largest if 2 * rows > largest else rows
        began = time.perf_counter()
        probe = _Probe(trial, rows, clock)
        took = time.perf_counter() - began
        fits = probe.seconds(largest, probe.useful_rounds) < 0.4 * clock.left
        # A small probe overstates the time of a round, which would raise the rate for nothing.
        unhurried = not adapt or probe.params(largest, clock) == config.params
        if rows == largest or (fits and unhurried) or took > 2 * _PROBE_SHARE * clock.left:
            break
        rows *= 3
    rows = largest
    while (needed := probe.seconds(rows, probe.useful_rounds)) > 0.75 * clock.left:
        if (rows := int(0.8 * rows)) < _FEWEST_ROWS:
            raise OutOfTime(max(needed / 0.6, min(estimate, 4 * needed)))
    params = probe.params(rows, clock) if adapt else config.params
    return replace(config, params=params, rows=rows if rows < largest else config.rows)


class _Probe:
    """The times of one fit on `rows` rows, and what they imply for all the folds."""

    def __init__(self, trial: Trial, rows: int, clock: Clock) -> None:
        learner, whole = trial.learner, rows == max(trial.sizes)
        index = max(range(len(trial.problem.folds.splits)), key=trial.sizes.__getitem__)
        small = trial if whole else replace(trial, config=replace(trial.config, rows=rows))
        valid = len(trial.splits[index].valid)
        shown = valid if whole else min(valid, rows // 4)
        self._trial, self._rows = trial, small.sizes[index]
        self._round, self.useful_rounds = 0.0, 0
        if isinstance(learner, GrowingLearner):
            most = trial.config.rounds or learner.schedule(trial.config.params).rounds
            self.useful_rounds = min(learner.useful_rounds, most)
            track, brief = Track(small, index, shown), clock.share(_PROBE_SHARE)
            track.foresee(rounds := max(self.useful_rounds // 4, 1), brief)
            track.reach(rounds, brief)
            self._setup, self._round = track.setup_seconds, track.round_seconds
            predicting = 3 * track.checkpoint_seconds
        else:
            assert isinstance(learner, DirectLearner)
            began = time.perf_counter()
            mould, jobs, X = small.prepare(index, shown)
            model = mould.fill([learner.fit(job) for job in jobs])
            self._setup = time.perf_counter() - began
            model.predict_matrix(X)
            predicting = time.perf_counter() - began - self._setup
        # Every validation row is predicted however few rows train, and has its view made.
        self._predicting = predicting * valid / shown
        self._viewing = 0.05 * self._setup * (valid - shown) / self._rows

    def seconds(self, rows: int, rounds: int) -> float:
        learner, total = self._trial.learner, 0.0
        for size in self._trial.sizes:
            growth = min(size, rows) / self._rows
            total += (self._setup + rounds * self._round) * growth**learner.cost_exponent
            total += self._predicting * growth**learner.prediction_exponent + self._viewing
        return total

    def params(self, rows: int, clock: Clock) -> Params:
        learner, config = self._trial.learner, self._trial.config
        if not isinstance(learner, GrowingLearner) or config.rounds is not None:
            return config.params
        fixed = self.seconds(rows, 0)
        rounds = (clock.left - fixed) / max(self.seconds(rows, 1) - fixed, 1e-9)
        return learner.hurried(shape_of(self._trial.problem), config.params, max(int(rounds), 1))
