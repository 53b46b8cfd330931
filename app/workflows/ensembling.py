"""Building, scoring and registering an ensemble from what is logged so far."""

from collections import defaultdict
from dataclasses import dataclass, replace

from ..ensemble.building import Comparison, Ensemble, compare
from ..model.model import Model
from ..problem.errors import StackyardError, listed
from ..problem.table import Table
from ..settings import Settings
from ..studies.records import Records
from ..tracking.revisions import chosen_revisions
from ..tracking.trials import IMPORTED, unfinished_trials
from ..tracking.workspace import Workspace, redact
from .inputs import Output, make_recipe, read
from .observer import SILENT, Observer
from .preparing import check_names, check_test_rows
from .registering import register
from .services import Services, connect
from .stage import Stage
from .submitting import TestRows
from .summaries import Failure, Summary
from .tuning import choose_model_name, recover


@dataclass(frozen=True, eq=False)
class Built:
    summary: Summary
    stage: Stage
    ensemble: Ensemble

    @property
    def model(self) -> Model:
        return self.stage.model(self.ensemble)


def ensemble(
    settings: Settings, observer: Observer = SILENT, workspace: Workspace | None = None
) -> Summary:
    make_recipe(settings)
    check_names(settings)
    output = Output.of(settings)
    test = read(settings.test, settings) if settings.test else None
    with connect(workspace) as services:
        observer.stage("Reading the runs")
        experiment = services.experiment(settings.name)
        revisions = chosen_revisions(experiment, settings.revisions)
        recover(Records(services.ledger, revisions[0]))
        choose_model_name(experiment, settings)
        stage = Stage(revisions, settings, observer)
        if test is not None:
            check_test_rows(test, stage.outline.schema, observer)
            stage.revision.keep_test_table(test, stage.outline.schema)
        return finish(services, stage, settings, observer, output, test).summary


def compare_methods(
    settings: Settings, observer: Observer = SILENT, workspace: Workspace | None = None
) -> tuple[str, list[Comparison]]:
    """The metric's name, and each learner's best beside each method."""
    make_recipe(settings)
    with connect(workspace) as services:
        observer.stage("Cross-fitting every method")
        revisions = chosen_revisions(services.experiment(settings.name), settings.revisions)
        stage = Stage(revisions, settings, observer)
        outline, recipe = stage.outline, stage.recipe
        features = stage.features if recipe.passthrough else None
        candidates = stage.candidates(list(stage.chosen))
        rows = compare(recipe, candidates, outline.labels, outline.metric, outline.folds, features)
        return outline.metric.name, rows


def finish(
    services: Services,
    stage: Stage,
    settings: Settings,
    observer: Observer,
    output: Output | None,
    test: Table | None,
    deadline: float | None = None,
) -> Built:
    """Everything after tuning. The model is registered before anything that may yet fail."""
    outline, test_rows = stage.outline, TestRows(stage, test)
    servable = [key for key, each in stage.chosen.items() if each.servable]
    wide = list(stage.chosen)
    if output:
        output.check(outline.schema, outline.metric)
        wide = [key for key, each in stage.chosen.items() if test_rows.covers(each)]
        if not wide:
            raise StackyardError("--out needs rows to predict. Give them with --test FILE.")
        if missing := [key for key in stage.chosen if key not in wide]:
            stage.notes.append(f"--out leaves out what has no test predictions: {listed(missing)}.")
    registering = settings.register and bool(servable)

    observer.stage("Building the ensemble")
    keys = servable if registering else wide
    needs_models = registering or output or len(outline.folds.holdout)
    main = (stage.build_runnable if needs_models else stage.build)(keys, deadline)
    for_out = main
    if keys != wide:
        for_out = (stage.build_runnable if output else stage.build)(wide, deadline)
    if settings.register and not servable:
        stage.notes.append("Nothing was registered: no chosen run has a model that can run here.")
    summary = _summarise(services, stage, main)
    if for_out.blend.members != main.blend.members:
        summary = replace(summary, out=stage.scored(for_out))
    else:
        for_out = main

    if registering:
        observer.stage("Registering the model")
        summary = register(services.ledger, stage, main, summary)
    if output:
        observer.stage("Predicting the test rows")
        written = output.write(test_rows.predict(for_out), outline.schema, outline.metric)
        summary = replace(summary, notes=(*summary.notes, written))
    return Built(summary, stage, main)


def _summarise(services: Services, stage: Stage, built: Ensemble) -> Summary:
    revision, scored = stage.revision, stage.scored(built)
    unfinished = [trial for each in stage.revisions for trial in unfinished_trials(each)]
    complete = sum(each.trial.learner != IMPORTED for each in stage.finished)
    errors = defaultdict(list)
    for trial in unfinished:
        if trial.failed:
            errors[trial.learner].append(trial.reason)
    return Summary(
        **vars(scored),
        name=revision.experiment.name,
        revision=revision.label,
        metric=stage.outline.metric.name,
        tracking_uri=redact(services.workspace.tracking_uri),
        trials=complete + len(unfinished),
        failures=tuple(Failure(name, len(found), found[-1]) for name, found in errors.items()),
        notes=(*built.notes, *stage.notes),
    )
