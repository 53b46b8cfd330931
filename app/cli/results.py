"""Printing what several commands report."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

from ..reports.formats import counted, duration, number, signed
from .terminal import console, say, say_next, show_json, show_table, span, table

if TYPE_CHECKING:
    from rich.table import Table

    from ..studies.progress import Progress
    from ..workflows.summaries import Scored, Status, Summary

_MOST_MEMBERS_SHOWN = 10


def headline(progress: Progress) -> str:
    trials, workers = progress.trials, len(progress.workers)
    parts = [f"{counted(trials.finished, 'trial')} done, {trials.running} running"]
    parts.append(counted(workers, "worker"))
    if progress.trials_left is not None:
        parts.append(f"{progress.trials_left} to start")
    if progress.seconds_left is not None:
        parts.append(f"{duration(progress.seconds_left)} left")
    return ", ".join(parts)


def learner_table(progress: Progress, metric: str) -> Table:
    return table(
        ["learner", f">best {metric}", ">complete", ">pruned", ">failed", ">running"],
        (
            [each.learner, number(each.best_score), *vars(each.trials).values()]
            for each in progress.learners
        ),
    )


def show_status(status: Status, as_json: bool) -> None:
    progress = status.progress
    if as_json:
        about = {"name": status.name, "revision": status.revision, "metric": status.metric}
        show_json(about | asdict(progress))
        return
    say(f"{status.name}, revision {status.revision}: {headline(progress)}", "bold")
    if progress.learners:
        console().print(learner_table(progress, status.metric))
    for each in progress.learners:
        if each.last_error:
            say(f"{each.learner} failed: {each.last_error}", "yellow")
    if progress.workers:
        say("Workers: " + ", ".join(f"{each.host}:{each.pid}" for each in progress.workers))


def show_summary(summary: Summary, as_json: bool) -> None:
    if as_json:
        show_json(summary)
        return
    say(_score_line(summary, summary.metric), "bold")
    say(
        f"Best single model {number(summary.best_single)}, scored the same way; "
        f"gain {signed(summary.gain)} ({signed_span(summary.gain_interval)})"
    )
    if summary.scored_on == "holdout":
        say(f"Cross-fitted, on the other rows: {number(summary.cross_fitted_score)}")
    else:
        say(f"On the rows that fitted it, which flatters: {number(summary.fitted_score)}", "dim")
    if like := summary.like:
        say(f"Gain over {like.against}: {signed(like.gain)} ({signed_span(like.interval)})")
    if summary.label_scores:
        say(", ".join(f"{name} {number(score)}" for name, score in summary.label_scores.items()))
    say(f"{_members_line(summary)}, from {counted(summary.trials, 'trial')}:")
    shown = summary.members[:_MOST_MEMBERS_SHOWN]
    rows = [[m.name, "" if m.weight is None else f"{m.weight:.3f}", number(m.score)] for m in shown]
    if hidden := len(summary.members) - len(shown):
        rows.append([f"and {hidden} more", "", ""])
    show_table(["member", ">weight", f">own {summary.metric}"], rows)
    if wide := summary.out:
        say(f"With the runs that the registered model cannot run, {_members_line(wide)}:")
        say(_score_line(wide, summary.metric), "bold")
    for failure in summary.failures:
        first_line = failure.error.partition("\n")[0]
        count = counted(failure.trials, "trial")
        say(f"{failure.learner} failed in {count}: {first_line}", "yellow")
    for note in summary.notes:
        say(note)
    if summary.version is not None:
        say(f"Registered {summary.model_uri} as @challenger.")
        say_next("promote", "--name", summary.name)


def _score_line(scored: Scored, metric: str) -> str:
    interval = f"95% interval {span(scored.interval)}"
    return f"{metric} {number(scored.score)} ({scored.scored_on}, {interval})"


def _members_line(scored: Scored) -> str:
    return f"{counted(len(scored.members), 'member')} ({scored.recipe})"


def signed_span(interval: tuple[float, float]) -> str:
    return f"{signed(interval[0])} to {signed(interval[1])}"
