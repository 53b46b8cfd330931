"""Writing trials to Optuna and MLflow, and making both agree with the ledger."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState, create_trial

from ..learners.space import Space
from ..tracking import trials as runs
from ..tracking.revisions import Revision
from ..tracking.runs import Ending, Run
from .adoption import adopt_runs
from .claims import Claim, State
from .ledger import Ledger
from .spaces import distributions, part_inside

_ENDINGS: dict[State, tuple[TrialState, Ending]] = {
    State.COMPLETE: (TrialState.COMPLETE, "FINISHED"),
    State.PRUNED: (TrialState.PRUNED, "KILLED"),
    State.LATE: (TrialState.PRUNED, "KILLED"),
    State.FAILED: (TrialState.FAIL, "FAILED"),
    State.KILLED: (TrialState.FAIL, "KILLED"),
    State.STOPPED: (TrialState.FAIL, "KILLED"),
}


def study_name(revision: Revision, learner: str, space: Space) -> str:
    """Optuna refuses changed choices within a study, so an edited space gets a study of its own.

    The sampler still sees the earlier trials, because it reads them from the ledger.
    """
    digest = hashlib.sha256(repr(sorted(space.items())).encode()).hexdigest()[:6]
    return f"{_study_prefix(revision)}{learner}/{digest}"


def _study_prefix(revision: Revision) -> str:
    return f"{revision.experiment.name}/{revision.number}-{revision.id[:6]}/"


@dataclass(frozen=True, eq=False)
class Records:
    """The studies and runs of one revision."""

    ledger: Ledger
    revision: Revision

    def create_studies(self, spaces: Mapping[str, Space]) -> None:
        """The caller holds the experiment's lock."""
        for learner, space in spaces.items():
            optuna.create_study(
                storage=self.ledger.database.optuna,
                study_name=study_name(self.revision, learner, space),
                direction="maximize" if self.revision.greater_is_better else "minimize",
                load_if_exists=True,
            )
        for claim in adopt_runs(self.ledger, self.revision):
            if claim.config.learner in spaces:
                space = spaces[claim.config.learner]
                self.end_trial(self.start_trial(claim, space, str(claim.outcome.run_id)), claim)

    def start_run(self, claim: Claim, parent: str) -> Run:
        return runs.start_trial(
            self.revision,
            claim.name,
            learner=claim.config.learner,
            family=claim.family,
            parent=parent,
            claim=claim.id,
            config=claim.config.to_json(),
            params=claim.config.point,
        )

    def start_trial(self, claim: Claim, space: Space, run_id: str) -> int:
        storage = self.ledger.database.optuna
        params = part_inside(space, claim.config.point)
        template = create_trial(
            state=TrialState.RUNNING,
            params=params,
            distributions=distributions({name: space[name] for name in params}),
            user_attrs={"claim": claim.id, "run_id": run_id},
        )
        name = study_name(self.revision, claim.config.learner, space)
        return storage.create_new_trial(storage.get_study_id_from_name(name), template)

    def end_trial(self, trial_id: int, claim: Claim) -> None:
        result = claim.outcome.result
        # A request that was sent twice leaves a twin, which must not count as a second result.
        twin = claim.outcome.trial_id not in (None, trial_id)
        state = TrialState.FAIL if twin else _ENDINGS[claim.state][0]
        with suppress(UpdateFinishedTrialError):
            values = [result.score] if result and not twin else None
            self.ledger.database.optuna.set_trial_state_values(trial_id, state, values)

    def end_run(self, run: Run, claim: Claim) -> None:
        outcome = claim.outcome
        if outcome.run_id not in (None, run.id):
            runs.abandon_trial(run, "KILLED", State.KILLED, "A repeated request made this twin.")
        elif outcome.result:
            runs.finish_trial(run, outcome.result)
        else:
            runs.abandon_trial(
                run, _ENDINGS[claim.state][1], claim.state, outcome.reason, outcome.fit_seconds
            )

    def reconcile(self) -> None:
        """Finish publishing each trial that has ended in the ledger but looks as if it runs."""
        open_trials, open_runs = self._running_trials(), list(runs.running_trials(self.revision))
        history = self.ledger.history(self.revision.id)
        ended = {claim.id: claim for claim in history if claim.state is not State.RUNNING}
        for trial in open_trials:
            if claim := ended.get(trial.user_attrs.get("claim", "")):
                self.end_trial(trial._trial_id, claim)
        for run in open_runs:
            if claim := ended.get(run.tags.get(runs.CLAIM, "")):
                self.end_run(run, claim)

    def _running_trials(self) -> list[FrozenTrial]:
        storage, prefix = self.ledger.database.optuna, _study_prefix(self.revision)
        return [
            trial
            for study in storage.get_all_studies()
            if study.study_name.startswith(prefix)
            for trial in storage.get_all_trials(study._study_id, states=[TrialState.RUNNING])
        ]
