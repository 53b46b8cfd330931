"""Commands that only look."""

from typing import Annotated

import typer

from ..reports.formats import number
from ..settings import Settings
from .options import Json, observing, with_settings
from .results import show_status
from .terminal import say, show_json, show_table, spread

_SHOWN_BY_DEFAULT = 20
_IN_JSON_BY_DEFAULT = 1000


@with_settings("name")
def status(settings: Settings, as_json: Json = False) -> None:
    """Show workers, trials, each learner's best score, and what is left.

    Example: stackyard status --json
    """
    from ..workflows import inspecting

    show_status(inspecting.status(settings.name), as_json)


@with_settings("name", "revisions")
def leaderboard(
    settings: Settings,
    top: Annotated[
        int | None,
        typer.Option(min=0, help="How many runs; 0 for all. Default: 20, or 1000 with --json."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Rank the finished runs, with their mean and standard deviation over folds.

    Example: stackyard leaderboard --revisions all
    """
    from ..workflows import inspecting

    if top is None:
        top = _IN_JSON_BY_DEFAULT if as_json else _SHOWN_BY_DEFAULT
    board = inspecting.leaderboard(settings, top or None)
    if as_json:
        show_json(board)
        return
    show_table(
        [">#", "run", f">{board.metric}", ">over folds", "revision", ">fit (s)", "view"],
        (
            [
                *(rank, run.name, number(run.score), spread(run.mean, run.std), run.revision),
                *(f"{run.fit_seconds:.1f}", run.params.get("view")),
            ]
            for rank, run in enumerate(board.runs, 1)
        ),
    )
    if not board.runs:
        say("No trial has finished yet.")
    if board.left_out:
        say(f"Left out, having other rows, folds or metric: revision {', '.join(board.left_out)}.")


@with_settings("name")
def ui(
    settings: Settings,
    port: Annotated[int | None, typer.Option(help="Default: 5000, or any that is free.")] = None,
) -> None:
    """Serve the MLflow UI on this machine, and print a link to the experiment's runs.

    Example: stackyard ui --port 8080
    """
    from ..workflows.browsing import browse

    with observing() as observer:

        def show(link: str, serving: bool) -> None:
            observer.close()
            print(link, flush=True)
            if serving:
                say("Press Ctrl-C to stop.", stderr=True)

        browse(settings.name, port, observer, show)


COMMANDS = (status, leaderboard, ui)
