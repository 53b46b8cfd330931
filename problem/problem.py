"""Everything that a trial needs, and that a revision is the fingerprint of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .features import Features
from .folds import Folds
from .labels import Labels
from .metrics import Metric

if TYPE_CHECKING:
    from .schema import Schema


@dataclass(frozen=True, eq=False)
class Problem:
    """`transform` makes a user's scikit-learn transformer, to be fitted inside each fold."""

    schema: Schema
    features: Features
    labels: Labels
    folds: Folds
    metric: Metric
    fingerprint: str
    ids: NDArray[np.object_] | None = None
    transform: Callable[[], Any] | None = None
