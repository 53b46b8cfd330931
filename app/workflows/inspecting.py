"""Looking at an experiment without changing it."""

from dataclasses import dataclass

import numpy as np

from ..learners.config import Config
from ..learners.space import Value
from ..problem.errors import StackyardError
from ..settings import Settings
from ..studies.progress import logged_progress, read_progress
from ..tracking.revisions import all_revisions, chosen_revisions, find_revision
from ..tracking.trials import TrialRun, finished_trials
from .services import connect
from .summaries import Status


@dataclass(frozen=True)
class Entry:
    """`score` is on all out-of-fold rows together; `mean` and `std` are over folds."""

    name: str
    run_id: str
    learner: str
    revision: str
    score: float
    mean: float
    std: float
    fit_seconds: float
    params: dict[str, Value]


@dataclass(frozen=True)
class Leaderboard:
    """`left_out` names revisions whose rows, folds or metric make their scores incomparable."""

    name: str
    metric: str
    runs: tuple[Entry, ...]
    left_out: tuple[str, ...]


def status(name: str | None) -> Status:
    with connect() as services:
        experiment = services.experiment(name)
        revision, workspace = find_revision(experiment), services.workspace
        # Opening a study database that is not there would create it.
        if workspace.shared_storage or workspace.study_database.exists():
            ledger = services.ledger
            budgets = ledger.budgets(experiment.name, only_open=True)
            budget = next((each for each in budgets if each.revision == revision.id), None)
            if budget or ledger.history(revision.id):
                return Status.of(revision, read_progress(ledger, revision, budget))
        return Status.of(revision, logged_progress(revision))


def leaderboard(settings: Settings, top: int | None) -> Leaderboard:
    with connect() as services:
        experiment = services.experiment(settings.name)
        main, *others = chosen_revisions(experiment, settings.revisions)
        shown = [main, *(each for each in others if each.metric == main.metric)]
        if "all" not in settings.revisions and len(shown) <= len(others):
            raise StackyardError("These revisions have different metrics. Look at one at a time.")
        entries = [entry(trial) for revision in shown for trial in finished_trials(revision, top)]
        entries.sort(key=lambda each: -each.score if main.greater_is_better else each.score)
        everything = all_revisions(experiment) if "all" in settings.revisions else []
        ids = {revision.id for revision in shown}
        left_out = tuple(each.label for each in everything if each.id not in ids)
        return Leaderboard(experiment.name, main.metric, tuple(entries[:top]), left_out)


def entry(trial: TrialRun) -> Entry:
    result = trial.result
    folds = np.ma.masked_invalid(result.fold_scores)
    return Entry(
        name=trial.run.name,
        run_id=trial.run.id,
        learner=trial.learner,
        revision=trial.revision.label,
        score=result.score,
        mean=float(np.ma.filled(folds.mean(), np.nan)),
        std=float(np.ma.filled(folds.std(), np.nan)),
        fit_seconds=result.fit_seconds,
        params=Config.from_json(result.config).point if result.config else {},
    )
