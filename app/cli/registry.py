"""Commands on registered models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..reports.formats import number
from ..settings import Group, Settings
from .options import Json, observing, with_settings
from .terminal import say, say_next, show_frame, show_json, show_table

if TYPE_CHECKING:
    from ..workflows.promoting import Promotion

_REFUSED = 3
_MOST_MEMBERS_SHOWN = 4

_DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen; change nothing.")]
_Model = Annotated[
    str | None,
    typer.Option(metavar="NAME@ALIAS", help="Default: the champion, else the challenger."),
]


@with_settings("name")
def versions(settings: Settings, as_json: Json = False) -> None:
    """List the model's versions, and who promoted which.

    Example: stackyard versions --name churn
    """
    from ..workflows import promoting

    found = promoting.versions(settings.name)
    if as_json:
        show_json(found)
        return
    if not found.versions:
        say(f"'{found.name}' has no versions yet.")
        say_next("ensemble", *(("--name", settings.name) if settings.name else ()))
        return
    show_table(
        [">version", "aliases", "gate", "metric", ">score", "revision", "created", "members"],
        (
            [
                *(each.version, " ".join(f"@{alias}" for alias in each.aliases), each.gate),
                *(each.metric, number(each.score), each.revision, each.created[:10]),
                _members(each.members),
            ]
            for each in found.versions
        ),
    )
    if found.history:
        say()
        show_table(
            ["when", "who", ">from", ">to", "how"],
            ([m.at, m.by, m.previous, m.version, m.summary] for m in reversed(found.history)),
        )


def _members(names: tuple[str, ...]) -> str:
    rest = len(names) - _MOST_MEMBERS_SHOWN
    return ", ".join(names[:_MOST_MEMBERS_SHOWN]) + (f" and {rest} more" if rest > 0 else "")


@with_settings(Group.EXPERIMENT, Group.FILES, "weight", "group", "time_column")
def promote(
    settings: Settings,
    version: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Default: the challenger.")
    ] = None,
    on: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Labelled rows to compare the two on.")
    ] = None,
    require_gain: Annotated[
        bool, typer.Option("--require-gain", help="The gain's 95% interval must exclude zero.")
    ] = False,
    tolerance: Annotated[
        float, typer.Option(metavar="LOSS", help="Allow this loss, in the metric's units.")
    ] = 0.0,
    allow_new_columns: Annotated[
        bool, typer.Option("--allow-new-columns", help="Waive the check of the inputs, no other.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Promote whatever the gate says.")] = False,
    dry_run: _DryRun = False,
    as_json: Json = False,
) -> None:
    """Make the challenger the champion, if it passes the gate. A refusal exits with 3.

    Example: stackyard promote --name churn --on last_week.csv
    """
    with observing() as observer:
        from ..ensemble.gate import Policy
        from ..workflows import promoting

        policy = Policy(require_gain, tolerance, allow_new_columns, force)
        result = promoting.promote(
            settings, version, policy, on=on, dry_run=dry_run, observer=observer
        )
    if as_json:
        show_json(result)
    else:
        _show_promotion(result)
    if result.outcome == "refused":
        raise typer.Exit(_REFUSED)


def _show_promotion(result: "Promotion") -> None:
    for check in result.checks:
        waived = check.name in result.waived
        mark, style = ("waived", "yellow") if waived else ("FAILED", "red")
        mark, style = ("ok", "") if check.passed else (mark, style)
        say(f"{mark:<7}{check.name:<7}{check.detail}", style)
    subject = f"{result.name} version {result.version}"
    other = f"version {result.previous}"
    match result.outcome:
        case "unchanged":
            say(f"{subject} is the champion already.")
        case "passed":
            say(f"{subject} would be promoted. Nothing was changed.")
        case "refused":
            stays = f" The champion is still {other}." if result.previous else ""
            say(f"Refused {subject}.{stays} --force overrides the gate.", "red", stderr=True)
        case "promoted":
            say(f"Promoted {subject}" + (f", in place of {other}." if result.previous else "."))
            say_next("serve", "--model", f"{result.name}@champion")


@with_settings("name")
def rollback(settings: Settings, dry_run: _DryRun = False, as_json: Json = False) -> None:
    """Restore the previous champion. Repeat it to go further back.

    Example: stackyard rollback --name churn
    """
    from ..workflows import promoting

    result = promoting.rollback(settings.name, dry_run=dry_run)
    if as_json:
        show_json(result)
        return
    instead = f", in place of version {result.previous}" if result.previous else ""
    verb = "would be" if dry_run else "is"
    say(f"{result.name} version {result.version} {verb} the champion again{instead}.")
    say_next("rollback" if dry_run else "versions", "--name", settings.name or result.name)


@with_settings(Group.EXPERIMENT, Group.FILES)
def predict(
    settings: Settings,
    data: Annotated[Path, typer.Argument(help="The rows to predict.")],
    model: _Model = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: print as CSV.")] = None,
    sample_submission: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Follow its columns and row order.")
    ] = None,
) -> None:
    """Predict a file's rows with a registered model.

    Example: stackyard predict new.csv --model churn@champion --out predictions.csv
    """
    from dataclasses import replace

    with observing() as observer:
        from ..workflows.predicting import predict_file

        # Not from stackyard.toml, whose `out` holds the predictions for its own test rows.
        settings = replace(settings, out=out, sample_submission=sample_submission)
        predictions = predict_file(data, model, settings, observer)
    if out is None:
        show_frame(predictions)


@with_settings(Group.EXPERIMENT)
def serve(
    settings: Settings,
    model: _Model = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="There is no login, so widen it with care.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", help="0 takes any free port.")] = 8000,
    max_request_mb: Annotated[
        int, typer.Option(metavar="MB", min=1, help="A larger request gets 413.")
    ] = 32,
) -> None:
    """Answer MLflow's /invocations protocol, following the alias as it moves.

    Example: stackyard serve --model churn@champion --port 8000
    """
    with observing() as observer:
        from ..workflows import serving

        observer.close()  # A server's output is a log, with no spinner below it.
        serving.serve(model, settings, host, port, max_request_mb, observer)


@with_settings("name")
def gc(
    settings: Settings,
    all_fold_models: Annotated[
        bool,
        typer.Option("--all-fold-models", help="The best trials' too. They can be trained again."),
    ] = False,
    dry_run: _DryRun = False,
    as_json: Json = False,
) -> None:
    """Free the disk that beaten trials, failed runs and deleted runs take.

    Example: stackyard gc --dry-run
    """
    from rich.filesize import decimal

    with observing() as observer:
        from ..workflows.collecting import collect

        result = collect(
            settings.name, all_fold_models=all_fold_models, dry_run=dry_run, observer=observer
        )
    if as_json:
        show_json(result)
        return
    show_table(
        ["what", ">runs", ">size"], ([f.what, f.runs, decimal(f.bytes)] for f in result.freed)
    )
    verb = "Would free" if dry_run else "Freed"
    say(f"{verb} {decimal(result.bytes)} in {', '.join(result.experiments)}.")
    options = ["--name", settings.name] if settings.name else []
    if dry_run and result.bytes:
        say_next("gc", *options, *["--all-fold-models"] * all_fold_models)
    elif not all_fold_models:
        say_next("gc", *options, "--all-fold-models", "--dry-run")


COMMANDS = (versions, promote, rollback, predict, serve, gc)
