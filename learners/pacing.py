"""Cutting a configuration down to the time left, by timing small fits on this machine."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .base import DirectLearner, GrowingLearner
from .clock import Clock, OutOfTime
from .config import Config
from .growing import Track
from .shape import shape_of
from .space import Params
from .trial import Trial

_SAFE_FACTOR = 5  # Estimates are formulas, and machines differ.
_FIRST_PROBE_ROWS = 1000
_PROBE_SHARE = 0.015


def paced(trial: Trial, clock: Clock, adapt: bool) -> Config:
    """The configuration with fewer rows, or a higher learning rate, if it needs them to finish."""
    learner, config = trial.learner, trial.config
    estimate = learner.estimate_seconds(trial.problem, config)
    # What a user's transformer costs is unknown, so it is always timed.
    ample = _SAFE_FACTOR * estimate < clock.left and trial.problem.transform is None
    if clock.deadline is None or ample:
        return config
    largest = max(trial.sizes)
    if isinstance(learner, DirectLearner) and largest <= 2 * _FIRST_PROBE_ROWS:
        if estimate > _SAFE_FACTOR * clock.left:
            raise OutOfTime(estimate)
        return config  # The first fold is as good a probe as any.

    forecast, rows = _forecast(trial, clock, adapt), largest
    while (needed := forecast.needed(rows)) > clock.left:
        if (rows := int(0.8 * rows)) < fewest_rows(trial):
            raise OutOfTime(1.3 * needed)
    params = forecast.params(rows, clock) if adapt else config.params
    return replace(config, params=params, rows=rows if rows < largest else config.rows)


def fewest_rows(trial: Trial) -> int:
    """A model of fewer rows than this is not worth its time."""
    return max(min(max(trial.sizes) // 4, 2500), 300)


def _forecast(trial: Trial, clock: Clock, adapt: bool) -> "_Forecast":
    """Time larger and larger fits, until all the rows are seen to fit or probing gets dear."""
    largest, rows = max(trial.sizes), _FIRST_PROBE_ROWS
    probes: list[_Probe] = []
    while True:
        rows = largest if 2 * rows > largest else rows
        began = time.perf_counter()
        probes.append(_probe(trial, rows, clock))
        share = (time.perf_counter() - began) / max(clock.left, 1e-9)
        forecast = _Forecast(trial, probes[-2:])
        fits = forecast.needed(largest) < 0.7 * clock.left
        # A small probe overstates the time of a round, which would raise the rate for nothing.
        unhurried = not adapt or forecast.params(largest, clock) == trial.config.params
        dear = share > _PROBE_SHARE * (2 if len(probes) > 1 else 4)
        if rows == largest or (fits and unhurried) or dear:
            return forecast
        rows *= 3


@dataclass(frozen=True)
class _Probe:
    """The seconds of one fit on `rows` rows. The last two are for a whole validation fold."""

    rows: int
    setup: float
    round: float
    predicting: float
    viewing: float


def _useful_rounds(trial: Trial) -> int:
    learner, config = trial.learner, trial.config
    if not isinstance(learner, GrowingLearner):
        return 0
    return min(learner.useful_rounds, config.rounds or learner.schedule(config.params).rounds)


def _probe(trial: Trial, rows: int, clock: Clock) -> _Probe:
    whole = rows == max(trial.sizes)
    index = max(range(len(trial.problem.folds.splits)), key=trial.sizes.__getitem__)
    small = trial if whole else replace(trial, config=replace(trial.config, rows=rows))
    valid = len(trial.splits[index].valid)
    shown = valid if whole else min(valid, max(rows // 2, 2000))
    began = time.perf_counter()
    if isinstance(trial.learner, DirectLearner):
        mould, jobs, X = small.prepare(index, shown)
        model = mould.fill([trial.learner.fit(job) for job in jobs])
        setup, each = time.perf_counter() - began, 0.0
        model.predict_matrix(X)
        predicting = time.perf_counter() - began - setup
    else:
        track = Track(small, index, shown)
        rounds, brief = max(_useful_rounds(trial) // 3, 1), clock.share(_PROBE_SHARE)
        track.foresee(rounds, brief)
        track.reach(rounds, brief)
        mould, setup, each = track.mould, track.setup_seconds, track.round_seconds
        predicting = track.checkpoint_seconds
    # Every validation row has its view made, however few rows train.
    began = time.perf_counter()
    if shown < valid:
        features = trial.features.take(trial.splits[index].valid[:shown])
        mould.view.apply(mould.transform.apply(features) if mould.transform else features)
    viewing = (time.perf_counter() - began) * (valid / shown - 1)
    return _Probe(small.sizes[index], setup, each, predicting * valid / shown, viewing)


class _Forecast:
    """What the last two probes, or the only one, imply for all the folds."""

    def __init__(self, trial: Trial, probes: Sequence[_Probe]) -> None:
        self._trial, self._first, self._last = trial, probes[0], probes[-1]

    def needed(self, rows: int) -> float:
        """With a margin on what cannot be cut short, which is all but the rounds."""
        return self.seconds(rows, _useful_rounds(self._trial)) + 0.4 * self.seconds(rows, 0)

    def seconds(self, rows: int, rounds: int) -> float:
        learner, first, last = self._trial.learner, self._first, self._last
        small, large = (probe.setup + rounds * probe.round for probe in (first, last))
        # Part of the time does not grow with the rows. Timings are noisy, so it is never most.
        slope = (large - small) / (1 - first.rows / last.rows) if first.rows < last.rows else large
        scaling = min(max(slope, 0.35 * large), large)
        total = 0.0
        for size in self._trial.sizes:
            growth = min(size, rows) / last.rows
            total += large + scaling * (growth**learner.cost_exponent - 1)
            total += last.predicting * growth**learner.prediction_exponent + last.viewing
        return total

    def params(self, rows: int, clock: Clock) -> Params:
        learner, config = self._trial.learner, self._trial.config
        if not isinstance(learner, GrowingLearner) or config.rounds is not None:
            return config.params
        fixed = self.seconds(rows, 0)
        each = max(self.seconds(rows, 100) - fixed, 1e-9) / 100
        rounds = max(int((clock.left - fixed) / each), 1)
        return learner.hurried(shape_of(self._trial.problem), config.params, rounds)
