"""Drawing a learner's next parameters with Optuna's samplers."""

import hashlib
from collections.abc import Iterator, Sequence

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from ..learners.space import Params, Space
from ..problem.metrics import Metric
from .claims import Claim, State
from .spaces import distributions, part_inside

# Every learner starts from good configurations, so few blind draws are needed.
_RANDOM_TRIALS = 4
# TPE's cost grows with its history, and old, poor trials add little to it.
_BEST_REMEMBERED = 25
_LATEST_REMEMBERED = 75


def draw_points(
    sampler: str, space: Space, past: Sequence[Claim], metric: Metric, seed: object
) -> Iterator[Params]:
    """An endless stream of points that depends only on the arguments.

    The sampler works on a copy of the study in memory. Asking the shared study would create a
    trial before the point is known, and so spend one on each point that has been tried already.
    """
    number = int.from_bytes(hashlib.sha256(repr(seed).encode()).digest()[:4])
    ranges = distributions(space)
    if sampler == "random":
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(number))
    else:
        tpe = optuna.samplers.TPESampler(seed=number, n_startup_trials=_RANDOM_TRIALS)
        study = optuna.create_study(sampler=tpe)
        study.add_trials(_as_trial(claim, space, ranges, metric) for claim in _recall(past, metric))
    while True:
        yield study.ask(ranges).params


def _recall(past: Sequence[Claim], metric: Metric) -> list[Claim]:
    scored = [
        (metric.loss(result.score), claim.number)
        for claim in past
        if (result := claim.outcome.result)
    ]
    best = {number for _, number in sorted(scored)[:_BEST_REMEMBERED]}
    informative = [claim for claim in past if claim.state not in (State.KILLED, State.STOPPED)]
    older, latest = informative[:-_LATEST_REMEMBERED], informative[-_LATEST_REMEMBERED:]
    return [claim for claim in older if claim.number in best] + latest


def _as_trial(
    claim: Claim, space: Space, ranges: dict[str, BaseDistribution], metric: Metric
) -> FrozenTrial:
    params = part_inside(space, claim.config.point)
    if result := claim.outcome.result:
        state, value = TrialState.COMPLETE, metric.loss(result.score)
    else:
        # TPE steers away from both: running trials, so that workers spread out, and poor ones.
        state = TrialState.RUNNING if claim.state is State.RUNNING else TrialState.PRUNED
        value = None
    used = {name: ranges[name] for name in params}
    return create_trial(state=state, value=value, params=params, distributions=used)
