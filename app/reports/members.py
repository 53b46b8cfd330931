"""The report's section on the ensemble: weights, methods, the climb, and shared errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from ..problem.problem import Outline
from ..tracking.oof_files import OofFiles
from ..tracking.tracker import Tracker
from ..tracking.trials import OOF
from .answer import Answer
from .charts import BLUE, chart
from .formats import clipped, counted, number
from .page import Cell, Grid, Panel, Section, Shade, Tagged, bars
from .sampling import rows_used, sample_rows

_MOST_LISTED = 30
_MOST_CORRELATED = 10
_MOST_LABELLED_STEPS = 25
_MOST_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class SharedErrors:
    names: Sequence[str]
    correlation: NDArray[np.float64]
    rows: str


def shared_errors(answer: Answer, outline: Outline, tracker: Tracker) -> SharedErrors:
    """The correlation between the heaviest members' out-of-fold residuals."""
    members, scored = answer.members[:_MOST_CORRELATED], outline.folds.scored
    rows = scored[sample_rows(len(scored), _MOST_CELLS // outline.labels.n_outputs)]
    truth, files = outline.labels.take(rows).perfect_scores, OofFiles(outline)
    errors = [
        (files.read(tracker.run(member.run_id).fetch(OOF))[rows] - truth).ravel()
        for member in members
    ]
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = np.corrcoef(errors).astype(np.float64)
    names = [member.name for member in members]
    return SharedErrors(names, correlation, rows_used(len(rows), len(scored)))


def ensemble_section(answer: Answer, score_label: str, errors: SharedErrors | None) -> Section:
    panels = [_weights(answer), _methods(answer)]
    if len(answer.steps) > 1:
        panels.append(_climb(answer, score_label))
    if errors:
        panels.append(_correlation(errors))
    return Section("The ensemble", "", panels)


def _weights(answer: Answer) -> Panel:
    members = answer.members[:_MOST_LISTED]
    weights = bars(
        [member.weight or 0 for member in members],
        ["-" if member.weight is None else f"{member.weight:.3f}" for member in members],
    )
    rows = [(m.name, bar, number(m.score)) for m, bar in zip(members, weights, strict=True)]
    caption = "A weak member earns its place by making other mistakes than the rest."
    if members[0].weight is None:
        caption = "A non-linear stack has no weights."
    elif len(members) == 1:
        caption = "One model is used alone."
    if hidden := len(answer.members) - len(members):
        caption += f" Not listed: {counted(hidden, 'lighter member')}."
    headers = ("Member", "Weight", f">Own {answer.metric}")
    return Panel("Members and weights", caption, Grid(headers, rows))


def _methods(answer: Answer) -> Panel:
    if not answer.methods_tried:
        caption = (
            f"The method {answer.method} was not compared with others. "
            "To score them all, run stackyard ensemble --compare."
        )
        scores = [(answer.method, answer.score), ("best single model", answer.best_single)]
        grid = Grid(("Method", f">{answer.metric}"), [(n, number(s)) for n, s in scores])
        return Panel("Methods compared", caption, grid)
    rows = [
        (Tagged(tried.method, "chosen" if tried.chosen else ""), number(tried.score))
        for tried in answer.methods_tried
    ]
    caption = (
        "Auto takes the simplest method that is within noise of the best, or the best single "
        "model if that wins in the end. These scores come from its own inner folds: compare "
        "them with each other, not with the headline."
    )
    return Panel("Methods compared", caption, Grid(("Method", f">{answer.metric}"), rows))


def _climb(answer: Answer, score_label: str) -> Panel:
    steps, labelled = answer.steps, len(answer.steps) <= _MOST_LABELLED_STEPS

    def draw(axes: Axes) -> None:
        places = range(1, len(steps) + 1)
        axes.plot([step.score for step in steps], places, "o-", color=BLUE, ms=4)
        axes.invert_yaxis()
        if labelled:
            names = [f"{clipped(step.member, 28)} ({step.weight:.2f})" for step in steps]
            axes.set_yticks(places, names)

    height = max(2.2, 0.7 + 0.17 * min(len(steps), _MOST_LABELLED_STEPS))
    return Panel(
        "The climb's steps",
        "From the top, each step mixes in one model, at the share in brackets. These scores are "
        "on the rows that fitted the weights, so they flatter.",
        chart=chart(draw, score_label, "" if labelled else "Step", 3, height),
    )


def _correlation(errors: SharedErrors) -> Panel:
    values = errors.correlation
    # Good models' errors all correlate highly, so the shades cover only the range that occurs.
    least = min(float(np.nanmin(values, initial=1)), 0.95)
    depths = np.nan_to_num((values - least) / (1 - least)) * 0.85 + 0.05
    rows: list[Sequence[Cell]] = [
        (
            f"{row + 1}. {name}",
            *(
                Shade(f"{values[row, at]:.2f}", depths[row, at]) if at != row else Shade("", 0)
                for at in range(len(values))
            ),
        )
        for row, name in enumerate(errors.names)
    ]
    headers = ("Member", *(f"^{at + 1}" for at in range(len(values))))
    caption = (
        f"Pearson correlation of out-of-fold residuals for the {len(values)} heaviest members, on "
        f"{errors.rows}. Paler pairs have more to gain from each other."
    )
    return Panel("Correlation between members' errors", caption, Grid(headers, rows))
