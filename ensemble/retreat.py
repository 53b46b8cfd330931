"""What `auto` does when its blend loses to the best single model on unseen rows.

On a small table that model is often ahead by luck, and giving way to it altogether costs several
percent of test error. So the blend gives way in steps, and only as far as it must.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..model.blend import Blend
from ..model.blend_combiners import Average, LinearStack
from ..problem.labels import Prediction
from .evaluation import evaluated_rows, held_out_blends, pooled_prediction
from .fitting import Fitter
from .recipe import Recipe

_SHARES_KEPT = (0.5, 0.25)


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """A blend of all rows, its like for each outer split, and what those predict."""

    blend: Blend
    by_split: Sequence[Blend]
    prediction: Prediction

    @classmethod
    def of(cls, fitter: Fitter, recipe: Recipe, blend: Blend | None = None) -> Self:
        by_split = held_out_blends(fitter, recipe)
        return cls(blend or fitter.fit(recipe).blend, by_split, pooled_prediction(fitter, by_split))


def retreat(
    fitter: Fitter, blended: CrossFitted, single: CrossFitted, recipe: Recipe
) -> tuple[CrossFitted, float]:
    """The first step that does not lose to `single`, and the share of the blend that it keeps."""
    labels, metric = fitter.labels.take(evaluated_rows(fitter)), fitter.metric

    def loss(prediction: Prediction) -> float:
        return metric.loss(metric.score(labels, prediction.scores, prediction.decisions))

    if not loss(blended.prediction) > (bar := loss(single.prediction)):
        return blended, 1.0
    # One more member could pass a limit on members or latency.
    for share in () if recipe.limited else _SHARES_KEPT:
        pairs = zip(blended.by_split, single.by_split, strict=True)
        by_split = [_diluted(blend, alone, share) for blend, alone in pairs]
        if loss(prediction := pooled_prediction(fitter, by_split)) < bar:
            blend = _diluted(blended.blend, single.blend, share)
            return CrossFitted(blend, by_split, prediction), share
    return single, 0.0


def _diluted(blend: Blend, single: Blend, share: float) -> Blend:
    """The rest of the weight goes to the one member of `single`."""
    combiner, members = blend.combiner, tuple(dict.fromkeys((*blend.members, *single.members)))
    assert isinstance(combiner, Average | LinearStack)
    weights = np.zeros((len(members), combiner.weights.shape[1]))
    weights[: len(blend.members)] = share * combiner.weights
    weights[members.index(single.members[0])] += 1 - share
    if isinstance(combiner, LinearStack):
        combiner = replace(combiner, bias=share * combiner.bias)
    return replace(blend, members=members, combiner=replace(combiner, weights=weights))
