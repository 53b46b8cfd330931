"""Commands on registered models."""

from pathlib import Path
from typing import Annotated

import typer

from ..settings import Group, Settings
from .options import Json, observing, with_settings
from .terminal import number, say, show_frame, show_json, show_table


@with_settings("name")
def versions(settings: Settings, as_json: Json = False) -> None:
    """List the model's versions.

    Example: stackyard versions --name churn
    """
    from ..tracking.registry import SCORE
    from ..workflows import promoting

    found = promoting.versions(settings.name)
    if as_json:
        show_json(found)
        return
    show_table(
        [">version", "aliases", ">score"],
        ([v.number, " ".join(v.aliases), number(float(v.tags.get(SCORE, "nan")))] for v in found),
    )


@with_settings("name")
def promote(settings: Settings, version: int | None = None) -> None:
    """Make the challenger the champion.

    Example: stackyard promote
    """
    from ..workflows import promoting

    say(f"Promoted {promoting.promote(settings.name, version)}.")


@with_settings(Group.EXPERIMENT, Group.FILES)
def predict(
    settings: Settings,
    data: Annotated[Path, typer.Argument(help="The rows to predict.")],
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME@ALIAS", help="Default: the champion, else the challenger."),
    ] = None,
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


COMMANDS = (versions, promote, predict)
