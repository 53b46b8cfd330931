"""The one cross-validation loop, for trials and for retraining."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import NamedTuple

import numpy as np

from ..problem.errors import StackyardError
from ..problem.features import Features
from ..problem.labels import Scores
from ..problem.problem import Problem
from .base import DirectLearner, GrowingLearner, Learner
from .catalogue import get_learner
from .clock import Clock, OutOfTime
from .config import Config, Limits
from .fitting import Schedule
from .growing import grow_folds
from .member import FoldModel, Member
from .pacing import fewest_rows, paced
from .threads import limited_threads
from .tokens import counted
from .trial import Trial, counted_features

__all__ = ["CVResult", "OutOfTime", "cross_validate"]

_TIMED_ROWS = 512
_GRACE_SECONDS = 0.2


@dataclass(frozen=True)
class Speed:
    """On one core: for a row alone, for each row of a batch, and before the first of all."""

    latency_ms: float
    batch_row_ms: float
    load_seconds: float


@dataclass(frozen=True, eq=False)
class CVResult:
    """`config` is as really used: running it again with no deadline gives the same `oof`."""

    config: Config
    oof: Scores
    fold_scores: tuple[float, ...]
    score: float
    fit_seconds: float
    predict_seconds: float
    speed: Speed
    member: Member


def cross_validate(
    problem: Problem,
    config: Config,
    limits: Limits = Limits(),  # noqa: B008 (frozen)
    on_fold: Callable[[int, float], None] | None = None,
    learner: Learner | None = None,
) -> CVResult:
    """Fit `config` on every split, cut short if the deadline demands it.

    `on_fold(index, score)` may raise to prune. While a stopping round is still being chosen, its
    score is at the best round of the folds so far, and may differ a little from the final one.
    """
    began = time.perf_counter()
    learner = learner or get_learner(config.learner)
    if reason := learner.unsuitable(problem):
        raise StackyardError(f"{learner.name} does not suit this table: {reason}.")
    rows = learner.row_limit(problem, config)
    config = replace(config, view=learner.view_of(problem, config), rows=rows)
    # Scoring comes after the last fit, and has to end by the deadline too.
    scoring = 3e-7 * len(problem.labels) * problem.labels.n_outputs
    clock = Clock(limits.deadline, limits.lost).earlier(scoring)
    if clock.left <= 0:
        raise OutOfTime(learner.estimate_seconds(problem, config))
    for module in learner.imports:
        import_module(module)

    with warnings.catch_warnings(action="ignore"), limited_threads(limits.threads):
        trial = Trial(problem, counted_features(problem, clock), learner, config, limits.threads)
        trial = replace(trial, config=paced(trial, clock, limits.adapt))
        config, scores, models, predicting = _fit(trial, clock, on_fold)
        fitted = time.perf_counter()
        member = Member(learner.name, learner.libraries, tuple(models))
        oof, scored = _assemble(problem, scores), problem.folds.scored
        if not np.isfinite(oof[scored]).all():
            raise StackyardError(f"{learner.name} predicted NaN or infinity with {config.point}.")
        fold_scores = tuple(_fold_score(problem, *fold) for fold in enumerate(scores))
        score = problem.metric.score(problem.labels.take(scored), oof[scored])
        speed = _speed(problem, member)
    predict_seconds = predicting + time.perf_counter() - fitted
    fit_seconds = fitted - began - predicting
    return CVResult(config, oof, fold_scores, score, fit_seconds, predict_seconds, speed, member)


class _Fitted(NamedTuple):
    config: Config
    scores: list[Scores]
    models: list[FoldModel]
    predict_seconds: float


def _fit(trial: Trial, clock: Clock, on_fold: Callable[[int, float], None] | None) -> _Fitted:
    """Start again on fewer rows if the first fold shows that the forecast was too hopeful."""
    reported = []

    def report(index: int, scores: Scores) -> None:
        reported.append(index)
        if on_fold is not None:
            on_fold(index, _fold_score(trial.problem, index, scores))

    fit = _grow_folds if isinstance(trial.learner, GrowingLearner) else _fit_folds
    fewest = fewest_rows(trial)
    while True:
        before = clock.left
        try:
            return fit(trial, clock, report)
        except OutOfTime as late:
            rows = int(max(trial.sizes) * min(0.5 * clock.left / late.needed_seconds, 0.6))
            if reported or rows < fewest or clock.left < before / 2:
                raise
        trial = replace(trial, config=replace(trial.config, rows=rows))


def _grow_folds(trial: Trial, clock: Clock, report: Callable[[int, Scores], None]) -> _Fitted:
    assert isinstance(trial.learner, GrowingLearner)
    config = trial.config
    schedule = Schedule(config.rounds) if config.rounds else trial.learner.schedule(config.params)
    # The rest of the time is for turning the grown models into plain data.
    sooner = clock.earlier(0.06 * max(clock.left, 0))
    rounds, scores, models = grow_folds(trial, schedule, sooner, report)
    return _Fitted(replace(config, rounds=rounds), scores, models, 0.0)


def _fit_folds(trial: Trial, clock: Clock, report: Callable[[int, Scores], None]) -> _Fitted:
    assert isinstance(trial.learner, DirectLearner)
    scores, models, predicting = [], [], 0.0
    sizes, pace = trial.sizes, float("inf")
    for index, split in enumerate(trial.splits):
        began = time.perf_counter()
        mould, jobs, valid = trial.prepare(index)
        models.append(mould.fill([trial.learner.fit(job) for job in jobs]))
        fitted = time.perf_counter()
        if len(split.valid):
            scores.append(models[-1].predict_matrix(valid))
        predicting += time.perf_counter() - fitted
        # The fastest fold sets the pace, since the first one also warms the libraries up.
        pace = min(pace, (time.perf_counter() - began) / sizes[index])
        if (rest := pace * sum(sizes[index + 1 :])) and rest > clock.left + _GRACE_SECONDS:
            raise OutOfTime(pace * sum(sizes))
        if len(split.valid):
            report(index, scores[-1])
    served = models[-1:] if trial.problem.folds.forward else models
    return _Fitted(trial.config, scores, served, predicting)


def _fold_score(problem: Problem, index: int, scores: Scores) -> float:
    return problem.metric.score(problem.labels.take(problem.folds.splits[index].valid), scores)


def _assemble(problem: Problem, scores: list[Scores]) -> Scores:
    total = np.zeros((len(problem.labels), problem.labels.n_outputs))
    times = np.zeros((len(problem.labels), 1))
    for split, part in zip(problem.folds.splits, scores, strict=True):
        total[split.valid] += part
        times[split.valid] += 1
    return (total / np.where(times > 0, times, np.nan)).astype(np.float32)


def _speed(problem: Problem, member: Member) -> Speed:
    """Timed on one fold model, since the others are alike and waking each one takes time."""
    one, scored = replace(member, models=member.models[:1]), problem.folds.scored

    def timed(features: Features) -> float:
        began = time.perf_counter()
        features = counted(features)  # Once for all the folds.
        shared = time.perf_counter()
        one.predict(features, threaded=False)
        return shared - began + (time.perf_counter() - shared) * len(member.models)

    row, batch = (problem.features.take(scored[:count]) for count in (1, _TIMED_ROWS))
    waking, *awake = (timed(row) for _ in range(3))
    each = max(timed(batch) - min(awake), 0) / len(batch)
    return Speed(1000 * min(awake), 1000 * each, max(waking - min(awake), 0))
