"""Everything that a trial needs, and that a revision is the fingerprint of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .features import Features
from .folds import Folds
from .labels import Labels, Rows
from .metrics import METRICS, Metric

if TYPE_CHECKING:
    from .schema import Schema
    from .spec import ProblemSpec

EXTRA_ROW = -1
"""In `source_rows`: a row of `--extra-train`, which is not in the user's main file."""


@dataclass(frozen=True, eq=False)
class Outline:
    """A problem without its features: all that the ensemble stage needs."""

    schema: Schema
    labels: Labels
    folds: Folds
    metric: Metric
    ids: NDArray[np.object_] | None
    source_rows: Rows
    fingerprint: str
    rows_fingerprint: str
    row_hashes: NDArray[np.uint64]
    transform_plugin: str | None = None
    code_fingerprint: str = ""

    @property
    def plugins(self) -> tuple[str, ...]:
        """References of the user's code that trials need."""
        metric = None if self.metric.name in METRICS else self.metric.name
        return tuple(filter(None, (metric, self.transform_plugin)))

    def fingerprint_with(self, features: Features) -> str:
        from .hashing import fingerprint_problem

        code = (
            self.metric.name,
            self.transform_plugin,
            self.code_fingerprint,
        )
        return fingerprint_problem(self.rows_fingerprint, self.schema, features, *code)


@dataclass(frozen=True, eq=False)
class Problem:
    """`transform` makes a user's scikit-learn transformer, to be fitted inside each fold.

    `ids` are text, and absent unless they are unique. `source_rows` are positions in the user's
    table. `rows_fingerprint` leaves out features and metric. `notes`, `warnings` and `spec` are
    known only where the problem was built.
    """

    schema: Schema
    features: Features
    labels: Labels
    folds: Folds
    metric: Metric
    fingerprint: str
    ids: NDArray[np.object_] | None = None
    transform: Callable[[], Any] | None = None
    rows_fingerprint: str = ""
    source_rows: Rows = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    row_hashes: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, dtype=np.uint64))
    transform_plugin: str | None = None
    code_fingerprint: str = ""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    spec: ProblemSpec | None = None

    @property
    def outline(self) -> Outline:
        return Outline(**{part.name: getattr(self, part.name) for part in fields(Outline)})

    @property
    def plugins(self) -> tuple[str, ...]:
        return self.outline.plugins
