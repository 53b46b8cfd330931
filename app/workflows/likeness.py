"""`run --like`: the members of an earlier ensemble, to train again on new data."""

from dataclasses import dataclass, replace

import numpy as np

from ..ensemble.bootstrap import paired_gain
from ..ensemble.building import Ensemble
from ..learners.config import Config
from ..problem.errors import StackyardError
from ..problem.problem import Outline
from ..settings import Settings
from ..tracking.evidence import Evidence
from ..tracking.packaging import MODEL_FOLDER
from ..tracking.revisions import Revision, find_revision
from ..tracking.runs import REVISION, Run
from .attesting import evidence_of
from .observer import SILENT
from .predicting import find_version
from .registering import recorded_members
from .services import Services
from .stage import Stage
from .summaries import Difference


@dataclass(frozen=True, eq=False)
class Likeness:
    description: str
    configs: tuple[Config, ...]
    evidence: Evidence

    def difference(self, outline: Outline, ensemble: Ensemble, seed: int) -> Difference | None:
        """None unless both were scored on the same rows and folds."""
        rows, prediction = ensemble.evaluation.rows, ensemble.evaluation.prediction
        same_problem = outline.rows_fingerprint == self.evidence.rows_fingerprint
        if not (same_problem and np.array_equal(rows, self.evidence.rows)):
            return None
        labels, earlier = outline.labels.take(rows), self.evidence.prediction
        return Difference(
            self.description, *paired_gain(outline.metric, labels, prediction, earlier, seed)
        )


def names_a_version(like: str) -> bool:
    return "@" in like or "/" in like


def liked_revision(services: Services, name: str | None, like: str) -> Revision:
    if not names_a_version(like):
        return find_revision(services.experiment(name), like)
    registry, version = find_version(services, like, name)
    run = services.tracker.run(registry.run_of(version).tags[REVISION])
    experiment = services.tracker.client.get_experiment(run.experiment_id)
    return Revision(services.experiment(experiment.name), run)


def find_likeness(services: Services, name: str, like: str, settings: Settings) -> Likeness:
    if names_a_version(like):
        registry, version = find_version(services, like, name)
        return _of_run(f"{version.name} version {version.number}", registry.run_of(version))
    revision = liked_revision(services, name, like)
    description = f"revision {revision.label}"
    if runs := list(revision.experiment.finished_runs("ensemble", {REVISION: revision.id})):
        return _of_run(description, runs[-1])
    stage = Stage([revision], replace(settings, runs=(), exclude=()), SILENT)
    if not (servable := [key for key, each in stage.chosen.items() if each.servable]):
        raise StackyardError(f"Revision {revision.label} has no trial to train again.")
    built = stage.build(servable)
    configs = [stage.chosen[key].trial.result.config for key in built.blend.members]
    return Likeness(description, _parse(configs), evidence_of(stage.outline, built))


def _of_run(description: str, run: Run) -> Likeness:
    configs = [member.config for member in recorded_members(run)]
    return Likeness(description, _parse(configs), Evidence.load(run.fetch(MODEL_FOLDER)))


def _parse(configs: list[str | None]) -> tuple[Config, ...]:
    return tuple(dict.fromkeys(Config.from_json(config) for config in configs if config))
