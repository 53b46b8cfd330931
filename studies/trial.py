"""Running one claimed trial, and publishing it: artifacts, ledger, Optuna, then the run."""

import logging
import math
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ..learners.config import Limits
from ..learners.cross_validation import CVResult, OutOfTime, cross_validate
from ..problem.problem import Problem
from ..tracking.oof_files import OofFiles
from ..tracking.runs import Run
from ..tracking.trials import FOLD_MODELS, OOF, TrialResult
from ..tracking.workspace import redact
from .claims import Claim, Outcome, State
from .ledger import Ledger
from .outages import is_disk_full, patiently
from .plan import Plan
from .pruning import HopelessError, Pruner, best_losses
from .records import Records
from .scheduling import Proposal
from .searches import Search
from .standing import contenders

_LONGEST_REASON = 1000
_SECONDS_BETWEEN_LOOKS = 0.6
# Registering reads a member, writes it into the model, and uploads that.
_SAVES_TO_REGISTER = 2.5
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class TrialRunner:
    """Time spent inside `watched` counts towards --trial-timeout. A wait for a server does not."""

    records: Records
    plan: Plan
    searches: Mapping[str, Search]
    problem: Problem
    threads: int
    watched: Callable[[], AbstractContextManager[None]]

    def run(self, claim: Claim, proposal: Proposal) -> None:
        records, learner = self.records, claim.config.learner
        deadline = None if proposal.seconds is None else time.monotonic() + proposal.seconds
        run = patiently(lambda: records.start_run(claim, self.plan.parents[learner]))
        space = self.searches[learner].space
        trial_id = patiently(lambda: records.start_trial(claim, space, run.id))

        state, outcome = self._attempt(claim, run, deadline, prunable=proposal.prunable)

        outcome = replace(outcome, run_id=run.id, trial_id=trial_id)
        ended = patiently(lambda: records.ledger.end(claim, state, outcome))
        if ended is None:
            # Taken for dead while suspended: the retry is what counts, not this result.
            patiently(records.reconcile)
            return
        patiently(lambda: records.end_trial(trial_id, ended))
        patiently(lambda: records.end_run(run, ended))
        if state is State.COMPLETE:
            # These are courtesies, and their runs may have been deleted in the UI.
            for tidy in (self._chart_best_score, self._discard_displaced_models):
                with suppress(Exception):
                    tidy(ended)

    def _attempt(
        self, claim: Claim, run: Run, deadline: float | None, *, prunable: bool
    ) -> tuple[State, Outcome]:
        search, metric = self.searches[claim.config.learner], self.problem.metric
        rival = best_losses(self._family(claim), metric) if prunable else []
        pruner = Pruner(rival, metric, len(self.problem.folds.splits)) if rival else None
        adapt = self.plan.explore and not search.exact
        limits = Limits(deadline, self.threads, adapt, _Slip(self.records.ledger, claim, deadline))
        began = time.monotonic()
        with tempfile.TemporaryDirectory(dir=run.tracker.scratch) as folder:
            try:
                with self.watched():
                    result = cross_validate(
                        self.problem, claim.config, limits, pruner, search.learner
                    )
                if not math.isfinite(result.score):
                    raise ValueError(f"its {metric.name} is {result.score}")
                files, summary = self._write_files(claim, result, Path(folder))
            except HopelessError as hopeless:
                return State.PRUNED, Outcome(
                    reason=str(hopeless), fit_seconds=time.monotonic() - began
                )
            except OutOfTime as late:
                reason = f"It needed about {late.needed_seconds:.0f} s, more than it was allowed."
                return State.LATE, Outcome(reason=reason, needed_seconds=late.needed_seconds)
            except Exception as error:
                if is_disk_full(error):
                    raise
                _log.exception("Trial %s failed", claim.name)
                reason = redact(f"{type(error).__name__}: {error}")[:_LONGEST_REASON]
                return State.FAILED, Outcome(reason=reason)
            patiently(lambda: run.upload(*files))
        return State.COMPLETE, Outcome(result=summary)

    def _write_files(
        self, claim: Claim, result: CVResult, folder: Path
    ) -> tuple[Sequence[Path], TrialResult]:
        self._oof_files.write(result.oof, folder / OOF)
        summary = _summary(result)
        complete = replace(claim, outcome=Outcome(result=summary))
        kept = contenders([*self._family(claim), complete], self.problem.metric)
        if self.plan.explore and complete not in kept:
            return [folder / OOF], summary
        began = time.perf_counter()
        result.member.save(folder / FOLD_MODELS)
        copying = _SAVES_TO_REGISTER * (time.perf_counter() - began)
        summary = replace(summary, load_seconds=summary.load_seconds + copying)
        return [folder / OOF, folder / FOLD_MODELS], summary

    def _discard_displaced_models(self, ended: Claim) -> None:
        """On a server that takes a permission which workers may lack, so it is left to `gc`."""
        tracker, metric = self.records.revision.run.tracker, self.problem.metric
        if tracker.workspace.tracks_locally and self.plan.explore:
            family = self._family(ended)
            before = contenders((claim for claim in family if claim.id != ended.id), metric)
            for claim in set(before) - set(contenders(family, metric)):
                if (run := tracker.run(str(claim.outcome.run_id))).has(FOLD_MODELS):
                    run.discard(FOLD_MODELS)

    def _chart_best_score(self, ended: Claim) -> None:
        learner, loss = ended.config.learner, self.problem.metric.loss
        results = (c.outcome.result for c in self._history() if c.config.learner == learner)
        scores = [result.score for result in results if result]
        if (result := ended.outcome.result) and result.score == min(scores, key=loss):
            parent = self.records.revision.run.tracker.run(self.plan.parents[learner])
            parent.log(metrics={"score": result.score}, step=len(scores))

    def _family(self, claim: Claim) -> list[Claim]:
        return [each for each in self._history() if each.family == claim.family]

    def _history(self) -> list[Claim]:
        return patiently(lambda: self.records.ledger.history(self.records.revision.id))

    @cached_property
    def _oof_files(self) -> OofFiles:
        return OofFiles(self.problem.outline)


class _Slip:
    """How far the budget's end has moved into a trial's time, as the reserve for it grew."""

    def __init__(self, ledger: Ledger, claim: Claim, deadline: float | None) -> None:
        self._ledger, self._budget, self._deadline = ledger, claim.budget, deadline
        self._lost, self._next_look = 0.0, time.monotonic() + _SECONDS_BETWEEN_LOOKS

    def __call__(self) -> float:
        if self._deadline is not None and time.monotonic() >= self._next_look:
            self._next_look = math.inf  # If the database is away, do not wait for it again.
            with suppress(Exception):
                end = self._ledger.budget(self._budget).deadline or math.inf
                left = end - self._ledger.database.now()
                self._lost = max(self._deadline - time.monotonic() - left, 0.0)
                self._next_look = time.monotonic() + max(_SECONDS_BETWEEN_LOOKS, left / 10)
        return self._lost


def _summary(result: CVResult) -> TrialResult:
    return TrialResult(
        result.score,
        tuple(map(float, result.fold_scores)),
        result.config.to_json(),
        result.fit_seconds,
        result.predict_seconds,
        result.speed.latency_ms,
        result.speed.batch_row_ms,
        result.speed.load_seconds,
    )
