"""The report's sections on tuning: the leaderboard, time, and parameters."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes

from ..learners.config import Config
from ..learners.space import VIEW, Params
from ..tracking.revisions import Revision
from ..tracking.runs import Run
from ..tracking.trials import IMPORTED, LEARNER, TrialRun
from .answer import better
from .charts import GREY, INK, MORE_COLOURS, chart
from .formats import brief, clipped, counted, duration, number, percent
from .page import Bar, Cell, Grid, Key, Panel, Section, Tagged, bars

_LEADERS = 10
_LONGEST_PAUSE = 60.0
_MOST_VECTOR_POINTS = 300
_ALWAYS_DRAWN = 10
_MOST_TRIALS_COMPARED = 200
_MOST_PARAMETERS = 6


@dataclass(frozen=True, eq=False)
class History:
    """`stopped` holds the runs of pruned and failed trials, or is None if they were not read."""

    revision: Revision
    finished: Sequence[TrialRun]
    stopped: Sequence[Run] | None = None

    @cached_property
    def ranked(self) -> list[TrialRun]:
        sign = -1 if self.revision.greater_is_better else 1
        return sorted(self.finished, key=lambda trial: (sign * score_of(trial), trial.run.name))

    @cached_property
    def by_learner(self) -> dict[str, list[TrialRun]]:
        """The best learner first, and each one's best trial."""
        grouped = defaultdict(list)
        for trial in self.ranked:
            grouped[trial.learner].append(trial)
        return dict(grouped)

    @cached_property
    def timeline(self) -> list[tuple[float, TrialRun]]:
        """Each tuned trial with the seconds until it ended, not counting long pauses."""
        tuned = [trial for trial in self.finished if trial.learner != IMPORTED]
        runs = sorted([*(t.run for t in tuned), *(self.stopped or ())], key=lambda run: run.started)
        elapsed: dict[str, float] = {}
        skipped = busy_until = 0.0
        for run in runs:
            if run.started - busy_until > _LONGEST_PAUSE:
                skipped += run.started - busy_until
            busy_until = max(busy_until, run.started + _seconds(run))
            elapsed[run.id] = run.started + _seconds(run) - skipped
        return sorted(((elapsed[t.run.id], t) for t in tuned), key=lambda pair: pair[0])

    @property
    def time_unit(self) -> tuple[str, float]:
        last = self.timeline[-1][0]
        return (
            ("hours", 3600) if last > 10_800 else ("minutes", 60) if last > 300 else ("seconds", 1)
        )

    @property
    def score_label(self) -> str:
        return f"{clipped(self.revision.metric, 24)} ({better(self.revision.greater_is_better)})"


def score_of(trial: TrialRun) -> float:
    return trial.run.metrics["score"]


def point_of(trial: TrialRun) -> Params:
    """The parameters that the sampler asked for."""
    return Config.from_json(trial.config_asked).point if trial.config_asked else {}


def _seconds(run: Run) -> float:
    return (run.ended or run.started) - run.started


def leaderboard(history: History, members: Collection[str]) -> Section:
    """`members` are run ids."""
    leaders = {trials[0].run.id for trials in history.by_learner.values()}
    varied_by_learner = {name: _varied(trials) for name, trials in history.by_learner.items()}
    rows = []
    for rank, trial in enumerate(history.ranked, 1):
        if rank <= _LEADERS or trial.run.id in leaders:
            result, folds = trial.result, np.ma.masked_invalid(trial.result.fold_scores)
            mean, deviation = (float(np.ma.filled(v, np.nan)) for v in (folds.mean(), folds.std()))
            point, varied = point_of(trial), varied_by_learner[trial.learner]
            settings = ", ".join(f"{k}={_value(v)}" for k, v in point.items() if k in varied)
            rows.append(
                (
                    str(rank),
                    Tagged(trial.run.name, "member" if trial.run.id in members else ""),
                    number(result.score),
                    f"{number(mean)} ± {brief(deviation, 2)}",
                    "-" if trial.learner == IMPORTED else duration(result.fit_seconds),
                    str(point.get(VIEW, "")),
                    clipped(settings, 300),
                )
            )
    scores = (f">{history.revision.metric}", ">Over folds")
    headers = (">#", "Run", *scores, ">Fit", "View", "Parameters that were varied")
    caption = (
        "Scores are out of fold, with the mean and standard deviation over folds. The top score "
        "is a little too good, because it was picked for being the best."
    )
    if len(rows) < len(history.ranked):
        caption += (
            f" Shown: the best {_LEADERS} of {len(history.ranked):,}, and each learner's best."
        )
    return Section(
        "Leaderboard", "", [Panel("Single models", caption, Grid(headers, rows), span=6)]
    )


