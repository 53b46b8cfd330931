"""Commands that write HTML pages."""

from pathlib import Path
from typing import Annotated

import typer

from ..reports.formats import counted
from ..settings import OPTIONS, Group, Settings
from .options import Json, observing, with_settings
from .terminal import say, say_next, show_json

_MOST_WARNINGS_SHOWN = 8

_Out = Annotated[Path, typer.Option("--out", metavar="FILE", help="The page to write.")]


@with_settings(Group.EXPERIMENT)
def report(
    settings: Settings,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME@ALIAS", help="Default: the champion, else the challenger."),
    ] = None,
    out: _Out = Path("report.html"),
    as_json: Json = False,
) -> None:
    """Write an experiment's report as one HTML file, and log it to MLflow.

    Example: stackyard report --model churn@challenger --out churn.html
    """
    with observing() as observer:
        from ..workflows import reporting

        done = reporting.report(settings, model, out.expanduser(), observer)
    if as_json:
        show_json(done)
        return
    say(done.verdict, "bold")
    if done.more_time:
        say(f"Would more time help? {done.more_time}")
    for omission in done.omissions:
        say(omission, "dim")
    say(f"Wrote {done.path}{', and logged it to MLflow' if done.run_id else ''}.")
    say_next("ui" if done.version else "ensemble", "--name", done.name)


@with_settings(
    *(Group.FILES, "data", "target", "task", "positive"),
    *("id", "drop", "text", "categorical", "test"),
)
def profile(settings: Settings, out: _Out = Path("profile.html"), as_json: Json = False) -> None:
    """Describe a table in one HTML file: columns, duplicates, correlations, leaks and drift.

    Example: stackyard profile train.csv --target churned --test test.csv
    """
    with observing() as observer:
        from ..workflows import profiling

        done = profiling.profile(settings, out.expanduser(), observer)
    if as_json:
        show_json(done)
        return
    for at, line in enumerate(done.summary):
        say(line, "" if at else "bold")
    for warning in done.warnings[:_MOST_WARNINGS_SHOWN]:
        say(warning, "yellow")
    if (hidden := len(done.warnings) - _MOST_WARNINGS_SHOWN) > 0:
        say(f"The page has {counted(hidden, 'more warning')}.", "yellow")
    say(f"Wrote {done.path}.")
    if not done.learnable:
        return
    targets = [word for name in settings.target or ("COLUMN",) for word in ("--target", name)]
    say_next("run", str(settings.data), *targets, *_problem_options(settings))


def _problem_options(settings: Settings) -> list[str]:
    """What was said about the table, so that `run` reads it the same way."""
    given = settings.given(Group.FILES, Group.PROBLEM)
    return [
        word
        for name, value in given.items()
        if name not in ("data", "target")
        for each in (value if isinstance(value, tuple) else (value,))
        for word in (OPTIONS[name].flag, str(each))
    ]


COMMANDS = (report, profile)
