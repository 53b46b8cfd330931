"""Commands that run trials."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..problem.errors import StackyardError
from ..settings import Group, Settings
from ..settings_file import DEFAULT_FILE, write_settings_file
from . import STARTED
from .options import Json, observing, with_settings
from .results import show_status, show_summary
from .terminal import say, say_next

if TYPE_CHECKING:
    from ..studies.pool import Pool

_TUNING = (Group.EXPERIMENT, Group.FILES, Group.PROBLEM, Group.FOLDS, Group.SEARCH, Group.WORKERS)


def _pool(settings: Settings) -> "AbstractContextManager[Pool | None]":
    from ..studies.pool import Pool

    return nullcontext() if settings.workers == 0 else Pool(settings.threads)


@with_settings(*Group)
def run(settings: Settings, as_json: Json = False) -> None:
    """Tune, ensemble, register and predict, within one time limit.

    Example: stackyard run train.csv --target churned --time 2m --test test.csv --out p.csv
    """
    with _pool(settings) as pool, observing() as observer:
        from ..workflows import running

        summary = running.run(settings, pool, STARTED, observer)
    show_summary(summary, as_json)


@with_settings(*_TUNING, "test", "model_name", without=["like"])
def tune(settings: Settings, as_json: Json = False) -> None:
    """Create or continue an experiment, without ensembling. --workers 0 only creates it.

    Example: stackyard tune train.csv --target churned --trials 200
    """
    with _pool(settings) as pool, observing() as observer:
        from ..workflows import running

        status = running.tune(settings, pool, STARTED, observer)
    show_status(status, as_json)
    if not as_json:
        say_next(*(("ensemble", "--name") if pool else ("worker",)), status.name)


@with_settings(Group.EXPERIMENT, Group.WORKERS)
def worker(
    settings: Settings,
    experiment: Annotated[str | None, typer.Argument(help="The experiment's name.")] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Stay up, and serve whatever has trials or time left.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Join an experiment from any terminal or machine. It needs no data file.

    Example: stackyard worker churn --workers 4
    """
    if settings.workers == 0:
        raise StackyardError("A worker needs --workers of at least 1.")
    from ..studies.pool import Pool

    name = experiment or settings.name
    if wait:
        with observing() as observer:
            from ..workflows.working import serve_budgets

            serve_budgets(name, settings, observer)
    with Pool(settings.threads) as pool, observing() as observer:
        from ..workflows.working import join

        status = join(name, settings, pool, observer)
    show_status(status, as_json)


@with_settings(*Group, from_file=False)
def init(
    settings: Settings,
    file: Annotated[Path, typer.Option("--file", help="Where to write.")] = DEFAULT_FILE,
) -> None:
    """Write a commented stackyard.toml, with the given options filled in.

    Example: stackyard init train.csv --target churned --time 10m
    """
    with observing() as observer:
        from ..workflows.preparing import make_plan, read_problem

        make_plan(settings, read_problem(settings, observer), observer)
    write_settings_file(file, settings)
    say(f"Wrote {file}.")
    say_next("run", *(() if file == DEFAULT_FILE else ("--config", str(file))))


COMMANDS = (run, init, tune, worker)
