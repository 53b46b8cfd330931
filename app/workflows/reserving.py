"""Keeping back, from `--time`, what the work after tuning will need."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from statistics import fmean

from ..ensemble.building import estimate_seconds, warm_up
from ..ensemble.candidates import KEPT_PER_FAMILY
from ..ensemble.recipe import Recipe
from ..problem.metrics import Metric
from ..studies.claims import Claim
from ..studies.outages import patiently
from .attesting import seconds_to_attest
from .tuning import Tuning

_FIXED_SECONDS = 0.6
_SECONDS_TO_LIST_A_RUN = 0.001
_SECONDS_TO_COPY_A_FOLD_MODEL = 0.008
_SECONDS_TO_WRITE_A_CELL = 1.5e-6
_LARGEST_SHARE_FOR_BLENDING = 0.12
_LARGEST_SHARE_FOR_A_MEMBER = 0.15
_CHANGE_WORTH_WRITING = 0.2
_NEEDED_TO_FINISH = ("mlflow.pyfunc", "lightgbm", "sklearn.ensemble")


class Reserve:
    """Follows the trials, since what they cost to blend and to predict with is known only then."""

    def __init__(self, tuning: Tuning, recipe: Recipe, n_test: int, deadline: float | None) -> None:
        self._tuning, self._recipe, self._deadline = tuning, recipe, deadline
        self._n_predicted = n_test + len(tuning.problem.folds.holdout)
        self._reserved = self._after_blending = 0.0

    def update(self) -> None:
        if self._deadline is None:
            return
        blending, self._after_blending = self._estimate()
        seconds = blending + self._after_blending
        if abs(seconds - self._reserved) > _CHANGE_WORTH_WRITING:
            self._reserved = seconds
            self._tuning.end_by(self._deadline - seconds)

    def blend_deadline(self) -> float | None:
        if self._deadline is None:
            return None
        return max(self._deadline - self._after_blending, time.monotonic())

    def too_slow(self) -> list[Claim]:
        """The trials that would take too much of the time to predict with, if any others do not."""
        return [] if self._deadline is None else self._over_their_share(self._prediction_seconds())

    def _over_their_share(self, costs: dict[Claim, float]) -> list[Claim]:
        allowed = _LARGEST_SHARE_FOR_A_MEMBER * (self._tuning.budget.seconds or 0)
        allowed = max(allowed, min(costs.values(), default=0))
        return [claim for claim, seconds in costs.items() if seconds > allowed]

    def _prediction_seconds(self) -> dict[Claim, float]:
        tuning = self._tuning
        history = patiently(lambda: tuning.records.ledger.history(tuning.revision.id))
        return {
            claim: result.batch_row_ms * self._n_predicted / 1000
            for claim in history
            if (result := claim.outcome.result)
        }

    def _estimate(self) -> tuple[float, float]:
        tuning, problem = self._tuning, self._tuning.problem
        costs = self._prediction_seconds()
        too_slow = set(self._over_their_share(costs))
        by_family: dict[str, list[float]] = {}
        for claim, seconds in costs.items():
            if claim not in too_slow:
                by_family.setdefault(claim.family, []).append(seconds)
        shortlisted = sum(min(len(each), KEPT_PER_FAMILY) for each in by_family.values())
        blending = estimate_seconds(shortlisted + 2, problem.labels, problem.folds, self._recipe)
        blending = min(blending, _LARGEST_SHARE_FOR_BLENDING * (tuning.budget.seconds or 0))
        # An ensemble has about as many members as there are families.
        predicting = sum(map(fmean, by_family.values()))
        writing = self._n_predicted * (problem.labels.n_outputs + 3) * _SECONDS_TO_WRITE_A_CELL
        n_models = len(by_family) * len(problem.folds.splits)
        copying = len(costs) * _SECONDS_TO_LIST_A_RUN + n_models * _SECONDS_TO_COPY_A_FOLD_MODEL
        registering = _FIXED_SECONDS + seconds_to_attest(tuning.revision) + copying
        return blending, registering + predicting + writing


@contextmanager
def preloading(metric: Metric) -> Iterator[None]:
    """Import and compile while workers tune. Afterwards it would leave every other core idle."""

    def preload() -> None:
        with suppress(Exception):  # Whatever fails here fails again where it can be reported.
            for module in _NEEDED_TO_FINISH:
                import_module(module)
            warm_up(metric)
            import_module("..reports.report", __package__).warm_up()

    thread = threading.Thread(target=preload, daemon=True)
    thread.start()
    yield
    thread.join()
