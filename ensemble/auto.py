"""Choose a method, and what follows it, by its score on rows that did not fit it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..model.blend import Blend
from ..model.blend_combiners import Array
from ..problem.labels import Labels, Prediction, Task
from ..problem.metrics import METRICS, Metric, Reads
from . import averaging, searches
from .finishing import calibrated, thresholded
from .linear_stack import linear_stack
from .pool import Fit, Pool, Tried
from .recipe import Recipe
from .splitting import deal, make_folds

# Another option replaces the favourite if, even this many standard errors worse than measured,
# it is better; or if it is simpler and then within this share of the favourite's error.
_DOUBT = 2.0
_NEGLIGIBLE = 0.002
_FAVOURITE = "stack"
_NOISE_BLOCKS = 10
_SMALL_TABLE_CELLS = 5000


def _search_metric(pool: Pool) -> Metric:
    """The user's metric where it is smooth and fast; else the nearest one that is."""
    name = pool.metric.name
    if pool.task is Task.REGRESSION:
        return METRICS.get(name, METRICS["rmse"])
    if pool.metric.reads is Reads.RANKING and pool.task is not Task.MULTICLASS:
        return METRICS["roc_auc"]
    return METRICS["brier" if name == "brier" else "log_loss"]


def _searched(search: searches.Search, metric: Metric, pool: Pool, recipe: Recipe) -> Fit:
    fit = averaging.searched(search, replace(pool, metric=metric), Recipe(recipe.method))
    return fit if metric is pool.metric else Fit(fit.blend)


# Left to itself it takes nearly every model, each for a gain too small to be worth predicting with.
_short_climb = partial(searches.hill_climb, most_members=12)

# Simplest first.
_OPTIONS: dict[str, Callable[[Pool, Recipe], Fit]] = {
    "best": averaging.best,
    "mean": averaging.mean,
    "greedy": lambda pool, recipe: _searched(searches.greedy, _search_metric(pool), pool, recipe),
    "stack": lambda pool, _: linear_stack(pool),
    "hill_climb": partial(_searched, _short_climb, METRICS["rmse"]),
}


def _methods(pool: Pool) -> list[str]:
    """Negative weights pay in regression, where they cancel an error that members share."""
    if len(pool) == 1:
        return ["best"]
    return [name for name in _OPTIONS if name != "hill_climb" or pool.task is Task.REGRESSION]


def _variants(method: str, pool: Pool, recipe: Recipe) -> list[Fit]:
    """The method alone, and with the finishing step that its metric could gain from."""
    fit = _OPTIONS[method](pool, replace(recipe, method=method))
    reads = pool.metric.reads
    if reads is Reads.PROBABILITIES and recipe.calibrate is None and method != "stack":
        return [fit, replace(fit, blend=calibrated(fit.blend, pool))]
    if reads is Reads.DECISIONS and recipe.threshold is None:
        return [fit, replace(fit, blend=thresholded(fit.blend, pool))]
    return [fit]


def auto(pool: Pool, recipe: Recipe) -> Fit:
    methods = _methods(pool)
    small = pool.scores[0].size < _SMALL_TABLE_CELLS
    folds = make_folds(pool.labels, 5 if small else 2, recipe.seed)
    splits = [split for split in folds.splits if len(split.train)]
    if not splits:
        return averaging.best(pool, replace(recipe, method="best"))
    parts: dict[str, list[Prediction]] = {}
    for split in splits:
        train, valid = pool.take(split.train), pool.take(split.valid)
        blends: list[Blend] = [fit.blend for m in methods for fit in _variants(m, train, recipe)]
        for blend in blends:
            parts.setdefault(blend.description, []).append(valid.predict(blend))
    labels = pool.labels.take(np.concatenate([split.valid for split in splits]))
    fold = np.repeat(np.arange(len(splits)), [len(split.valid) for split in splits])
    options = list(parts)
    predictions = {option: joined(parts[option]) for option in options}
    scores, chosen = _judge(pool.metric, labels, fold, predictions, recipe.seed)
    fits = _variants(options[chosen].partition(" ")[0], pool, recipe)
    fit = next(fit for fit in fits if fit.blend.description == options[chosen])
    tried = [
        Tried(option, float(score), option == options[chosen])
        for option, score in zip(options, scores, strict=True)
    ]
    return replace(fit, tried=tuple(tried))


def joined(parts: list[Prediction]) -> Prediction:
    scores = np.concatenate([part.scores for part in parts])
    return Prediction(scores, np.concatenate([part.decisions for part in parts]))


def _judge(
    metric: Metric, labels: Labels, fold: Array, options: dict[str, Prediction], seed: int
) -> tuple[Array, int]:
    """Each option's score, and the one to use.

    Taking whichever scores best would chase noise on a small table, and on real libraries it
    does worse than always stacking. So the stack stands until the rows show otherwise.
    """
    predictions = list(options.values())
    favourites = np.flatnonzero([option.startswith(_FAVOURITE) for option in options])
    chosen = int(favourites[0]) if len(favourites) else 0
    by_fold = _scores_by_block(metric, labels, fold, predictions)
    if not len(by_fold):
        return np.full(len(options), np.nan), chosen
    scores = by_fold.mean(axis=0)
    # Blocks stay inside a fold, since scales differ from one fitted blend to the next.
    per_fold = max(_NOISE_BLOCKS // len(by_fold), 2)
    blocks = fold * (per_fold + 1) + deal(labels, per_fold, seed + 1)
    by_block = _scores_by_block(metric, labels, blocks, predictions)
    by_block = by_block if len(by_block) > len(by_fold) else by_fold
    if len(by_block) < 2:
        return scores, chosen
    if metric.name == "roc_auc" and scores.max() < 0.5 + 2 * _standard_errors(by_block).mean():
        return scores, 0  # Nothing ranks better than chance, so there is nothing to combine.
    for rivals in (favourites, np.arange(len(options))):
        if len(rivals):
            noise = _standard_errors(by_block[:, rivals] - by_block[:, [chosen]])
            regret = metric.loss(1.0) * (scores[rivals] - scores[chosen]) + _DOUBT * noise
            score = scores[chosen]
            error = 1 - score if metric.greater_is_better and 0 < score <= 1 else abs(score)
            chosen = int(rivals[np.argmax(regret <= regret.min() + _NEGLIGIBLE * error)])
    return scores, chosen


def _standard_errors(by_block: Array) -> Array:
    return np.asarray(by_block.std(axis=0, ddof=1) / np.sqrt(len(by_block)))


def _scores_by_block(
    metric: Metric, labels: Labels, blocks: Array, predictions: list[Prediction]
) -> Array:
    """Blocks by options, without the blocks on which the metric is undefined."""
    table = []
    for block in np.unique(blocks):
        rows = np.flatnonzero(blocks == block)
        part = labels.take(rows)
        table.append([metric.score(part, p.scores[rows], p.decisions[rows]) for p in predictions])
    scores = np.array(table)
    return scores.compress(np.isfinite(scores).all(axis=1), axis=0)
