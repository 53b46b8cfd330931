"""Commands for working with models that are trained elsewhere."""

from pathlib import Path
from typing import Annotated

import typer

from ..reports.formats import number
from ..settings import Group, Settings
from .options import Json, observing, with_settings
from .terminal import say, say_next, show_frame, show_json, spread

_Revision = Annotated[
    str | None, typer.Option(metavar="LABEL", help="A label or number. Default: the current one.")
]


@with_settings(Group.EXPERIMENT)
def folds(
    settings: Settings,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: print as CSV.")] = None,
    revision: _Revision = None,
) -> None:
    """Write the fold of each row, to train your own models on the same folds.

    Example: stackyard folds --out folds.csv
    """
    from ..problem.writing import write_table
    from ..workflows import exchanging

    frame = exchanging.folds(settings.name, revision, tuple(settings.plugin))
    if out is None:
        show_frame(frame)
    else:
        write_table(frame, out)
        say(f"Wrote the folds of {len(frame):,} rows to {out}.")


@with_settings(Group.EXPERIMENT, Group.FILES)
def import_(
    settings: Settings,
    oof: Annotated[Path, typer.Argument(help="Out-of-fold predictions: CSV, Parquet or .npy.")],
    test: Annotated[Path | None, typer.Option(metavar="FILE", help="Its test predictions.")] = None,
    run_name: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="Default: the file's name.")
    ] = None,
    revision: _Revision = None,
    as_json: Json = False,
) -> None:
    """Take another model's out-of-fold predictions in as a run.

    Example: stackyard import oof_net.csv --test sub_net.csv --as my_net
    """
    with observing() as observer:
        from ..ensemble.outside import read_predictions
        from ..workflows import exchanging
        from ..workflows.inputs import read_options
        from ..workflows.preparing import default_name

        observer.stage(f"Importing {oof}")
        options = read_options(settings)
        entry = exchanging.log_oof(
            settings.name,
            run_name or default_name(oof).replace(" ", "_"),
            read_predictions(oof, options),
            read_predictions(test, options) if test else None,
            revision=revision,
            plugins=tuple(settings.plugin),
            observer=observer,
        )
    if as_json:
        show_json(entry)
        return
    folds = spread(entry.mean, entry.std)
    say(f"Imported {entry.name}: score {number(entry.score)}, and {folds} over folds.")
    say_next("ensemble", *(("--name", settings.name) if settings.name else ()))


@with_settings(Group.EXPERIMENT, "revisions", "runs", "exclude")
def export(
    settings: Settings,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write.")] = Path("exported"),
    parquet: Annotated[bool, typer.Option("--parquet", help="Write Parquet, not CSV.")] = False,
    as_json: Json = False,
) -> None:
    """Write OOF and test files for the runs named, or for each learner's best.

    Example: stackyard export --runs lightgbm-3,mlp --out predictions
    """
    with observing() as observer:
        from ..workflows import exchanging

        files = exchanging.export(settings, out, ".parquet" if parquet else ".csv", observer)
    if as_json:
        show_json({"files": files})
    else:
        say("\n".join(map(str, files)))


COMMANDS = (folds, import_, export)
