"""Keeping back, from `--time`, what the work after tuning will need."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from ..ensemble.building import estimate_seconds, warm_up
from ..ensemble.candidates import KEPT_PER_FAMILY
from ..ensemble.recipe import Recipe
from ..problem.metrics import Metric
from ..studies.outages import patiently
from .attesting import seconds_to_attest
from .tuning import Tuning

_FIXED_SECONDS = 1.2
_SECONDS_TO_LIST_A_RUN = 0.001
_SECONDS_TO_COPY_A_MEMBER = 0.04
_SECONDS_TO_WRITE_A_CELL = 1.5e-6
_LARGEST_SHARE_FOR_BLENDING = 0.12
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

    def _estimate(self) -> tuple[float, float]:
        tuning, problem = self._tuning, self._tuning.problem
        history = patiently(lambda: tuning.records.ledger.history(tuning.revision.id))
        by_family: dict[str, list[float]] = {}
        for claim in history:
            if result := claim.outcome.result:
                by_family.setdefault(claim.family, []).append(result.predict_seconds)
        shortlisted = sum(min(len(each), KEPT_PER_FAMILY) for each in by_family.values())
        blending = estimate_seconds(shortlisted + 2, problem.labels, problem.folds, self._recipe)
        blending = min(blending, _LARGEST_SHARE_FOR_BLENDING * (tuning.budget.seconds or 0))
        # A trial predicts each scored row with one model a repeat. A test row meets every model.
        validated = sum(len(split.valid) for split in problem.folds.splits)
        n_models = 1 if problem.folds.forward else len(problem.folds.splits)
        one_of_each = sum(sum(each) / len(each) for each in by_family.values())
        predicting = one_of_each * self._n_predicted * n_models / validated
        writing = self._n_predicted * (problem.labels.n_outputs + 3) * _SECONDS_TO_WRITE_A_CELL
        overhead = (
            len(history) * _SECONDS_TO_LIST_A_RUN + len(by_family) * _SECONDS_TO_COPY_A_MEMBER
        )
        return blending, _FIXED_SECONDS + seconds_to_attest(
            tuning.revision
        ) + overhead + predicting + writing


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
