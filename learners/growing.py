"""Growing every fold's model to one number of rounds, chosen on all the folds together.

The first fold scouts how far it is worth going. The others follow one at a time, so a hopeless
trial can be pruned. Then all go on together while their pooled loss still falls.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..problem.labels import Labels, Scores, Task
from .base import GrowingLearner
from .clock import Clock, OutOfTime
from .fitting import Outlook, Schedule
from .links import cross_entropy
from .member import FoldModel
from .trial import Trial

_CHECKPOINT_BYTES = 16_000_000
_FEWEST_CHECKPOINTS = 10
_SMALLEST_GAIN = 1e-3


@dataclass(frozen=True)
class Checkpoint:
    scores: Scores
    loss: float


class Track:
    """One fold's growing models, and their validation predictions at some of the rounds."""

    def __init__(self, trial: Trial, index: int, most_valid: int | None = None) -> None:
        assert isinstance(trial.learner, GrowingLearner)
        began = time.perf_counter()
        self.mould, jobs, valid = trial.prepare(index, most_valid)
        self._growths = [trial.learner.begin(job) for job in jobs]
        self._rows, self._metric = valid.shape[0], trial.problem.metric
        self._labels = trial.problem.labels.take(trial.splits[index].valid[:most_valid])
        self.checkpoints: dict[int, Checkpoint] = {}
        self.rounds = 0
        self.resumable = all(growth.resumable for growth in self._growths)
        self._eager = any(growth.eager for growth in self._growths)
        self.setup_seconds = time.perf_counter() - began
        self.growing_seconds = self.checkpoint_seconds = 0.0

    @property
    def round_seconds(self) -> float:
        return self.growing_seconds / max(self.rounds, 1)

    def foresee(self, rounds: int, clock: Clock, patience: int | None = None) -> None:
        began = time.perf_counter()
        watched = self.mould.heads.watched(self._labels) if self._eager else None
        for growth in self._growths:
            growth.foresee(Outlook(rounds, clock, patience, watched))
        overhead = sum(growth.overhead_seconds for growth in self._growths)
        self.setup_seconds += overhead
        self.growing_seconds += time.perf_counter() - began - overhead

    def reach(self, rounds: int, clock: Clock) -> bool:
        """Grow to `rounds`, or as near as time allows, and take a checkpoint there."""
        while self.rounds < rounds:
            late = self.rounds and clock.left < self.round_seconds + self.checkpoint_seconds
            if late and not self._eager:
                break
            began = time.perf_counter()
            if not all(growth.step() for growth in self._growths):
                break
            self.rounds += 1
            self.growing_seconds += time.perf_counter() - began
        if self.rounds and self.rounds not in self.checkpoints:
            self._take_checkpoint()
        return rounds in self.checkpoints

    def model(self, rounds: int) -> FoldModel:
        return self.mould.fill([growth.predictor(rounds) for growth in self._growths])

    def _take_checkpoint(self) -> None:
        began = time.perf_counter()
        parts = [growth.checkpoint() for growth in self._growths]
        scores = self.mould.heads.join(parts, self._rows)
        self.checkpoints[self.rounds] = Checkpoint(scores, self._loss(self._labels, scores))
        size = scores.nbytes + sum(growth.checkpoint_bytes for growth in self._growths)
        if len(self.checkpoints) > max(_FEWEST_CHECKPOINTS, _CHECKPOINT_BYTES // size):
            del self.checkpoints[oldest := min(self.checkpoints)]
            for growth in self._growths:
                growth.forget(oldest)
        self.checkpoint_seconds = time.perf_counter() - began

    def _loss(self, labels: Labels, scores: Scores) -> float:
        mass = len(labels) if labels.weight is None else float(labels.weight.sum())
        if not mass:
            return 0.0
        if labels.task is not Task.REGRESSION:
            # Smoother than AUC or accuracy, so the chosen round is less a matter of luck.
            return mass * cross_entropy(labels, scores)
        loss = self._metric.loss(self._metric.score(labels, scores))
        return mass * loss if math.isfinite(loss) else 0.0


def grow_folds(
    trial: Trial, schedule: Schedule, clock: Clock, report: Callable[[int, Scores], None]
) -> tuple[int, list[Scores], list[FoldModel]]:
    """The rounds used, each split's validation predictions, and the models to serve."""
    count, sizes = len(trial.problem.folds.splits), trial.sizes
    if trial.problem.folds.forward:
        sizes = [*sizes[:-1], round(1.3 * sizes[-1])]
    # Checkpoints are only for choosing a round, or for falling back on when time runs out.
    watched = schedule.patience is not None or clock.deadline is not None
    tracks: list[Track] = []
    for index in range(count):
        share = sizes[index] / sum(sizes[index:])
        if tracks:
            setup = tracks[-1].setup_seconds * sizes[index] / sizes[index - 1]
            if clock.left < setup:
                raise OutOfTime(2 * count * (setup + tracks[0].growing_seconds))
            tracks.append(_follow(trial, index, _common(tracks), clock.share(min(1.3 * share, 1))))
        else:
            tracks.append(_scout(trial, schedule, watched, clock.share(0.92 * share)))
        if not _common(tracks):
            raise OutOfTime(2 * count * (tracks[0].setup_seconds + tracks[0].growing_seconds))
        report(index, tracks[-1].checkpoints[_best(tracks, schedule)].scores)

    _extend(tracks, schedule, clock, refit=sum(sizes[count:]) / sizes[count - 1])
    rounds = _best(tracks, schedule)
    scores = [track.checkpoints[rounds].scores for track in tracks]
    if not trial.problem.folds.forward:
        return rounds, scores, [track.model(rounds) for track in tracks]
    tracks.clear()
    refit = _follow(trial, count, [rounds], clock)
    return rounds, scores, [refit.model(refit.rounds)]


def _scout(trial: Trial, schedule: Schedule, watched: bool, clock: Clock) -> Track:
    assert isinstance(trial.learner, GrowingLearner)
    track = Track(trial, 0)
    track.foresee(schedule.rounds, clock, schedule.patience)
    while not _finished([track], schedule):
        if not track.reach(_next(track.rounds, schedule) if watched else schedule.rounds, clock):
            useful = min(trial.learner.useful_rounds, schedule.rounds)
            if track.rounds < useful / 5 and clock.deadline is not None:
                needed = track.setup_seconds + useful * track.round_seconds
                raise OutOfTime(needed * sum(trial.sizes) / trial.sizes[0])
            break
    return track


def _follow(trial: Trial, index: int, stops: Sequence[int], clock: Clock) -> Track:
    track = Track(trial, index)
    track.foresee(stops[-1], clock)
    for stop in stops:
        if not track.reach(stop, clock):
            break
    return track


def _extend(tracks: Sequence[Track], schedule: Schedule, clock: Clock, refit: float) -> None:
    """`refit` is what a refit will cost afterwards, as a multiple of the last track's cost."""
    while all(track.resumable for track in tracks) and not _finished(tracks, schedule):
        stop = _next(_common(tracks)[-1], schedule)
        spare = clock.earlier(refit * (tracks[-1].setup_seconds + stop * tracks[-1].round_seconds))
        cost = sum(
            max(stop - track.rounds, 0) * track.round_seconds + track.checkpoint_seconds
            for track in tracks
        )
        if cost > spare.left or not all(track.reach(stop, spare) for track in tracks):
            return


def _next(rounds: int, schedule: Schedule) -> int:
    stop = 1
    while stop <= rounds:
        stop += 1 + stop // 8
    return min(stop, schedule.rounds)


def _common(tracks: Sequence[Track]) -> list[int]:
    return sorted(set.intersection(*(set(track.checkpoints) for track in tracks)))


def _pooled(tracks: Sequence[Track]) -> dict[int, float]:
    return {stop: sum(t.checkpoints[stop].loss for t in tracks) for stop in _common(tracks)}


def _best(tracks: Sequence[Track], schedule: Schedule) -> int:
    losses = _pooled(tracks)
    return max(losses) if schedule.patience is None else min(losses, key=losses.__getitem__)


def _finished(tracks: Sequence[Track], schedule: Schedule) -> bool:
    losses = _pooled(tracks)
    if not losses or schedule.patience is None:
        return schedule.rounds in losses
    least = min(losses.values())
    good_since = min(s for s, loss in losses.items() if loss <= least + _SMALLEST_GAIN * abs(least))
    return max(losses) >= min(schedule.rounds, 1.15 * good_since + schedule.patience)
