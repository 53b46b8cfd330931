"""From MLflow's finished runs to an ensemble's candidates, and to the members behind them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..learners.base import Learner
from ..learners.config import Config
from ..learners.cross_validation import cross_validate
from ..learners.member import Member
from ..problem.errors import StackyardError, suggestion
from ..problem.labels import Scores
from ..problem.metrics import Metric
from ..problem.problem import Outline, Problem
from ..tracking.failures import DamagedArtifactError
from ..tracking.oof_files import OofFiles
from ..tracking.revisions import Revision
from ..tracking.trials import FOLD_MODELS, IMPORTED, OOF, TrialRun, finished_trials
from .candidates import Candidate, UnreadableCandidate

_SHORTEST_ID = 6
# Other threads or processors change the last digits, and with them a few splits of a tree.
_RETRAINING_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class Pulled:
    """`key` is the run's name, with its revision's label if that is not the main one."""

    key: str
    trial: TrialRun
    servable: bool
    pinned: bool = False

    def answers_to(self, selector: str) -> bool:
        by_id = len(selector) >= _SHORTEST_ID and self.trial.run.id.startswith(selector)
        return by_id or selector == self.key


def pull(main: Revision, others: Sequence[Revision]) -> list[Pulled]:
    """Every finished run, in the order they started."""
    pulled: dict[str, Pulled] = {}
    for revision in (main, *others):
        same_inputs = revision.has_inputs_of(main)
        for trial in sorted(finished_trials(revision), key=lambda each: each.run.started):
            key = trial.run.name if revision is main else f"{revision.label}/{trial.run.name}"
            key = f"{key}-{trial.run.id[:_SHORTEST_ID]}" if key in pulled else key
            pulled[key] = Pulled(key, trial, same_inputs and trial.learner != IMPORTED)
    return list(pulled.values())


def choose(pulled: Sequence[Pulled], runs: Sequence[str], exclude: Sequence[str]) -> list[Pulled]:
    """A selector is a run's name, the start of its id, or a learner. Named runs are pinned."""
    known = dict.fromkeys(name for each in pulled for name in (each.trial.learner, each.key))
    for selector in (*runs, *exclude):
        if selector not in known and not any(each.answers_to(selector) for each in pulled):
            raise StackyardError(
                f"No finished run or learner is called '{selector}'. {suggestion(selector, known)}"
            )
    chosen = []
    for each in pulled:
        named = any(map(each.answers_to, runs))
        wanted = not runs or named or each.trial.learner in runs
        if wanted and not (any(map(each.answers_to, exclude)) or each.trial.learner in exclude):
            chosen.append(replace(each, pinned=named))
    return chosen


class Puller:
    """Loads what runs on the outline's rows have stored."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline

    def candidate(self, pulled: Pulled) -> Candidate:
        trial, outline = pulled.trial, self._outline
        result, load = trial.result, partial(self.oof, trial)
        scores: Sequence[float] = result.fold_scores
        if trial.revision.metric != outline.metric.name:
            scores = fold_scores(load(), outline, outline.metric)
        family = trial.family
        if trial.revision.fingerprint != outline.fingerprint:
            family = f"{trial.revision.label}/{family}"
        return Candidate(
            pulled.key, family, scores, result.latency_ms, pulled.servable, load, pulled.pinned
        )

    def oof(self, trial: TrialRun) -> Scores:
        try:
            return self._files.read(trial.run.fetch(OOF))
        except DamagedArtifactError as error:
            raise UnreadableCandidate(f"{OOF} is missing or was altered") from error

    def stored_member(self, trial: TrialRun) -> Member | None:
        try:
            return Member.load(trial.run.fetch(FOLD_MODELS))
        except (DamagedArtifactError, FileNotFoundError):  # A worker may be discarding it just now.
            return None

    def retrained_member(
        self, trial: TrialRun, problem: Problem, learner: Learner
    ) -> Member | None:
        """None if training again does not give the predictions that the blend was fitted on."""
        config = Config.from_json(str(trial.result.config))
        result = cross_validate(problem, config, learner=learner)
        scored = self._outline.folds.scored
        stored = self.oof(trial)[scored]
        difference = np.sqrt(np.mean((result.oof[scored] - stored) ** 2))
        spread = np.sqrt(stored.var(axis=0).mean())
        return result.member if difference <= _RETRAINING_TOLERANCE * spread + 1e-7 else None

    @cached_property
    def _files(self) -> OofFiles:
        return OofFiles(self._outline)


def fold_scores(oof: Scores, outline: Outline, metric: Metric) -> tuple[float, ...]:
    valid = (split.valid for split in outline.folds.splits)
    return tuple(metric.score(outline.labels.take(rows), oof[rows]) for rows in valid)
