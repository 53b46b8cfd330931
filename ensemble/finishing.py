"""Calibration and decision thresholds, fitted after the members are combined."""

from dataclasses import replace

import numpy as np

from ..model.blend import Blend
from ..model.blend_combiners import Array, LinearStack
from ..model.blend_thresholds import Thresholds, expected_class
from ..problem.labels import Task
from .linear_stack import linear_stack
from .pool import Pool

_CALIBRATION_PENALTY = 2.0
_CUTS_TRIED = 40


def _blended(blend: Blend, pool: Pool) -> Pool:
    """A pool whose one member is the blend."""
    scores = pool.predict(blend).scores[None]
    return replace(pool, keys=(blend.method,), latency_ms=np.zeros(1), scores=scores)


def calibrated(blend: Blend, pool: Pool) -> Blend:
    calibration = linear_stack(_blended(blend, pool), _CALIBRATION_PENALTY).blend.combiner
    assert isinstance(calibration, LinearStack)
    return replace(blend, calibration=calibration)


def thresholded(blend: Blend, pool: Pool) -> Blend:
    blended = _blended(blend, pool)
    if pool.task is Task.MULTICLASS:
        return replace(blend, thresholds=_best_rule(blended, _multiclass_rules(blended)))
    cuts = [_best_rule(part, _binary_rules(part)).values for part in blended.per_label()]
    return replace(blend, thresholds=Thresholds(pool.task, np.concatenate(cuts)))


def _best_rule(pool: Pool, rules: list[Thresholds]) -> Thresholds:
    """The first rule, which is the plain decision, wins ties."""
    return min(rules, key=lambda rule: pool.loss(pool.scores[0], rule.decide(pool.scores[0])))


def _binary_rules(pool: Pool) -> list[Thresholds]:
    """Cuts that each give up a few more rows of the rarer class: finer would fit noise."""
    scores, positive = pool.scores[0, :, 0], pool.labels.y == 1
    rarer = scores[positive if positive.mean() < 0.5 else ~positive]
    cuts: Array = np.empty(0)
    if len(rarer):
        distinct = np.unique(scores).astype(np.float64)
        at = np.quantile(rarer, np.linspace(0, 1, _CUTS_TRIED), method="nearest")
        places = np.unique(distinct.searchsorted(at)) + (positive.mean() >= 0.5)
        edges = np.concatenate([[0], distinct, [1]])
        cuts = (edges[places] + edges[places + 1]) / 2
    return [Thresholds(Task.BINARY, np.array([cut])) for cut in (0.5, *cuts)]


def _multiclass_rules(pool: Pool) -> list[Thresholds]:
    """Rules that favour rare classes more and more; for ordered classes, cuts as well."""
    mass = np.bincount(pool.labels.y, pool.row_weights, pool.labels.n_outputs)
    rarity = mass.max() / np.where(mass > 0, mass, mass.max())
    rules = [Thresholds(pool.task, rarity**power) for power in np.linspace(0, 1, 6)]
    if pool.metric.name == "quadratic_kappa":
        shares = (mass.cumsum()[:-1] / mass.sum()).clip(0, 1)
        matched = np.quantile(expected_class(pool.scores[0]), shares)
        rounded = np.arange(len(shares)) + 0.5
        rules += [
            Thresholds(pool.task, rounded + pull * (matched - rounded), ordinal=True)
            for pull in np.linspace(0, 1, 5)
        ]
    return rules
