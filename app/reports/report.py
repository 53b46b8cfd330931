"""The report of an experiment, put together from whatever could be measured."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from ..problem.labels import Labels, Prediction, Rows, Task
from ..problem.schema import Schema
from ..tracking.revisions import Revision
from . import search
from .answer import Answer, better
from .charts import chart
from .classification import MOST_CURVES, classification_panels
from .formats import clipped, counted, duration, number
from .growth import Growth, growth_panel
from .members import SharedErrors, ensemble_section
from .page import Card, Page, Section, template
from .permutation import Importance, importance_section
from .residuals import residual_panels
from .sampling import rows_used, sample_rows
from .search import History, score_of


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The truth beside predictions that did not see it, sampled from `available` rows."""

    labels: Labels
    prediction: Prediction
    available: int
    kind: str


@dataclass(frozen=True, eq=False)
class Findings:
    """Whatever is missing here is left off the page, and `omissions` say why."""

    history: History
    schema: Schema
    answer: Answer | None = None
    outcomes: Outcomes | None = None
    growth: Growth | None = None
    errors: SharedErrors | None = None
    importance: Importance | None = None
    parameters: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    omissions: tuple[str, ...] = ()


def cross_fitted_outcomes(
    labels: Labels, rows: Rows, prediction: Prediction, most_rows: int
) -> Outcomes:
    """`prediction` is for `rows` of `labels`. With many classes, fewer rows are taken."""
    outputs = labels.n_outputs
    most = min(most_rows, 4 * most_rows // min(outputs, MOST_CURVES), 20 * most_rows // outputs)
    kept = sample_rows(len(rows), most)
    sampled = Prediction(prediction.scores[kept], prediction.decisions[kept])
    return Outcomes(labels.take(rows[kept]), sampled, len(rows), "Cross-fitted predictions")


def warm_up() -> None:
    """Compile the template and load the font, for instance while workers still tune."""
    template()
    chart(lambda axes: axes.scatter([0], [0], rasterized=True), "x", "y", 2)


def report_page(findings: Findings) -> Page:
    history, answer = findings.history, findings.answer
    revision = history.revision
    if answer:
        verdict, cards = answer.verdict, answer.cards(revision.greater_is_better)
    elif history.ranked:
        best, direction = history.ranked[0], better(revision.greater_is_better)
        verdict = f"Nothing is registered yet. The best run so far is {best.run.name}."
        detail = "A little too good, as it was picked from many"
        cards = [Card(f"Best {revision.metric} ({direction})", number(score_of(best)), detail)]
    else:
        verdict, cards = "No trial has finished yet.", []
    if history.timeline:
        learners = counted(len({trial.learner for _, trial in history.timeline}), "learner")
        detail = f"{learners}, in {duration(history.timeline[-1][0])} of tuning"
        cards.append(Card("Finished trials", f"{len(history.timeline):,}", detail))
    return Page(
        kind="Model report",
        title=revision.experiment.name,
        subtitle=_subject(history.revision, findings.schema),
        verdict=verdict,
        cards=cards,
        warnings=answer.notes if answer else (),
        notes=[*([answer.caveat] if answer else []), *findings.notes],
        sections=list(_sections(findings)),
        omissions=findings.omissions,
    )


def _subject(revision: Revision, schema: Schema) -> str:
    facts = revision.run.params
    targets = clipped(", ".join(schema.targets), 80)
    task = str(schema.task)
    if schema.task is Task.BINARY:
        task += f", positive class {clipped(schema.classes[1])}"
    elif schema.task is Task.MULTICLASS:
        task = counted(len(schema.classes), "class")
    elif schema.task is Task.MULTILABEL:
        targets = counted(len(schema.targets), "label")
    return (
        f"Predicts {targets} ({task}) from {counted(int(facts['columns']), 'column')} of "
        f"{revision.source.name}. {counted(int(facts['rows']), 'row')}, {facts['splits']} "
        f"validation splits, revision {revision.label}."
    )


def _sections(findings: Findings) -> Iterator[Section]:
    history, answer = findings.history, findings.answer
    if history.ranked:
        yield search.leaderboard(history, {m.run_id for m in answer.members} if answer else ())
    if history.timeline:
        yield _time(history, findings.growth)
    if findings.parameters:
        yield _filled(search.parameters(history, findings.parameters))
    if answer:
        yield _filled(ensemble_section(answer, history.score_label, findings.errors))
    if findings.importance:
        yield importance_section(findings.importance, history.revision.metric)
    if outcomes := findings.outcomes:
        labels = outcomes.labels
        panels = residual_panels if labels.task is Task.REGRESSION else classification_panels
        lead = f"{outcomes.kind}, on {rows_used(len(labels), outcomes.available)}."
        if labels.weight is not None and labels.task is not Task.REGRESSION:
            lead += " Rows count by their weights, scaled to a mean of 1."
        yield Section("Predictions against the truth", lead, panels(labels, outcomes.prediction))


def _time(history: History, growth: Growth | None) -> Section:
    trials = search.trials_over_time(history)
    if growth:
        panels = [trials, growth_panel(history, growth), search.time_per_learner(history, 6)]
        return Section("Would more time help?", growth.verdict, panels)
    ends = {trial.run.id: seconds for seconds, trial in history.timeline}
    best = next(ends[trial.run.id] for trial in history.ranked if trial.run.id in ends)
    lead = f"The best trial ended after {duration(best)} of {duration(history.timeline[-1][0])}."
    return Section("Would more time help?", lead, [trials, search.time_per_learner(history, 3)])


def _filled(section: Section) -> Section:
    """A table left alone on the last row takes all of it."""
    *others, last = section.panels
    if len(others) % 2 or last.chart:
        return section
    return replace(section, panels=[*others, replace(last, span=6)])
