"""What commands report. These fields are the keys of their `--json`."""

from dataclasses import dataclass
from typing import Self

from ..studies.progress import Progress
from ..tracking.revisions import Revision

Interval = tuple[float, float]


@dataclass(frozen=True)
class Status:
    name: str
    revision: str
    metric: str
    progress: Progress

    @classmethod
    def of(cls, revision: Revision, progress: Progress) -> Self:
        return cls(revision.experiment.name, revision.label, revision.metric, progress)


@dataclass(frozen=True)
class MemberSummary:
    """`weight` is None in a non-linear stack. `config` is JSON, and None for an imported run."""

    name: str
    run_id: str
    learner: str
    weight: float | None
    score: float
    config: str | None


@dataclass(frozen=True)
class Scored:
    """`gain` is over `best_single`, and positive where the ensemble is better.

    `scored_on` is "cross-fitted" or "holdout". `fitted_score` is on the rows that fitted the
    weights, so it is too good: it is there only for contrast. `recipe` is the method with any
    calibration or threshold that follows it.
    """

    score: float
    interval: Interval
    best_single: float
    gain: float
    gain_interval: Interval
    scored_on: str
    cross_fitted_score: float
    fold_mean: float
    fold_std: float
    fitted_score: float
    method: str
    recipe: str
    members: tuple[MemberSummary, ...]
    latency_ms: float
    rejected_share: float
    label_scores: dict[str, float]


@dataclass(frozen=True)
class Difference:
    """This ensemble against the one that `--like` named. Positive is better."""

    against: str
    gain: float
    interval: Interval


@dataclass(frozen=True)
class Failure:
    learner: str
    trials: int
    error: str


@dataclass(frozen=True)
class Summary(Scored):
    """The registered model or, where none was registered, the ensemble of all that was chosen.

    `out` is set where `--out` has members that the registered model cannot run.
    """

    name: str
    revision: str
    metric: str
    tracking_uri: str
    trials: int
    failures: tuple[Failure, ...]
    notes: tuple[str, ...]
    version: int | None = None
    model_uri: str | None = None
    run_id: str | None = None
    out: Scored | None = None
    like: Difference | None = None
