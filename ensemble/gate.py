"""Whether a challenger may replace the champion. Nothing here reads a file, a server or a clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..problem.errors import StackyardError
from ..problem.labels import Labels, Prediction
from ..problem.metrics import Metric
from .bootstrap import Interval, gain_between, resample

FEWEST_ROWS = 20
"""On fewer, a comparison is a coin toss whose bootstrap interval can still look certain."""

INPUTS, SCORE = "inputs", "score"
ASK_FOR_ROWS = "Give labelled rows that neither model trained on, with --on FILE."


class IncomparableError(StackyardError):
    """There is nothing fair to compare the two on. The gate refuses, and says what it needs."""


@dataclass(frozen=True)
class Policy:
    """`tolerance` is a loss in the metric's own units."""

    require_gain: bool = False
    tolerance: float = 0.0
    allow_new_columns: bool = False
    force: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance < math.inf:
            raise StackyardError(
                f"--tolerance must be 0 or more, in the metric's units, not {self.tolerance:g}."
            )


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


@dataclass(frozen=True, eq=False)
class Paired:
    """Both models' predictions for the same rows. `basis` says where those came from."""

    basis: str
    metric: Metric
    labels: Labels
    champion: Prediction
    challenger: Prediction


@dataclass(frozen=True)
class Figures:
    """A positive `gain` favours the challenger, whichever way the metric runs."""

    basis: str
    metric: str
    rows: int
    champion: float
    challenger: float
    gain: float
    interval: Interval

    def __str__(self) -> str:
        new, old = _plain(self.challenger, 5), _plain(self.champion, 5)
        gain, low, high = (_plain(each, 3, sign=True) for each in (self.gain, *self.interval))
        return (
            f"{self.metric} {new} against the champion's {old} on {self.rows:,} rows "
            f"({self.basis}): gain {gain}, 95% interval {low} to {high}."
        )


def _plain(value: float, digits: int, *, sign: bool = False) -> str:
    """A large number in full, not as a power of ten."""
    form = ",.0f" if abs(value) >= 10 ** (digits - 1) else f".{digits}g"
    return format(value, f"+{form}" if sign else form)


@dataclass(frozen=True)
class Verdict:
    """`waived` names the failed checks that the policy let through."""

    passed: bool
    checks: tuple[Check, ...]
    waived: tuple[str, ...]
    figures: Figures | None


def measure(paired: Paired, seed: int = 0) -> Figures:
    """Score both on the same resampled rows, groups or blocks of time."""
    metric, labels = paired.metric, paired.labels
    if len(labels) < FEWEST_ROWS:
        found = f"{len(labels)} row(s) are new to both ({paired.basis})"
        raise IncomparableError(f"{found}, and a comparison needs {FEWEST_ROWS}. {ASK_FOR_ROWS}")
    new, old = resample(metric, labels, [paired.challenger, paired.champion], seed)
    gain, interval = gain_between(metric, new, old)
    scores = float(old[0]), float(new[0])
    return Figures(paired.basis, metric.name, len(labels), *scores, gain, interval)


def gate(checks: Sequence[Check], figures: Figures | None, policy: Policy) -> Verdict:
    """Without `figures` the checks decide alone, as they do for a first version."""
    checks = (*checks, *([_judge(figures, policy)] if figures else []))
    failed = [check.name for check in checks if not check.passed]
    waived = [
        name for name in failed if policy.force or (name == INPUTS and policy.allow_new_columns)
    ]
    return Verdict(failed == waived, checks, tuple(waived), figures)


def _judge(figures: Figures, policy: Policy) -> Check:
    allowed = f"a loss of {policy.tolerance:g}" if policy.tolerance else "zero"
    if math.isnan(figures.gain):
        fault = f"{figures.metric} is undefined on these rows. {ASK_FOR_ROWS}"
    elif figures.gain < -policy.tolerance:
        fault = "The challenger is worse. --tolerance allows a stated loss."
    elif policy.require_gain and not figures.interval[0] > -policy.tolerance:
        fault = f"--require-gain needs the whole interval above {allowed}."
    else:
        return Check(SCORE, True, str(figures))
    return Check(SCORE, False, f"{figures} {fault}")
