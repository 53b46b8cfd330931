"""Commands that combine predictions."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ..problem.errors import StackyardError
from ..reports.formats import number, signed
from ..settings import Group, Settings
from .options import Json, observing, with_settings
from .results import show_summary, signed_span
from .terminal import say, show_json, show_table, span, spread

_OF_THE_TRUTH = ("target", "task", "metric", "positive", "id", "weight")
_OF_FOLDS = ("folds", "seed", "group", "time_column", "fold_column")


@with_settings(Group.EXPERIMENT, Group.FILES, Group.ENSEMBLE, Group.METHOD, Group.OUTPUT, "seed")
def ensemble(
    settings: Settings,
    compare: Annotated[
        bool, typer.Option("--compare", help="Only show each learner's best and every method.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Build and register an ensemble from what is logged so far, also while workers run.

    Example: stackyard ensemble --method hill_climb --max-members 5
    """
    from ..workflows import ensembling

    if not compare:
        with observing() as observer:
            summary = ensembling.ensemble(settings, observer)
        show_summary(summary, as_json)
        return
    with observing() as observer:
        metric, rows = ensembling.compare_methods(settings, observer)
    if as_json:
        show_json({"metric": metric, "rows": rows})
        return
    show_table(
        ["", f">{metric}", ">over folds", ">gain", ">95% interval", ">members", ">seconds"],
        (
            [
                *(row.name, number(row.score), spread(row.fold_mean, row.fold_std)),
                *(signed(row.gain), signed_span(row.gain_interval)),
                *(row.members, f"{row.seconds:.2f}"),
            ]
            for row in rows
        ),
    )
    say("All scores are cross-fitted. Gains are over `best`, the best single model.")


@with_settings(
    Group.FILES,
    Group.METHOD,
    *_OF_THE_TRUTH,
    *_OF_FOLDS,
    "out",
    "sample_submission",
    from_file=False,
)
def blend(
    settings: Settings,
    oof: Annotated[list[str], typer.Argument(help="OOF files, or pairs written as OOF=TEST.")],
    truth: Annotated[Path, typer.Option(metavar="FILE", help="The table with the true labels.")],
    test: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A test file for each OOF file, in order. Repeatable."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Combine prediction files, with no workspace. oof29.csv pairs with sub29.csv or test29.csv.

    Example: stackyard blend oof*.csv --truth train.csv --target churned --out blend.csv
    """
    with observing() as observer:
        from ..workflows.blending import blend_files
        from ..workflows.inputs import make_recipe, problem_spec, read_options

        in_order = _weights_in_order(settings)
        observer.stage(f"Blending {len(oof)} files")
        done = blend_files(
            oof,
            truth,
            problem_spec(settings),
            make_recipe(replace(settings, weights=()) if in_order else settings),
            tests=test or (),
            out=settings.out,
            sample_submission=settings.sample_submission,
            weights=in_order,
            options=read_options(settings),
        )
        for warning in done.result.warnings:
            observer.warn(warning)
    summary = done.summary()
    if as_json:
        show_json(summary)
        return
    interval = f"95% interval {span(summary['interval'])}"
    say(f"{summary['metric']} {number(summary['score'])} (cross-fitted, {interval})", "bold")
    say(f"Best single model {number(summary['best_single'])}")
    say(f"On the rows that fitted it, which flatters: {number(summary['fitted_score'])}", "dim")
    used = [(name, weight) for name, weight in summary["weights"].items() if weight != 0]
    say(f"{summary['method']} of {len(used)} of the {len(oof)} files:")
    weights = summary["weights"]
    names = sorted(summary["scores"], key=lambda name: -abs(weights.get(name, 0) or 0))
    show_table(
        ["file", ">weight", f">own {summary['metric']}"],
        (
            [
                name,
                "" if weights.get(name) is None else f"{weights[name]:.3f}",
                number(summary["scores"][name]),
            ]
            for name in names
        ),
    )
    for note in summary["notes"]:
        say(note)
    if done.out:
        say(f"Wrote {done.n_rows:,} rows to {done.out}.")


def _weights_in_order(settings: Settings) -> list[float] | None:
    """Bare numbers, one for each file, in place of NAME=WEIGHT pairs."""
    if not settings.weights or any("=" in text for text in settings.weights):
        return None
    try:
        return [float(text) for text in settings.weights]
    except ValueError:
        raise StackyardError("--weights takes a number for each file, such as 0.7,0.3.") from None


COMMANDS = (ensemble, blend)
