"""Which trials the ensemble would use if it were built now."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from statistics import fmean

import numpy as np

from ..ensemble.candidates import KEPT_PER_FAMILY
from ..ensemble.fitting import one_blas_thread
from ..ensemble.linear_stack import linear_stack
from ..ensemble.pool import Pool
from ..problem.labels import Rows, Scores
from ..problem.metrics import Metric
from ..problem.problem import Problem
from ..tracking.failures import is_tracking_outage
from ..tracking.oof_files import OofFiles
from ..tracking.tracker import Tracker
from ..tracking.trials import OOF
from .claims import Claim
from .pruning import fold_losses

# Enough to tell a member that matters from one that does not, in a few milliseconds.
_MOST_ROWS, _MOST_SCORES, _FEWEST_ROWS = 20_000, 60_000, 1500


def contenders(history: Iterable[Claim], metric: Metric) -> list[Claim]:
    """The complete trials that the shortlist can take: the best few of each family, and ties."""
    return [claim for family in _contenders_by_family(history, metric) for claim in family]


def _contenders_by_family(history: Iterable[Claim], metric: Metric) -> Iterator[list[Claim]]:
    families: dict[str, list[tuple[float, Claim]]] = defaultdict(list)
    for claim in history:
        if result := claim.outcome.result:
            losses = fold_losses(result.fold_scores, metric)
            families[claim.family].append((fmean(losses) if losses else np.inf, claim))
    for family in families.values():
        bar = sorted(loss for loss, _ in family)[:KEPT_PER_FAMILY][-1]
        yield [claim for loss, claim in family if loss <= bar]


def oof_reader(tracker: Tracker, problem: Problem) -> Callable[[Claim], Scores | None]:
    """It gives None for a trial whose run or predictions are gone."""
    files = OofFiles(problem.outline)

    def read(claim: Claim) -> Scores | None:
        try:
            return files.read(tracker.run(str(claim.outcome.run_id)).fetch(OOF))
        except Exception as error:
            if is_tracking_outage(error):
                raise
            return None

    return read


class Standing:
    def __init__(self, problem: Problem, read_oof: Callable[[Claim], Scores | None]) -> None:
        self._problem, self._read_oof = problem, read_oof
        self._scores: dict[str, Scores | None] = {}
        self._shares: dict[Claim, float] = {}

    def shares(self, history: Sequence[Claim]) -> dict[Claim, float]:
        """Each member's part of the weight, in a linear stack on a sample of the rows."""
        families = _contenders_by_family(history, self._problem.metric)
        # A small space can hold thousands of ties.
        claims = {c.id: c for each in families for c in each[:KEPT_PER_FAMILY]}
        if claims.keys() != self._scores.keys():
            known = self._scores
            self._scores = {
                key: known[key] if key in known else self._sample(claim)
                for key, claim in claims.items()
            }
            self._shares = {claims[key]: share for key, share in self._stack().items()}
        return self._shares

    def _sample(self, claim: Claim) -> Scores | None:
        oof = self._read_oof(claim)
        return None if oof is None else oof[self._rows]

    def _stack(self) -> dict[str, float]:
        read = {key: scores for key, scores in self._scores.items() if scores is not None}
        if not read:
            return {}
        labels, metric = self._problem.labels.take(self._rows), self._problem.metric
        scores, fold = np.stack(list(read.values())), np.zeros(len(labels), dtype=np.intp)
        pool = Pool(tuple(read), np.zeros(len(read)), scores, labels, metric, fold)
        with one_blas_thread():
            weights = linear_stack(pool).blend.weights or {}
        return {key: weight / (sum(weights.values()) or 1) for key, weight in weights.items()}

    @cached_property
    def _rows(self) -> Rows:
        scored, outputs = self._problem.folds.scored, self._problem.labels.n_outputs
        most = max(min(_MOST_SCORES // outputs, _MOST_ROWS), _FEWEST_ROWS)
        return np.sort(np.random.default_rng(0).permutation(scored)[:most])
