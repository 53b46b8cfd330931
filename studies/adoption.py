"""Taking up the trials that MLflow has from another study database, such as one now deleted."""

import uuid

from ..learners.config import Config
from ..tracking.revisions import Revision
from ..tracking.runs import KIND, REVISION, STATE
from ..tracking.trials import CLAIM, TrialRun, abandon_trial
from .claims import Claim, Outcome, State
from .ledger import Ledger

_NO_ONE = uuid.UUID(int=0).hex
_TRAINED = (State.COMPLETE, State.PRUNED)


def adopt_runs(ledger: Ledger, revision: Revision) -> list[Claim]:
    """Enter them in the ledger, so that none is trained again. The caller holds the lock."""
    experiment = revision.experiment
    if experiment.tracker.workspace.tracks_locally and ledger.history(revision.id):
        return []
    runs = list(experiment.tracker.search(experiment.id, {KIND: "trial", REVISION: revision.id}))
    # Read after the runs, so it has the claim of every run that this database's workers began.
    history = ledger.history(revision.id)
    ours = {claim.id for claim in history}
    taken = {claim.key for claim in history if claim.state in _TRAINED}
    found: dict[str, Claim] = {}
    for run in runs:
        trial = TrialRun(run, revision)
        if trial.config_asked is None or run.tags[CLAIM] in ours:
            continue
        if run.status == "RUNNING":
            # If its worker is alive after all, it ends the run again with its result.
            abandon_trial(run, "KILLED", State.KILLED, "Its study database is gone.")
        elif run.tags.get(STATE) in _TRAINED:
            claim = _claim_of(trial, Config.from_json(trial.config_asked))
            if claim.key not in taken:
                found.setdefault(claim.key, claim)
    return ledger.adopt(revision.id, list(found.values()))


def _claim_of(trial: TrialRun, config: Config) -> Claim:
    run, state = trial.run, State(trial.run.tags[STATE])
    # Keeping its number keeps new runs from taking its name.
    suffix = run.name.rpartition("-")[2]
    return Claim(
        id=uuid.uuid4().hex,
        number=int(suffix) if suffix.isdecimal() and len(suffix) < 9 else 0,
        key=config.key,
        attempt=0,
        budget=_NO_ONE,
        worker=_NO_ONE,
        config=config,
        started=run.started,
        state=state,
        ended=run.ended,
        outcome=Outcome(run_id=run.id, result=trial.result if state is State.COMPLETE else None),
    )
