"""The models that an ensemble may use, and the shortlist whose predictions are loaded."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..model.blend_combiners import Array
from ..problem.errors import StackyardError
from ..problem.labels import Rows, Scores
from ..problem.metrics import Metric

KEPT_PER_FAMILY = 3
"""The shortlist takes no more than this many of a family, beside pinned candidates."""

# Methods are compared in threads, which must not fetch the same file at once.
_one_download = threading.Lock()


class UnreadableCandidate(StackyardError):  # noqa: N818
    """A candidate's predictions are damaged or gone, so it is left out."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A family is a learner with a feature view, or one file. `fold_scores` has one per split."""

    key: str
    family: str
    fold_scores: Sequence[float] | Array
    latency_ms: float
    servable: bool
    load_oof: Callable[[], Scores]
    pinned: bool = False


class Library:
    """Candidates whose predictions are each loaded once, and only when shortlisted."""

    def __init__(self, candidates: Sequence[Candidate], metric: Metric, scored: Rows) -> None:
        self.candidates = {candidate.key: candidate for candidate in candidates}
        self.unreadable: dict[str, str] = {}
        self._metric = metric
        self._scored = scored
        self._loaded: dict[str, Scores] = {}

    def oof(self, key: str) -> Scores:
        if key not in self._loaded:
            with _one_download:
                oof = np.asarray(self.candidates[key].load_oof(), dtype=np.float32)
            if not np.isfinite(oof).all() and not np.isfinite(oof[self._scored]).all():
                raise UnreadableCandidate("some of its predictions are missing or infinite")
            self._loaded[key] = oof
        return self._loaded[key]

    def readable(self, key: str) -> bool:
        if key not in self.unreadable:
            try:
                self.oof(key)
            except UnreadableCandidate as error:
                self.unreadable[key] = str(error)
        return key not in self.unreadable

    def shortlist(self, splits: Rows, per_family: int, max_latency_ms: float | None) -> list[str]:
        """The best few of each family by their scores on `splits` alone, and the pinned.

        Families are never ranked against each other: a model with a poor score of its own is
        often the one that adds most.
        """
        families: dict[str, list[Candidate]] = defaultdict(list)
        # By key, since the order that they came in may be that of their scores on all rows.
        for _, candidate in sorted(self.candidates.items()):
            families[candidate.family].append(candidate)
        chosen = set()
        for family in families.values():
            if len(family) > per_family:
                order = np.argsort(self._mean_losses(family, splits), kind="stable")
                family = [family[index] for index in order]
            places = per_family
            for candidate in family:
                if (places > 0 or candidate.pinned) and self.readable(candidate.key):
                    chosen.add(candidate.key)
                    places -= 1
        if not chosen:
            reasons = "".join(f" {key}: {why}." for key, why in list(self.unreadable.items())[:3])
            raise StackyardError(f"There are no predictions to combine.{reasons}")
        return self._fast_enough([key for key in self.candidates if key in chosen], max_latency_ms)

    def _mean_losses(self, family: list[Candidate], splits: Rows) -> Array:
        scores = np.array([candidate.fold_scores for candidate in family], dtype=float)[:, splits]
        counts = np.isfinite(scores).sum(axis=1)
        means = np.nansum(scores, axis=1) / counts.clip(1)
        return np.where(counts > 0, self._metric.loss(1.0) * means, np.inf)

    def _fast_enough(self, keys: list[str], limit: float | None) -> list[str]:
        if limit is None:
            return keys
        if fast := [key for key in keys if self.candidates[key].latency_ms <= limit]:
            return fast
        fastest = min(self.candidates[key].latency_ms for key in keys)
        raise StackyardError(
            f"No shortlisted model predicts a row within {limit:g} ms. "
            f"Raise --max-latency-ms to at least {np.ceil(fastest * 100) / 100:g}."
        )
