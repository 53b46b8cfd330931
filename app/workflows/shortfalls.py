"""Notes for the summary, where `--time` has cost the model something."""

from collections import Counter
from collections.abc import Sequence

from ..problem.errors import listed
from ..problem.metrics import Metric
from ..reports.formats import counted, number
from ..studies.claims import Claim, State

_LARGE_SHARE_OF_TIME = 0.5


def too_slow_to_predict(claims: Sequence[Claim], metric: Metric, n_rows: int) -> list[str]:
    scores = [claim.outcome.result.score for claim in claims if claim.outcome.result]
    if not scores:
        return []
    return [
        f"Left out, as too slow to predict {counted(n_rows, 'row')} within --time: "
        f"{listed(claim.name for claim in claims)} (best own {metric.name} "
        f"{number(min(scores, key=metric.loss))}). `stackyard ensemble` has no time limit, and "
        "leaves none out."
    ]


def too_few_trials(claims: Sequence[Claim], seconds: float, reserved: float) -> list[str]:
    """`claims` are this command's, and `reserved` is the part of `seconds` kept from them."""
    count, notes = Counter(claim.state for claim in claims), []
    if count[State.LATE] > count[State.COMPLETE] + count[State.PRUNED]:
        notes.append(f"{count[State.LATE]} of {counted(len(claims), 'trial')} ran out of time.")
    if reserved > _LARGE_SHARE_OF_TIME * seconds:
        notes.append(
            f"Ensembling and predicting were expected to take {reserved:.0f} s, so --time "
            f"{seconds:.0f}s left room for {counted(count[State.COMPLETE], 'complete trial')}. "
            "Without --test, tuning gets that time, and `stackyard predict` can follow."
        )
    advice = "The same command with a longer --time goes on from here."
    return [" ".join([*notes, advice])] if notes else []
