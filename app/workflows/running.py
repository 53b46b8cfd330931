"""The whole job: tune, ensemble, register and predict, within one limit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ..ensemble.methods import check_recipe
from ..problem.errors import StackyardError
from ..settings import Settings
from ..studies.pool import Pool
from ..studies.progress import read_progress
from ..tracking.revisions import chosen_revisions
from ..tracking.workspace import Workspace
from .ensembling import Built, finish
from .inheriting import inherit
from .inputs import Output, make_recipe
from .likeness import Likeness, find_likeness
from .observer import SILENT, Observer
from .preparing import Prepared, make_plan, prepare
from .reserving import Reserve, preloading
from .services import connect
from .stage import Stage
from .summaries import Status, Summary
from .tuning import open_tuning

_CLOSING_SECONDS = 0.5


def run(
    settings: Settings, pool: Pool | None, started: float, observer: Observer = SILENT
) -> Summary:
    """`started` is when the user's clock began, on `time.monotonic`."""
    workspace = Workspace.locate()
    make_recipe(settings)
    optional: set[str] = set()
    if settings.like:
        settings, optional = inherit(settings, observer)
    output = Output.of(settings)
    if output and settings.test is None:
        raise StackyardError("--out needs rows to predict. Give them with --test FILE.")
    prepared = prepare(settings, workspace, observer, optional)
    if output:
        output.check(prepared.problem.schema, prepared.problem.metric)
    with fitted(prepared, settings, workspace, pool, started, observer, output) as built:
        return built.summary


@contextmanager
def fitted(
    prepared: Prepared,
    settings: Settings,
    workspace: Workspace,
    pool: Pool | None,
    started: float,
    observer: Observer = SILENT,
    output: Output | None = None,
) -> Iterator[Built]:
    """Tune and ensemble. The workspace stays open for the block."""
    problem, recipe = prepared.problem, make_recipe(settings)
    check_recipe(recipe, problem.labels.task, problem.metric)
    deadline = None if settings.seconds is None else started + settings.seconds
    with connect(workspace, create=settings.like is None) as services:
        like: Likeness | None = None
        if settings.like:
            like = find_likeness(services, prepared.name, settings.like, settings)
        withheld, only = prepared.is_withheld(workspace), like.configs if like else ()
        plan = make_plan(settings, problem, observer, withheld=withheld, only=only)
        tuning = open_tuning(services, prepared, plan, settings, started, observer)
        n_test = len(prepared.test) if prepared.test and output else 0
        reserve = Reserve(tuning, recipe, n_test, deadline)
        reserve.update()
        with preloading(problem.metric):
            progress = tuning.work(pool, settings.workers, observer, reserve.update)
        tuning.check_something_finished(progress)

        if late := reserve.overrun():
            observer.warn(f"Predicting cannot be cut short, and may pass --time by {late:.0f} s.")
        slow = [] if like else reserve.too_slow()
        if like:
            settings = replace(settings, runs=tuning.runs_of(plan.first))
        elif slow:
            run_ids = (str(claim.outcome.run_id) for claim in reserve.with_stand_ins(slow))
            settings = replace(settings, exclude=(*settings.exclude, *run_ids))
        revisions = chosen_revisions(
            tuning.revision.experiment, settings.revisions, tuning.revision
        )
        stage = Stage(revisions, settings, observer, problem)
        stage.notes += reserve.notes(slow)
        built = finish(
            services, stage, settings, observer, output, prepared.test, reserve.blend_deadline()
        )
        if like:
            difference = like.difference(stage.outline, built.ensemble, recipe.seed)
            if difference is None:
                observer.note(f"No paired difference: {like.description} has other rows or folds.")
            built = replace(built, summary=replace(built.summary, like=difference))
        yield built


def tune(
    settings: Settings, pool: Pool | None, started: float, observer: Observer = SILENT
) -> Status:
    """With no pool, the experiment and its budget are only created."""
    workspace = Workspace.locate()
    prepared = prepare(settings, workspace, observer)
    withheld = prepared.is_withheld(workspace)
    plan = make_plan(settings, prepared.problem, observer, withheld=withheld)
    with connect(workspace, create=True) as services:
        tuning = open_tuning(services, prepared, plan, settings, started, observer)
        revision = tuning.revision
        if pool is None:
            progress = read_progress(services.ledger, revision, tuning.budget)
        else:
            if settings.seconds is not None:
                tuning.end_by(started + settings.seconds - _CLOSING_SECONDS)
            progress = tuning.work(pool, settings.workers, observer)
            tuning.check_something_finished(progress)
        return Status.of(revision, progress)
