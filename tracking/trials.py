"""Trials as MLflow runs: a parent for each learner and revision, and a child for each trial."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from .revisions import Revision
from .runs import KIND, NOTE, PARENT, REVISION, STATE, Ending, Run

OOF = "oof.parquet"
TEST_PREDICTIONS = "test_predictions.parquet"
FOLD_MODELS = "fold_models.zip"
IMPORTED = "imported"

LEARNER = "stackyard.learner"
CLAIM = "stackyard.claim"
_FAMILY = "stackyard.family"
_ASKED = "stackyard.config_asked"
_USED = "stackyard.config_used"
_FOLD_SCORES = "stackyard.fold_scores"
_REASON = "stackyard.reason"


@dataclass(frozen=True)
class TrialResult:
    """`config` is the JSON of the configuration as really used; imported runs have none."""

    score: float
    fold_scores: tuple[float, ...]
    config: str | None = None
    fit_seconds: float = 0.0
    predict_seconds: float = 0.0
    latency_ms: float = 0.0
    batch_row_ms: float = 0.0
    load_seconds: float = 0.0


@dataclass(frozen=True, eq=False)
class TrialRun:
    """A finished trial, or another model's imported predictions."""

    run: Run
    revision: Revision

    @property
    def learner(self) -> str:
        return self.run.tags[LEARNER]

    @property
    def family(self) -> str:
        return self.run.tags[_FAMILY]

    @property
    def config_asked(self) -> str | None:
        return self.run.tags.get(_ASKED)

    @property
    def result(self) -> TrialResult:
        tags, metrics = self.run.tags, self.run.metrics
        return TrialResult(
            metrics["score"],
            tuple(json.loads(tags[_FOLD_SCORES])),
            tags.get(_USED),
            metrics["fit_seconds"],
            metrics["predict_seconds"],
            metrics["latency_ms"],
            metrics["batch_row_ms"],
            metrics["load_seconds"],
        )


def ensure_parents(revision: Revision, learners: tuple[str, ...]) -> dict[str, str]:
    """The id of each learner's parent run. The caller holds the experiment's lock."""
    experiment = revision.experiment
    found = experiment.tracker.search(experiment.id, {KIND: "study", REVISION: revision.id})
    parents = {run.tags[LEARNER]: run for run in found}
    for learner in learners:
        if learner not in parents:
            name = learner if revision.number == 1 else f"{learner} (revision {revision.number})"
            note = f"The {learner} study. Its score is the best {revision.metric} so far."
            tags = {**revision.tags, LEARNER: learner, NOTE: note}
            parents[learner] = experiment.start_run("study", name, tags)
        # No process owns a parent, so none could be relied on to end it later.
        if parents[learner].status == "RUNNING":
            parents[learner].end()
    return {learner: parents[learner].id for learner in learners}


def start_trial(
    revision: Revision,
    name: str,
    *,
    learner: str,
    family: str,
    parent: str,
    claim: str,
    config: str,
    params: Mapping[str, object],
) -> Run:
    tags = {LEARNER: learner, _FAMILY: family, PARENT: parent, CLAIM: claim, _ASKED: config}
    run = revision.experiment.start_run("trial", name, revision.tags | tags)
    run.log(params={"learner": learner, **params})
    return run


def start_import(revision: Revision, name: str) -> Run:
    tags = {LEARNER: IMPORTED, _FAMILY: f"{IMPORTED}/{name}"}
    return revision.experiment.start_run("trial", name, revision.tags | tags)


def finish_trial(run: Run, result: TrialResult) -> None:
    rounded = [float(f"{score:.12g}") for score in result.fold_scores]
    tags = {
        STATE: "complete",
        # A search returns only the last step of a metric, and ensembles need every fold.
        _FOLD_SCORES: json.dumps(rounded, separators=(",", ":")),
    }
    run.log(
        metrics={
            "score": result.score,
            "fit_seconds": result.fit_seconds,
            "predict_seconds": result.predict_seconds,
            "latency_ms": result.latency_ms,
            "batch_row_ms": result.batch_row_ms,
            "load_seconds": result.load_seconds,
        },
        series={"fold_score": result.fold_scores},
        tags=tags | ({_USED: result.config} if result.config else {}),
    )
    run.end()


def abandon_trial(
    run: Run, ending: Ending, state: str, reason: str, fit_seconds: float = 0
) -> None:
    metrics = {"fit_seconds": fit_seconds} if fit_seconds else {}
    run.log(metrics=metrics, tags={STATE: state, _REASON: reason})
    run.end(ending)


def finished_trials(revision: Revision, best: int | None = None) -> Iterator[TrialRun]:
    """Best first; only the `best` few if that is given."""
    experiment = revision.experiment
    runs = experiment.tracker.search(
        experiment.id,
        {KIND: "trial", REVISION: revision.id, STATE: "complete"},
        status="FINISHED",
        order_by=[
            f"metrics.score {'DESC' if revision.greater_is_better else 'ASC'}",
            "attributes.run_name ASC",
        ],
        limit=best,
    )
    return (TrialRun(run, revision) for run in runs)


def running_trials(revision: Revision) -> Iterator[Run]:
    experiment = revision.experiment
    tags = {KIND: "trial", REVISION: revision.id}
    return experiment.tracker.search(experiment.id, tags, status="RUNNING")


@dataclass(frozen=True)
class Unfinished:
    """A trial that spent part of the budget and gave no model."""

    learner: str
    failed: bool
    reason: str


def unfinished_trials(revision: Revision) -> list[Unfinished]:
    experiment = revision.experiment
    return [
        Unfinished(run.tags[LEARNER], state == "failed", run.tags[_REASON])
        for state in ("failed", "pruned", "late")
        for run in experiment.tracker.search(experiment.id, {REVISION: revision.id, STATE: state})
    ]