def _varied(trials: Sequence[TrialRun]) -> set[str]:
    first, *others = map(point_of, trials[:_MOST_TRIALS_COMPARED])
    return {name for point in others for name, _ in point.items() ^ first.items()} - {VIEW}


def trials_over_time(history: History) -> Panel:
    unit, size = history.time_unit
    times = np.array([seconds for seconds, _ in history.timeline]) / size
    scores = np.array([score_of(trial) for _, trial in history.timeline])
    learners = np.array([trial.learner for _, trial in history.timeline])
    names = [name for name in history.by_learner if name != IMPORTED]
    colours = dict.fromkeys(names, GREY) | dict(zip(names, MORE_COLOURS, strict=False))
    sign = 1 if history.revision.greater_is_better else -1
    best = sign * np.maximum.accumulate(sign * scores)
    # A few terrible trials would squeeze all the others into a line.
    behind = sign * (best[-1] - scores)
    shown = behind <= max(3 * np.quantile(behind, 0.75), np.sort(behind)[:_ALWAYS_DRAWN][-1])

    def draw(axes: Axes) -> None:
        shades = [colours[name] for name in learners[shown]]
        many = len(times) > _MOST_VECTOR_POINTS
        axes.scatter(times[shown], scores[shown], 10 if many else 22, shades, lw=0, rasterized=many)
        limits = axes.get_ylim()
        axes.step(times, best, where="post", color=INK, lw=1.1, zorder=0.9)
        axes.set(xlim=(0, None), ylim=limits)

    caption = "Each dot is a finished trial. Pauses of over a minute are not counted."
    if hidden := int((~shown).sum()):
        caption += f" Off the scale: {counted(hidden, 'poor trial')}."
    legend = [Key("best so far", INK), *(Key(name, colour) for name, colour in colours.items())]
    drawn = chart(draw, f"Tuning time ({unit})", history.score_label, 3)
    return Panel("Trials against wall time", caption, chart=drawn, legend=legend)


def time_per_learner(history: History, span: int) -> Panel:
    spent: dict[str, list[float]] = defaultdict(list)
    for run in [*(trial.run for _, trial in history.timeline), *(history.stopped or ())]:
        spent[run.tags[LEARNER]].append(_seconds(run))
    names = sorted(spent, key=lambda name: -sum(spent[name]))
    totals = [sum(spent[name]) for name in names]
    rows: list[tuple[Cell, ...]] = []
    for name, bar in zip(names, bars(totals, list(map(duration, totals))), strict=True):
        done = history.by_learner.get(name, [])
        stopped = [] if history.stopped is None else [f"{len(spent[name]) - len(done):,}"]
        best = number(score_of(done[0]) if done else None)
        rows.append((name, bar, f"{len(done):,}", *stopped, best))
    stopped = [] if history.stopped is None else [">Pruned or failed"]
    headers = ("Learner", "Time", ">Finished", *stopped, f">Best {history.revision.metric}")
    which = "finished trials" if history.stopped is None else "all trials"
    caption = f"The time of {which}, summed over workers."
    return Panel("Time spent per learner", caption, Grid(headers, rows), span=span)


def parameters(history: History, importances: Mapping[str, Mapping[str, float]]) -> Section:
    panels = []
    for learner, shares in importances.items():
        trials = history.by_learner[learner]
        best = point_of(trials[0])
        rows = [
            (name, Bar(percent(round(share, 2)), share), _value(best.get(name, "-")))
            for name, share in list(shares.items())[:_MOST_PARAMETERS]
        ]
        grid = Grid(("Parameter", "Importance", ">Best trial"), rows)
        panels.append(Panel(learner, f"From {counted(len(trials), 'trial')}.", grid))
    lead = (
        "How far each parameter's values in the best trials differ from those in all trials "
        "(PED-ANOVA). With a few dozen trials, read it as a hint."
    )
    return Section("Parameter importance", lead, panels)


def _value(value: object) -> str:
    return brief(value, 3) if isinstance(value, float) else clipped(value, 24)
