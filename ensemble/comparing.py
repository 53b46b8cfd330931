"""Each family's best model and each method, side by side on the same rows."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..learners.threads import on_all_cores
from ..problem.features import Features
from ..problem.folds import Folds
from ..problem.labels import Labels
from ..problem.metrics import Metric
from .bootstrap import Interval
from .candidates import Candidate
from .evaluation import evaluate
from .fitting import Fitter, one_blas_thread
from .methods import METHODS, unsuitable
from .recipe import Recipe
from .retreat import CrossFitted, retreat


@dataclass(frozen=True)
class Comparison:
    """`kind` is "model" or "method". `gain` is over the best single model; positive is better."""

    name: str
    kind: str
    score: float
    interval: Interval
    fold_mean: float
    fold_std: float
    gain: float
    gain_interval: Interval
    members: int
    seconds: float


def compare(
    recipe: Recipe,
    candidates: Sequence[Candidate],
    labels: Labels,
    metric: Metric,
    folds: Folds,
    features: Features | None = None,
) -> list[Comparison]:
    """Cross-fit every method that suits the task, with the options of `recipe`. Best first."""
    fitter = Fitter(candidates, labels, metric, folds, features)
    single = Recipe("best", recipe.seed, max_latency_ms=recipe.max_latency_ms)
    entries = [("best", "method", fitter, single)]
    for name in METHODS:
        weights = recipe.weights if name == recipe.method else None
        variant = replace(recipe, method=name, weights=weights)
        if name != "best" and not unsuitable(variant, labels.task, metric):
            entries.append((name, "method", fitter, variant))
    for family in dict.fromkeys(candidate.family for candidate in candidates):
        own = [candidate for candidate in candidates if candidate.family == family]
        if any(fitter.library.readable(candidate.key) for candidate in own):
            alone = Fitter(own, labels, metric, folds)
            entries.append((family, "model", alone, Recipe("best", recipe.seed)))
    with one_blas_thread():
        runs = on_all_cores(lambda entry: _run(*entry[2:]), entries)
        auto = [entry[0] for entry in entries].index("auto")
        runs[auto] = retreat(fitter, runs[auto][0], runs[0][0], recipe)[0], runs[auto][1]
        contrasts = evaluate(fitter, [run.prediction for run, _ in runs], recipe.seed)
    rows = [
        Comparison(
            name=name,
            kind=kind,
            score=contrast.evaluation.score,
            interval=contrast.evaluation.interval,
            fold_mean=contrast.evaluation.fold_mean,
            fold_std=contrast.evaluation.fold_std,
            gain=contrast.gain,
            gain_interval=contrast.gain_interval,
            members=len(run.blend.members),
            seconds=seconds,
        )
        for (name, kind, _, _), (run, seconds), contrast in zip(
            entries, runs, contrasts, strict=True
        )
    ]
    return sorted(rows, key=lambda row: -row.gain)


def _run(fitter: Fitter, recipe: Recipe) -> tuple[CrossFitted, float]:
    started = time.perf_counter()
    return CrossFitted.of(fitter, recipe), time.perf_counter() - started
