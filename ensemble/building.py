"""The ensemble stage: fit a recipe, score it honestly, and set it beside the best single model."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module

from ..model.blend import Blend
from ..problem.errors import listed
from ..problem.features import Features
from ..problem.folds import Folds
from ..problem.labels import Labels, Prediction, Task
from ..problem.metrics import Metric
from .bootstrap import Interval
from .candidates import KEPT_PER_FAMILY, Candidate
from .comparing import Comparison, compare
from .evaluation import Contrast, Evaluation, evaluate, held_out_prediction, rejected_share
from .fitting import Fitter, one_blas_thread, rows_searched
from .methods import METHODS
from .pool import Fit, Step, Tried
from .recipe import Recipe
from .retreat import CrossFitted, retreat

__all__ = [
    "Comparison",
    "Ensemble",
    "build_ensemble",
    "compare",
    "estimate_seconds",
    "fit_alone",
    "warm_up",
]

_TYPICAL_SHORTLIST = 20 * KEPT_PER_FAMILY
_FEWEST_ROWS_IN_A_HURRY = 5000


@dataclass(frozen=True, eq=False)
class Ensemble:
    """`fitted_score` is on the rows that fitted the blend: too good, and only for contrast.

    `gain` is over `best_single`, and positive where the ensemble is better. `limit_cost` is the
    score that `max_members` and `max_latency_ms` gave up.
    """

    blend: Blend
    evaluation: Evaluation
    best_single: Evaluation
    gain: float
    gain_interval: Interval
    fitted_score: float
    comparison: tuple[Tried, ...]
    steps: tuple[Step, ...]
    notes: tuple[str, ...]
    latency_ms: float
    rejected_share: float
    limit_cost: float | None


def warm_up(metric: Metric | None = None) -> None:
    """Import and compile what the stage needs, for instance while workers still tune."""
    import_module("scipy.optimize")
    if metric is None or metric.name in ("roc_auc", "average_precision"):
        import_module(".kernels", __package__)


def estimate_seconds(n_candidates: int, labels: Labels, folds: Folds, recipe: Recipe) -> float:
    """What `build_ensemble` takes on one core after `warm_up`, without loading predictions."""
    n_members, n_rows = max(min(n_candidates, _TYPICAL_SHORTLIST), 1), len(folds.scored)
    n_fits = 1 + sum(split.repeat == folds.splits[0].repeat for split in folds.splits)
    searched = min(n_rows, rows_searched(recipe, n_members, labels.n_outputs))
    width = labels.n_outputs / (3 if labels.task is Task.MULTICLASS else 1)
    cost = METHODS[recipe.method].cost * (3 if recipe.limited else 1) + METHODS["best"].cost
    # Small fits are dominated by the interpreter, as if they had this many more rows.
    search = n_fits * n_members * (searched + 5000) * width * cost
    return 0.3 + 1e-9 * (search + n_rows * width * (600 + 30 * n_members))


def build_ensemble(
    recipe: Recipe,
    candidates: Sequence[Candidate],
    labels: Labels,
    metric: Metric,
    folds: Folds,
    features: Features | None = None,
    deadline: float | None = None,
) -> Ensemble:
    """Short of time before `deadline` (on `time.monotonic`), weights are fitted on fewer rows."""
    if deadline is not None:
        recipe = _hurried(recipe, len(candidates), labels, folds, deadline - time.monotonic())
    with one_blas_thread():
        return _build(Fitter(candidates, labels, metric, folds, features), recipe)


def fit_alone(
    recipe: Recipe,
    candidates: Sequence[Candidate],
    labels: Labels,
    metric: Metric,
    folds: Folds,
    features: Features | None = None,
) -> tuple[Fit, float]:
    """Only search. The score is on the rows that fitted the blend, and so too good."""
    fitter = Fitter(candidates, labels, metric, folds, features)
    with one_blas_thread():
        fit = fitter.fit(recipe)
        return fit, _fitted_score(fitter, fit.blend)


def _hurried(recipe: Recipe, n: int, labels: Labels, folds: Folds, seconds: float) -> Recipe:
    rows = min(len(folds.scored), rows_searched(recipe, max(n, 1), labels.n_outputs))
    while rows > _FEWEST_ROWS_IN_A_HURRY and estimate_seconds(n, labels, folds, recipe) > seconds:
        rows = max(rows * 2 // 3, _FEWEST_ROWS_IN_A_HURRY)
        recipe = replace(recipe, search_rows=rows)
    return recipe


def _single_model_recipe(recipe: Recipe, labels: Labels, n_members: int) -> Recipe:
    """Method `best` under the same limits, looking at the same number of rows."""
    rows = rows_searched(recipe, min(n_members, _TYPICAL_SHORTLIST), labels.n_outputs)
    return Recipe("best", recipe.seed, max_latency_ms=recipe.max_latency_ms, search_rows=rows)


def _build(fitter: Fitter, recipe: Recipe) -> Ensemble:
    metric, notes = fitter.metric, list(recipe.notes)
    fit = fitter.fit(recipe)
    alone = _single_model_recipe(recipe, fitter.labels, len(fitter.library.candidates))
    single = CrossFitted.of(fitter, alone)
    is_single = fit.blend.description == "best"
    blended = single if is_single else CrossFitted.of(fitter, recipe, fit.blend)
    if recipe.method == "auto":
        blended, kept = retreat(fitter, blended, single, recipe)
        if not kept:
            notes.append("No blend beat the best single model on unseen rows, so it is used alone.")
            tried = tuple(replace(option, chosen=option.method == "best") for option in fit.tried)
            fit = Fit(blended.blend, tried=tried)
        elif kept < 1:
            notes.append(
                "The blend alone lost to the best single model on unseen rows, so it is mixed "
                f"with {1 - kept:.0%} of that model, {single.blend.members[0]}."
            )
            fit = Fit(blended.blend, tried=fit.tried)
    predictions = [single.prediction, blended.prediction]
    if recipe.limited:
        unlimited = replace(recipe, max_members=None, max_latency_ms=None)
        predictions.append(held_out_prediction(fitter, unlimited))
    baseline, result, *free = evaluate(fitter, predictions, recipe.seed)
    if result.gain < 0:
        notes.append(
            f"{recipe.method} lost to the best single model on unseen rows: {metric.name} "
            f"{result.evaluation.score:.5g} against {baseline.evaluation.score:.5g}. "
            "The method auto falls back to it."
        )
    limit_cost = free[0].gain - result.gain if free else None
    if free:
        notes.append(_limit_note(metric, result, free[0]))
    untimed = [key for key in fit.blend.members if not fitter.library.candidates[key].latency_ms]
    if untimed and recipe.max_latency_ms is not None:
        notes.append(f"--max-latency-ms counts imports as 0 ms: {listed(untimed)}.")
    rejected = rejected_share(fitter.labels, result.evaluation.prediction)
    if recipe.method == "majority":
        notes.append(f"No class had a majority in {rejected:.1%} of decisions: they stay empty.")
    return Ensemble(
        blend=fit.blend,
        evaluation=result.evaluation,
        best_single=baseline.evaluation,
        gain=result.gain,
        gain_interval=result.gain_interval,
        fitted_score=_fitted_score(fitter, fit.blend),
        comparison=fit.tried,
        steps=fit.steps,
        notes=(*notes, *_library_notes(fitter, result.evaluation)),
        latency_ms=sum(fitter.library.candidates[key].latency_ms for key in fit.blend.members),
        rejected_share=rejected,
        limit_cost=limit_cost,
    )


def _fitted_score(fitter: Fitter, blend: Blend) -> float:
    prediction: Prediction = fitter.predict(blend, fitter.scored)
    labels = fitter.labels.take(fitter.scored)
    return fitter.metric.score(labels, prediction.scores, prediction.decisions)


def _limit_note(metric: Metric, limited: Contrast, free: Contrast) -> str:
    cost = free.gain - limited.gain
    if cost <= 0:
        return f"The limits on members and latency cost nothing in {metric.name}."
    return (
        f"The limits on members and latency cost {cost:.2g} in {metric.name}: "
        f"{limited.evaluation.score:.5g} against {free.evaluation.score:.5g} without them."
    )


def _library_notes(fitter: Fitter, evaluation: Evaluation) -> list[str]:
    notes = []
    if unreadable := fitter.library.unreadable:
        reasons = listed(f"{key} ({why})" for key, why in unreadable.items())
        notes.append(f"Left out, because their predictions cannot be read: {reasons}.")
    if skipped := len(fitter.scored) - len(evaluation.rows):
        notes.append(
            f"The scores leave out the first {skipped:,} validated rows: there is nothing "
            "before them to fit a blend on."
        )
    return notes
