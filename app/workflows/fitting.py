"""What `run` does, for rows in memory. All that it returns is in memory too."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from ..learners.base import Learner
from ..learners.config import Config
from ..model.blend import Blend
from ..model.blend_combiners import Average
from ..model.model import Model
from ..problem.building import build_from_arrays
from ..problem.errors import StackyardError
from ..problem.labels import Labels, Task
from ..problem.problem import Problem
from ..settings import Settings
from ..studies.records import Records
from ..studies.results import read_search
from ..studies.searches import Search, find_learner
from ..studies.warm_pool import pool_for_fit
from ..study_results import StudyResults
from ..tracking.datasets import DataSource
from ..tracking.workspace import Workspace
from .ensembling import Built
from .inputs import make_recipe, problem_spec
from .inspecting import entry
from .observer import SILENT, Observer
from .preparing import Prepared, check_names, make_plan
from .private_workspace import private_workspace
from .running import fitted
from .services import connect
from .stage import Stage
from .summaries import Summary

_UNNAMED = "unnamed"
# A refit sees more rows than a fold, and the estimate comes from another process.
_FOLDS_IN_A_REFIT = 3


@dataclass(frozen=True, eq=False)
class Data:
    """`y` is what the problem is built from, and `truth` the same labels as the user gave them."""

    X: Any
    y: Any
    truth: Any
    weight: Any = None
    groups: Any = None


@dataclass(frozen=True, eq=False)
class Fit:
    """Each study's `best_estimator_` is a refitted estimator, or else a `Model` of one member."""

    model: Model
    summary: Summary
    leaderboard: pd.DataFrame
    studies: Mapping[str, StudyResults]
    splits: list[tuple[Any, Any]]


def fit(data: Data, settings: Settings, started: float, observer: Observer = SILENT) -> Fit:
    """With no name, in a workspace of its own that is gone afterwards."""
    check_names(settings)
    make_recipe(settings)
    problem = build_from_arrays(data.X, data.y, problem_spec(settings), data.weight, data.groups)
    _check_weights(problem.labels)
    for note in problem.notes:
        observer.note(note)
    for warning in problem.warnings:
        observer.warn(warning)
    prepared = Prepared(settings.name or _UNNAMED, problem, DataSource("arrays"))
    with ExitStack() as stack:
        # The pool comes first, so that its imports overlap with making the databases.
        pool = None
        if settings.workers != 0:
            pool = stack.enter_context(pool_for_fit(settings.threads))
        if settings.name is None:
            settings = replace(settings, register=False)
            workspace = stack.enter_context(private_workspace())
            if pool:
                stack.callback(pool.stop)  # No worker may still write when the folder goes.
        else:
            workspace = Workspace.locate()
        built = _runnable(
            stack.enter_context(fitted(prepared, settings, workspace, pool, started, observer))
        )
        records = Records(stack.enter_context(connect(workspace)).ledger, built.stage.revision)
        model = built.model
        deadline = None if settings.seconds is None else started + settings.seconds
        floor = model.blend.floor
        studies = _Studies(records, built.stage, problem, settings, data, deadline, floor).read()
        summary = built.summary if settings.name else replace(built.summary, tracking_uri="")
        splits = [(split.train, split.valid) for split in problem.folds.splits]
        return Fit(model, summary, _leaderboard(built), studies, splits)


def _check_weights(labels: Labels) -> None:
    if (
        labels.weight is not None
        and labels.task in (Task.BINARY, Task.MULTICLASS)
        and len(np.unique(labels.y[labels.weight > 0])) < 2
    ):
        raise StackyardError("sample_weight leaves only one class, so there is nothing to learn.")


def _runnable(built: Built) -> Built:
    """An ensemble that is not registered may have members that cannot predict, such as imports."""
    stage = built.stage
    if all(
        stage.chosen[key].servable and stage.member(key) for key in built.ensemble.blend.members
    ):
        return built
    ensemble = stage.build_runnable([key for key, each in stage.chosen.items() if each.servable])
    return Built(replace(built.summary, **vars(stage.scored(ensemble))), stage, ensemble)


def _leaderboard(built: Built) -> pd.DataFrame:
    loss = built.stage.outline.metric.loss
    weights = {member.run_id: member.weight for member in built.summary.members}
    entries = sorted(
        (entry(each.trial) for each in built.stage.finished), key=lambda e: loss(e.score)
    )
    frame = pd.DataFrame(
        [vars(each) | {"weight": weights.get(each.run_id, 0.0)} for each in entries]
    )
    columns = ["learner", "score", "mean", "std", "weight", "fit_seconds", "params", "run_id"]
    return frame.set_index("name")[columns].astype({"weight": float})


@dataclass(frozen=True, eq=False)
class _Studies:
    records: Records
    stage: Stage
    problem: Problem
    settings: Settings
    data: Data
    deadline: float | None
    floor: float | None

    def read(self) -> dict[str, StudyResults]:
        plan, studies = make_plan(self.settings, self.problem, SILENT), {}
        for name in plan.learners:
            search = Search.of(find_learner(name, self.stage.plugins), plan, self.problem)
            if searched := read_search(self.records, search, grid=plan.sampler == "grid"):
                results = StudyResults.of(searched, self.problem, plan.fixed.get(name, {}))
                run_id = searched.claims[results.best_index_].outcome.run_id
                best = self._best_estimator(search.learner, str(run_id))
                studies[name] = replace(results, best_estimator_=best)
        return studies

    def _best_estimator(self, learner: Learner, run_id: str) -> Any:
        stage, task = self.stage, self.problem.labels.task
        pulled = next((each for each in stage.finished if each.trial.run.id == run_id), None)
        if pulled is None:  # Its run was deleted in MLflow.
            return None
        result = pulled.trial.result
        if self._may_refit(result.fit_seconds):
            refitted = self._refit(learner, Config.from_json(str(result.config)))
            if refitted is not None:
                return refitted
        chosen = pulled.key in stage.chosen
        member = stage.member(pulled.key) if chosen else stage.puller.stored_member(pulled.trial)
        blend = Blend("best", (pulled.key,), Average(task, np.ones((1, 1))), floor=self.floor)
        return member and Model(self.problem.schema, (member,), blend)

    def _may_refit(self, trial_seconds: float) -> bool:
        """Only where GridSearchCV could have run: on a grid, and on nothing but numbers."""
        X, problem = self.data.X, self.problem
        dtypes = X.dtypes if isinstance(X, pd.DataFrame) else [X.dtype]
        seconds = _FOLDS_IN_A_REFIT * trial_seconds / len(problem.folds.splits)
        return (
            self.settings.sampler == "grid"
            and (self.deadline is None or time.monotonic() + seconds < self.deadline)
            and problem.transform is None
            and len(problem.schema.columns) == problem.features.numbers.shape[1] == X.shape[1]
            and all(dtype.kind in "biuf" for dtype in dtypes)
        )

    def _refit(self, learner: Learner, config: Config) -> Any:
        problem, rows = self.problem, self.problem.folds.training
        if (estimator := learner.make_estimator(problem, config)) is None:
            return None
        weights = {}
        if problem.labels.weight is not None:
            step, prefix = estimator, ""
            while hasattr(step, "steps"):
                name, step = step.steps[-1]
                prefix += f"{name}__"
            weights[f"{prefix}sample_weight"] = problem.labels.weight[rows]
        try:
            return estimator.fit(
                _safe_indexing(self.data.X, rows), self.data.truth[rows], **weights
            )
        except Exception:
            # Alone, a library refuses some of what the trial took: text labels, gaps, odd names.
            return None
