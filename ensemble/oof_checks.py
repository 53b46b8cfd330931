"""Set outside OOF predictions against the labels: swapped, too good, or not good at all."""

import warnings
from contextlib import suppress

import numpy as np

from ..problem.errors import StackyardError
from ..problem.folds import Folds
from ..problem.labels import Labels, Rows, Scores, Task
from ..problem.metrics import Metric

_ROWS_CHECKED = 50_000
# Classes count as swapped when they are ordered the wrong way by this many standard errors, and
# by this many standard deviations (an AUC below about 0.4).
_SWAP_ERRORS, _SWAP_DEVIATIONS = 5.0, 0.35
_FEWEST_TO_JUDGE = 10
_NEARLY_PERFECT = 1e-3
_FAR_AHEAD = 0.4
_SOME_SKILL = 0.8
_SKILL_ERRORS = 2.5
_SHARE_OF_A_FOLD = 0.04


def check_oof(
    source: str,
    oof: Scores,
    labels: Labels,
    folds: Folds,
    metric: Metric,
    rival: float | None = None,
) -> tuple[str, ...]:
    """Refuse swapped classes, and warn of predictions that are too good or too poor.

    `rival` is the best score of the models that are known to be out-of-fold.
    """
    checker = OofChecker(labels, folds.scored, metric)
    checker.refuse_swapped(source, oof)
    warning = checker.too_good(source, checker.score(oof), rival)
    return tuple(filter(None, (warning, checker.too_poor(source, oof))))


class OofChecker:
    """Checks any number of files against the same labels, on a sample of a large table."""

    def __init__(self, labels: Labels, scored: Rows, metric: Metric) -> None:
        if len(scored) > _ROWS_CHECKED:
            scored = np.sort(np.random.default_rng(0).choice(scored, _ROWS_CHECKED, replace=False))
        self._rows, self._labels, self._metric = scored, labels.take(scored), metric
        truth = self._labels.perfect_scores
        constant = np.broadcast_to(truth.mean(axis=0), truth.shape)
        self._perfect = self._blind_error = np.nan
        # A user's metric need not be defined on either.
        with suppress(StackyardError), warnings.catch_warnings(action="ignore"):
            self._perfect = metric.score(self._labels, truth)
            self._blind_error = self._error(metric.score(self._labels, constant))

    def score(self, oof: Scores) -> float:
        return self._metric.score(self._labels, oof[self._rows])

    def _error(self, score: float) -> float:
        return abs(score - self._perfect)

    def too_good(self, source: str, score: float, rival: float | None) -> str | None:
        error = self._error(score)
        rivals_error = np.nan if rival is None else self._error(rival)
        if error <= _NEARLY_PERFECT * self._blind_error:
            reason = "is all but perfect"
        elif error < _FAR_AHEAD * rivals_error and rivals_error < _SOME_SKILL * self._blind_error:
            reason = f"is far ahead of the other models ({rival:.5g} at best)"
        else:
            return None
        return (
            f"{source} may be too good to be out-of-fold: its {self._metric.name} of {score:.5g} "
            f"{reason}. Check that no row was predicted by a model that trained on it."
        )

    def too_good_among(self, scores: dict[str, float]) -> tuple[str, ...]:
        """Sets each of the better half beside the models behind it, so two leaks hide neither."""
        ranked = sorted(scores, key=lambda source: self._error(scores[source]))
        rivals: dict[str, float] = {}
        for n_ahead in range(1, len(ranked) // 2 + 1):
            last, rival = ranked[n_ahead - 1], scores[ranked[n_ahead]]
            if self._error(scores[last]) < _FAR_AHEAD * self._error(rival):
                rivals = dict.fromkeys(ranked[:n_ahead], rival) | rivals
        found = (self.too_good(name, scores[name], rivals.get(name)) for name in ranked)
        return tuple(warning for warning in found if warning)

    def too_poor(self, source: str, oof: Scores) -> str | None:
        truth, scores = self._labels.perfect_scores.astype(float), oof[self._rows].astype(float)
        level, deviation = truth.mean(), truth.std()
        zero = np.asarray(~scores.any(axis=1))
        if zero.sum() >= max(_FEWEST_TO_JUDGE, _SHARE_OF_A_FOLD * len(zero)):
            # A model that means its zeros gives them to rows whose truth is unlike the rest.
            noise = 3 * deviation / np.sqrt(zero.sum()) * (self._labels.task is Task.REGRESSION)
            if abs(truth[zero].mean() - level) < max(abs(level) / 2, noise):
                return (
                    f"{source} is exactly 0 in {zero.mean():.0%} of its rows, whatever their "
                    "truth. Check that every fold was filled in."
                )
        truth, scores = truth - truth.mean(axis=0), scores - scores.mean(axis=0)
        products = (truth * scores).sum()
        # The variance of that sum if the rows were shuffled.
        variance = ((truth.T @ truth) * (scores.T @ scores)).sum() / len(truth)
        if products > _SKILL_ERRORS * np.sqrt(max(variance, 0)):
            return None
        return (
            f"{source} is no better than chance: its {self._metric.name} is "
            f"{self.score(oof):.5g}. Check that its rows are in the right order."
        )

    def refuse_swapped(self, source: str, oof: Scores) -> None:
        labels = self._labels
        if labels.task is Task.REGRESSION:
            return
        truth, scores = labels.perfect_scores.astype(float), oof[self._rows].astype(float)
        if labels.task is Task.BINARY:
            truth, scores = np.hstack([1 - truth, truth]), np.hstack([1 - scores, scores])
        counts = truth.sum(axis=0)[:, None]
        means = truth.T @ scores / counts.clip(1)
        variances = (truth.T @ scores**2 / counts.clip(1) - means**2).clip(1e-12)
        # On the rows of class a: how far column a leads column b, and a bound on its variance.
        lead = means.diagonal()[:, None] - means
        variance = 2 * (variances.diagonal()[:, None] + variances)
        noise = variance / counts.clip(1)
        bar = np.maximum(
            _SWAP_ERRORS * np.sqrt(noise + noise.T),
            _SWAP_DEVIATIONS * np.sqrt((variance + variance.T) / 2),
        )
        swapped = (lead + lead.T < -bar) & (np.minimum(counts, counts.T) >= _FEWEST_TO_JUDGE)
        if not swapped.any():
            return
        first, second = (labels.classes[index] for index in np.argwhere(swapped)[0])
        fix = f"Name each column for its class, as in proba_{second}."
        if labels.task is Task.BINARY:
            fix = f"Give the probability of '{second}', or name the other class in --positive."
        raise StackyardError(
            f"{source} seems to have the classes '{first}' and '{second}' swapped: it is far "
            f"worse than chance at telling them apart. {fix}"
        )
