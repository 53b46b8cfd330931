"""A stack whose second level is a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..learners.foreign import Foreign, distributions
from ..problem.errors import StackyardError
from ..problem.features import Features
from ..problem.labels import Scores, Task
from .blend_combiners import Array, Combiner, MemberScores, from_logits

_LEVELS_PASSED = 32


@dataclass(frozen=True, eq=False)
class EstimatorStack(Combiner):
    """One estimator, or one for each label. `centre` and `spread` mark a passthrough.

    An estimator was fitted on the classes in its row of `seen`, numbered from zero.
    """

    estimators: list[Any]
    seen: Array
    centre: Array | None = None
    spread: Array | None = None

    def inputs(self, members: MemberScores, features: Features | None) -> Any:
        blocks = list(members)
        if self.centre is None or self.spread is None:
            return np.hstack(blocks)
        if features is None:
            raise StackyardError("This stack passes the features through, so it needs them too.")
        blocks.append(np.nan_to_num((features.numbers - self.centre) / self.spread))
        for codes, levels in zip(features.categories.T, features.levels, strict=True):
            blocks.append(codes[:, None] == np.arange(min(levels, _LEVELS_PASSED)))
        if features.sparse is None:
            return np.hstack(blocks)
        from scipy import sparse

        return sparse.hstack([np.hstack(blocks), features.sparse], format="csr")

    def combine(self, members: MemberScores, features: Features | None = None) -> Scores:
        inputs = self.inputs(members, features)
        if self.task is Task.REGRESSION:
            return np.asarray(self.estimators[0].predict(inputs), np.float32).reshape(-1, 1)
        tables = [
            _probabilities(estimator, seen, inputs)
            for estimator, seen in zip(self.estimators, self.seen, strict=True)
        ]
        if self.task is Task.MULTICLASS:
            return tables[0]
        return np.stack([table[:, 1] for table in tables], axis=1)

    @property
    def libraries(self) -> tuple[str, ...]:
        modules = Foreign.of(self.estimators).modules
        return tuple(sorted({"scikit-learn", "skops", *distributions(modules)}))


def _probabilities(estimator: Any, seen: Array, inputs: Any) -> Scores:
    table = np.zeros((inputs.shape[0], len(seen)), dtype=np.float32)
    if seen.sum() == 1:
        table[:, seen] = 1
    elif hasattr(estimator, "predict_proba"):
        table[:, seen] = estimator.predict_proba(inputs)
    else:
        margins = estimator.decision_function(inputs)
        if margins.ndim == 1:
            margins = np.column_stack([np.zeros_like(margins), margins])
        table[:, seen] = from_logits(Task.MULTICLASS, margins)
    return table
