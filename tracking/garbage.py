"""Finding the files of an experiment that nothing needs, and deleting them."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from http import HTTPStatus

import numpy as np

from ..problem.errors import StackyardError
from .artifacts import artifacts_at, sizes
from .experiments import Experiment
from .failures import http_status
from .registry import REGISTERED_AS, Registry, Version, versions_from
from .revisions import Revision
from .runs import KIND, REVISION, Run
from .trials import FOLD_MODELS, TrialRun

# An ensemble's run ends a moment before it becomes a version, and is open while it uploads.
_REGISTERING_SECONDS = 600
_UPLOADING_SECONDS = 24 * 3600
_PAGE = 1000


class Reason(StrEnum):
    FOLD_MODELS = "fold models"
    FAILED = "failed and killed runs"
    DELETED = "deleted runs"
    UNREGISTERED = "ensembles without a version"


@dataclass(frozen=True, eq=False)
class Garbage:
    run: Run
    reason: Reason
    names: tuple[str, ...]
    size: int

    def free(self) -> None:
        store = artifacts_at(self.run.tracker, self.run.artifact_uri)
        try:
            # Before any record changes, so that a refusal leaves the run as it was.
            for name in self.names:
                store.delete_artifacts(name)
        except Exception as error:
            if http_status(error) != HTTPStatus.FORBIDDEN:
                raise
            raise StackyardError(
                "Deleting files needs the MANAGE permission on the experiment. Ask its owner to "
                "run `stackyard gc`, or to grant it."
            ) from error
        if self.reason is Reason.FOLD_MODELS:
            self.run.discard(FOLD_MODELS)
        elif self.reason is Reason.UNREGISTERED:
            self.run.delete()


class Inventory:
    """The runs that Stackyard made in an experiment, and the versions that came from them."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._active, self._deleted = self._runs(deleted=False), self._runs(deleted=True)
        everything = [*self._active, *self._deleted]
        self.versions: list[Version] = list(
            versions_from(experiment.tracker, [run.id for run in everything])
        )
        self._busy = {run.tags.get(REVISION) for run in everything if _is_at_work(run)}
        spared = [run for run in everything if _is_at_work(run) or self._may_be_hidden(run)]
        self._needed = {
            *(version.run_id for version in self.versions),
            *(version.tags.get(REVISION) for version in self.versions),
            *(run.id for run in spared),
            *(run.tags.get(REVISION) for run in spared),
        }

    def garbage(self, kept_per_family: int, members: Collection[str]) -> Iterator[Garbage]:
        """Fold models stay for the best of each family, and for the runs in `members`."""
        for run, reason in self._candidates(kept_per_family, members):
            if run.id not in self._needed:
                found = sizes(artifacts_at(run.tracker, run.artifact_uri))
                if reason is Reason.FOLD_MODELS:
                    found = {FOLD_MODELS: found.get(FOLD_MODELS, 0)}
                if found:
                    yield Garbage(run, reason, tuple(found), sum(found.values()))

    def _candidates(self, kept: int, members: Collection[str]) -> Iterator[tuple[Run, Reason]]:
        yield from ((run, Reason.DELETED) for run in self._deleted)
        for run in self._active:
            if run.status in ("FAILED", "KILLED"):
                yield run, Reason.FAILED
            elif run.tags[KIND] == "ensemble":
                yield run, Reason.UNREGISTERED
        for family in self._families():
            # A command that is still tuning will go on to blend the best of each family.
            if kept or family[0].revision.id not in self._busy:
                for trial in sorted(family, key=_rank)[kept:]:
                    if trial.run.has(FOLD_MODELS) and trial.run.id not in members:
                        yield trial.run, Reason.FOLD_MODELS

    def _families(self) -> Iterator[Sequence[TrialRun]]:
        by_id = {run.id: run for run in (*self._active, *self._deleted)}
        families = defaultdict(list)
        for run in self._active:
            revision = by_id.get(run.tags.get(REVISION, ""))
            if revision and run.tags[KIND] == "trial" and run.status == "FINISHED":
                trial = TrialRun(run, Revision(self._experiment, revision))
                families[revision.id, trial.family].append(trial)
        yield from families.values()

    def _may_be_hidden(self, run: Run) -> bool:
        """A server does not tell a deleted model from one that this user may not see."""
        name = run.tags.get(REGISTERED_AS)
        if name is None or not run.tracker.workspace.on_server:
            return False
        return not Registry(run.tracker, name).exists()

    def _runs(self, *, deleted: bool) -> list[Run]:
        from mlflow.entities import ViewType
        from mlflow.utils import get_results_from_paginated_fn

        tracker = self._experiment.tracker
        view = ViewType.DELETED_ONLY if deleted else ViewType.ACTIVE_ONLY
        found = get_results_from_paginated_fn(
            lambda size, token: tracker.client.search_runs(
                [self._experiment.id], run_view_type=view, max_results=size, page_token=token
            ),
            _PAGE,
        )
        return [Run.of(tracker, run) for run in found if KIND in run.data.tags]


def _is_at_work(run: Run) -> bool:
    if run.tags[KIND] != "ensemble":
        return run.status == "RUNNING"
    if run.status == "RUNNING":
        return time.time() - run.started < _UPLOADING_SECONDS
    # It is renamed once it has its version.
    waiting = run.status == "FINISHED" and run.name == "ensemble"
    return waiting and time.time() - (run.ended or 0) < _REGISTERING_SECONDS


def _rank(trial: TrialRun) -> tuple[float, str]:
    """As the shortlist orders a family: by mean fold score, then by name."""
    mean = np.ma.masked_invalid(trial.result.fold_scores).mean()
    loss = -mean if trial.revision.greater_is_better else mean
    return float(np.ma.filled(loss, np.inf)), trial.run.name
