"""The full report of an experiment."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from ..learners.config import Config
from ..learners.cross_validation import cross_validate
from ..model.model import Model
from ..problem.errors import StackyardError
from ..problem.folds import Folds, Split
from ..problem.problem import Outline, Problem
from ..reports.answer import Answer
from ..reports.formats import counted
from ..reports.growth import measure_growth
from ..reports.members import shared_errors
from ..reports.permutation import Importance, Unseen, fold_models, measure_importance
from ..reports.report import Findings, Outcomes, cross_fitted_outcomes, report_page
from ..reports.sampling import sample_rows
from ..reports.search import History, point_of, score_of
from ..settings import Settings
from ..studies.importance import FEWEST_TRIALS, parameter_importance
from ..studies.searches import find_learner
from ..tracking.evidence import Evidence
from ..tracking.failures import http_status
from ..tracking.registry import CHALLENGER, Registry, Version
from ..tracking.revisions import Revision, find_revision
from ..tracking.runs import KIND, REVISION
from ..tracking.trials import IMPORTED, LEARNER, finished_trials
from .inputs import load_plugins
from .observer import SILENT, Observer
from .page_files import check_page_path, write_page
from .predicting import find_version
from .registering import RECORD, log_report
from .services import Services, connect

T = TypeVar("T")

_SECONDS_FOR_EACH_SLOW_PART = 12.0
_AGAINST_TRUTH = "predictions against the truth"
_MOST_ROWS = 500_000
_MOST_HELD_OUT_ROWS = 20_000
_FEWEST_ROWS_TO_RETRAIN_ON = 2_000


@dataclass(frozen=True)
class Reported:
    """`run_id` is the run that now holds the page, or None if the server refused it."""

    name: str
    version: int | None
    path: Path
    run_id: str | None
    verdict: str
    more_time: str | None
    omissions: tuple[str, ...]


def report(
    settings: Settings, reference: str | None, out: Path, observer: Observer = SILENT
) -> Reported:
    check_page_path(out)
    plugins = load_plugins(settings)
    with connect() as services:
        observer.stage("Reading the runs")
        subject = _find_subject(services, settings.name, reference, plugins)
        if subject.version:
            observer.note(f"Using {subject.version}.")
        findings = _examine(subject, observer)
        observer.stage("Drawing the page")
        page = report_page(findings)
        write_page(html := page.html(), out)
        revision, version = subject.revision, subject.version
        run = subject.registry.run_of(version) if version else revision.run
        run_id: str | None = run.id
        try:
            log_report(run, html)
        except Exception as error:
            if http_status(error) != 403:
                raise
            observer.warn("You may only read this experiment, so the page was not logged to it.")
            run_id = None
    return Reported(
        name=revision.experiment.name,
        version=version.number if version else None,
        path=out,
        run_id=run_id,
        verdict=page.verdict,
        more_time=findings.growth.verdict if findings.growth else None,
        omissions=findings.omissions,
    )


@dataclass(eq=False)
class _Subject:
    """What is reported on. Each part loads when first needed, and may be missing."""

    revision: Revision
    registry: Registry
    version: Version | None
    plugins: Mapping[str, object]

    @cached_property
    def outline(self) -> Outline:
        return self.revision.outline(self.plugins)

    @cached_property
    def problem(self) -> Problem:
        return self.revision.problem(self.plugins)

    @cached_property
    def model(self) -> Model:
        assert self.version is not None
        return self.registry.load(self.version)


def _find_subject(
    services: Services, name: str | None, reference: str | None, plugins: Mapping[str, object]
) -> _Subject:
    if reference is None:
        experiment = services.experiment(name)
        registry = Registry(services.tracker, experiment.model_name)
        if not registry.aliases():
            return _Subject(find_revision(experiment), registry, None, plugins)
    registry, version = find_version(services, reference, name)
    registry.run_of(version)
    # A model may be registered under another name than its experiment's.
    client = services.tracker.client
    home = client.get_experiment(client.get_run(version.tags[REVISION]).info.experiment_id)
    revision = Revision(
        services.experiment(home.name), services.tracker.run(version.tags[REVISION])
    )
    return _Subject(revision, registry, version, plugins)


def _examine(subject: _Subject, observer: Observer) -> Findings:
    revision, version, history = subject.revision, subject.version, _history(subject.revision)
    missing: dict[str, list[str]] = {}

    def attempt(what: str, measure: Callable[[], T]) -> T | None:
        observer.stage(f"Measuring {what}")
        try:
            return measure()
        except StackyardError as error:
            missing.setdefault(str(error), []).append(what)
            return None

    answer = None
    if version:
        record = subject.registry.run_of(version).fetch(RECORD)
        answer = Answer.of(json.loads(record.read_bytes()), version)
    method = answer.method if answer and not answer.methods_tried else "auto"
    parameters = attempt("parameter importance", lambda: _parameters(history))
    findings = Findings(history, revision.schema(), parameters=parameters or {})
    if len(history.timeline) > 1:
        growth = attempt(
            "the ensemble's score over time",
            lambda: measure_growth(history, subject.outline, method, _SECONDS_FOR_EACH_SLOW_PART),
        )
        findings = replace(findings, growth=growth)
    if answer is None:
        reason = "They need a registered model, which stackyard ensemble builds."
        missing[reason] = ["the honest score", "members", "permutation importance", _AGAINST_TRUTH]
    else:
        errors = outcomes = None
        if len(answer.members) > 1:
            errors = attempt(
                "the correlation between members' errors",
                lambda: shared_errors(answer, subject.outline, revision.run.tracker),
            )
        if answer.on_holdout:
            outcomes = attempt("predictions on the held-out rows", lambda: _held_out(subject))
        findings = replace(
            findings,
            answer=answer,
            errors=errors,
            outcomes=outcomes
            or attempt(_AGAINST_TRUTH, lambda: _cross_fitted(subject, answer.version)),
            importance=attempt("permutation importance", lambda: _importance(subject, answer)),
            notes=_since(subject.registry, answer.version, history),
        )
    omissions = (f"Not shown: {', '.join(parts)}. {why}" for why, parts in missing.items())
    return replace(findings, omissions=tuple(omissions))


def _history(revision: Revision) -> History:
    experiment, tags = revision.experiment, {KIND: "trial", REVISION: revision.id}
    stopped = [
        run
        for status in ("KILLED", "FAILED")
        for run in experiment.tracker.search(experiment.id, tags, status=status)
        if run.tags[LEARNER] != IMPORTED
    ]
    return History(revision, list(finished_trials(revision)), stopped)


def _since(registry: Registry, version: Version, history: History) -> tuple[str, ...]:
    notes = []
    if later := sum(trial.run.started > version.created for trial in history.finished):
        notes.append(f"This version was built before the last {counted(later, 'run')} shown below.")
    if (challenger := registry.aliases().get(CHALLENGER, 0)) > version.number:
        notes.append(f"Version {challenger} is newer. For its report, pass --model @challenger.")
    return tuple(notes)


def _parameters(history: History) -> dict[str, dict[str, float]]:
    sign = -1 if history.revision.greater_is_better else 1
    found = {
        learner: parameter_importance(
            [point_of(trial) for trial in trials], [sign * score_of(trial) for trial in trials]
        )
        for learner, trials in history.by_learner.items()
        if learner != IMPORTED
    }
    if not any(found.values()):
        raise StackyardError(f"It needs {FEWEST_TRIALS} different, finished trials of one learner.")
    return {learner: shares for learner, shares in found.items() if shares}


def _cross_fitted(subject: _Subject, version: Version) -> Outcomes:
    labels, evidence = subject.outline.labels, Evidence.load(subject.registry.folder(version))
    return cross_fitted_outcomes(labels, evidence.rows, evidence.prediction, _MOST_ROWS)


def _held_out(subject: _Subject) -> Outcomes:
    problem = subject.problem
    holdout = problem.folds.holdout
    rows = holdout[sample_rows(len(holdout), _MOST_HELD_OUT_ROWS)]
    prediction = subject.model.predict_features(problem.features.take(rows))
    return Outcomes(problem.labels.take(rows), prediction, len(holdout), "Held-out predictions")


def _importance(subject: _Subject, answer: Answer) -> Importance:
    problem, model = subject.problem, subject.model
    if len(problem.folds.holdout):
        unseen = Unseen([(model, problem.folds.holdout)], "held-out rows")
    elif problem.folds.forward:
        unseen = _before_the_last_block(subject, answer)
    else:
        unseen = fold_models(model, problem)
    return measure_importance(problem, unseen, _SECONDS_FOR_EACH_SLOW_PART)


def _before_the_last_block(subject: _Subject, answer: Answer) -> Unseen:
    """Members of a time-ordered model were refitted on every row, so they are trained again."""
    problem, model, tracker = subject.problem, subject.model, subject.revision.run.tracker
    splits, last = problem.folds.splits, problem.folds.splits[-1]
    spent = sum(tracker.run(member.run_id).metrics["fit_seconds"] for member in answer.members)
    fitted = sum(len(split.train) for split in splits) + len(problem.folds.training)
    most = max(int(fitted * _SECONDS_FOR_EACH_SLOW_PART / spent), _FEWEST_ROWS_TO_RETRAIN_ON)
    train = last.train[sample_rows(len(last.train), most)]
    earlier = replace(problem, folds=Folds((Split(train, last.valid),)))
    configs = {member.name: Config.from_json(str(member.config)) for member in answer.members}
    members = tuple(
        cross_validate(
            earlier, config, learner=find_learner(config.learner, subject.plugins)
        ).member
        for config in (configs[key] for key in model.blend.members)
    )
    how = f"rows of the last time block, with members trained again on {len(train):,} earlier rows"
    return Unseen([(replace(model, members=members), last.valid)], how)
