"""The ensemble that each share of the tuning time would have given."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from matplotlib.axes import Axes

from ..ensemble.bootstrap import Interval, paired_gain
from ..ensemble.building import estimate_seconds
from ..ensemble.candidates import Candidate
from ..ensemble.evaluation import evaluated_rows, held_out_prediction
from ..ensemble.fitting import Fitter, one_blas_thread
from ..ensemble.pulling import Pulled, Puller
from ..ensemble.recipe import Recipe
from ..problem.folds import Folds, Split
from ..problem.labels import Rows, Scores
from ..problem.problem import Outline
from .charts import BLUE, GREY, chart
from .formats import signed
from .page import Key, Panel
from .sampling import sample_rows
from .search import History

# The most telling first, since those at the end are dropped when time runs out.
_SHARES_OF_TIME = (1, 0.5, 0.25, 0.75, 0.125, 0.0625)
_FEWEST_ROWS = 2_000
_FEWEST_TRIALS_TO_TELL = 20


@dataclass(frozen=True)
class Point:
    """`later_gain` is what the rest of the time added to the ensemble's score."""

    seconds: float
    single: float
    ensemble: float
    later_gain: float
    later_interval: Interval


@dataclass(frozen=True)
class Growth:
    method: str
    trials: int
    points: tuple[Point, ...]
    half_time: Point | None
    rows: str

    @property
    def verdict(self) -> str:
        if self.half_time is None:
            return "Too few trials had finished by half time to tell."
        gain, (low, high) = self.half_time.later_gain, self.half_time.later_interval
        change = f"{signed(gain)} (95% interval {signed(low)} to {signed(high)})"
        if low > 0:
            return f"Probably. The second half of the time still gained {change}."
        answer = "No sign of it."
        if self.trials < _FEWEST_TRIALS_TO_TELL:
            answer = f"Hard to say from {self.trials} trials."
        if low == high == 0:
            return f"{answer} The second half of the time did not change the ensemble's score."
        return f"{answer} The gain from the second half of the time was {change}."


def measure_growth(history: History, outline: Outline, method: str, seconds: float) -> Growth:
    """Cross-fit `method` and `best` on the trials that had finished at several moments."""
    deadline, metric, timeline = time.monotonic() + seconds, outline.metric, history.timeline
    rows = _affordable_rows(outline, len(timeline), Recipe(method), seconds / len(_SHARES_OF_TIME))
    labels, folds, puller = outline.labels.take(rows), _folds_of(outline, rows), Puller(outline)
    candidates = [
        _on_rows(puller.candidate(Pulled(trial.run.id, trial, True)), rows) for _, trial in timeline
    ]
    ends = [end for end, _ in timeline]
    counts = [int(np.searchsorted(ends, share * ends[-1], "right")) for share in _SHARES_OF_TIME]
    points: dict[int, Point] = {}
    with one_blas_thread():
        for count in filter(None, dict.fromkeys(counts)):
            if len(points) >= 2 and time.monotonic() > deadline:
                break
            fitter = Fitter(candidates[:count], labels, metric, folds)
            truth = labels.take(evaluated_rows(fitter))
            pair = [held_out_prediction(fitter, Recipe(name)) for name in ("best", method)]
            scores = [metric.score(truth, each.scores, each.decisions) for each in pair]
            # As when registering, `auto` gives way to a single model that beats it.
            kept = int(method != "auto" or metric.loss(scores[1]) <= metric.loss(scores[0]))
            if not points:
                final = pair[kept]
            later = paired_gain(metric, truth, final, pair[kept], 0)
            points[count] = Point(ends[count - 1], scores[0], scores[kept], *later)
    sampled = len(rows) < len(outline.folds.scored)
    used = f"{'a random ' * sampled}{len(truth):,} rows"
    in_order = tuple(point for _, point in sorted(points.items()))
    return Growth(method, len(timeline), in_order, points.get(counts[1]), used)


def _affordable_rows(outline: Outline, n_candidates: int, recipe: Recipe, seconds: float) -> Rows:
    rows = scored = outline.folds.scored
    while len(rows) > _FEWEST_ROWS and seconds < estimate_seconds(
        n_candidates, outline.labels, _folds_of(outline, rows), recipe
    ):
        rows = scored[sample_rows(len(scored), max(len(rows) // 2, _FEWEST_ROWS))]
    return rows


def _folds_of(outline: Outline, rows: Rows) -> Folds:
    """The same splits, numbered within `rows`."""
    place = np.full(len(outline.labels), -1)
    place[rows] = np.arange(len(rows))

    def within(part: Rows) -> Rows:
        return np.asarray(place[part][place[part] >= 0])

    splits = (Split(within(s.train), within(s.valid), s.repeat) for s in outline.folds.splits)
    return Folds(tuple(splits), forward=outline.folds.forward)


def _on_rows(candidate: Candidate, rows: Rows) -> Candidate:
    def load(whole: Callable[[], Scores]) -> Scores:
        return whole()[rows]

    return replace(candidate, load_oof=cache(partial(load, candidate.load_oof)))


def growth_panel(history: History, growth: Growth) -> Panel:
    unit, size = history.time_unit
    times = [point.seconds / size for point in growth.points]
    sign = 1 if history.revision.greater_is_better else -1
    ends = growth.points[-1].ensemble - sign * np.array([p.later_interval for p in growth.points])

    def draw(axes: Axes) -> None:
        axes.plot(times, [point.single for point in growth.points], "o-", color=GREY, ms=7)
        axes.plot(times, [point.ensemble for point in growth.points], "o-", color=BLUE, ms=4)
        axes.vlines(times, *ends.T, color=BLUE, lw=1, alpha=0.5)
        axes.set_xlim(left=0)

    return Panel(
        "Had tuning stopped earlier",
        f"The method {growth.method} with its default options, and the best single model, from the "
        f"trials finished by then. Cross-fitted, on {growth.rows}. Bars are 95% intervals of "
        "the difference from the last point.",
        chart=chart(draw, f"Tuning time ({unit})", history.score_label, 3),
        legend=[Key("ensemble", BLUE), Key("best single model", GREY)],
    )
