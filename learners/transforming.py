"""A user's scikit-learn transformer, fitted on one fold's training rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from ..problem.encoding import Encoder
from ..problem.errors import StackyardError
from ..problem.features import Features
from ..problem.labels import Labels
from ..problem.problem import Problem
from ..problem.table import Table, as_table
from .foreign import Foreign
from .packing import Packed


@dataclass(frozen=True, eq=False)
class Transform(Packed):
    """`before` and `after` are the encoders, as JSON, of the frames that go in and come out."""

    before: str
    transformer: Foreign
    after: str

    @classmethod
    def fit(cls, problem: Problem, features: Features, labels: Labels) -> tuple[Self, Features]:
        assert problem.transform is not None
        before, transformer = problem.schema.encoder, problem.transform()
        # Not fit then transform: a target encoder cross-fits only in fit_transform.
        table = _as_table(transformer.fit_transform(before.to_frame(features), labels.y), features)
        after = Encoder.fit(table)
        fitted = cls(before.to_json(), Foreign.of(transformer), after.to_json())
        return fitted, after.features(table)

    @cached_property
    def _encoders(self) -> tuple[Encoder, Encoder]:
        return Encoder.from_json(self.before), Encoder.from_json(self.after)

    def apply(self, features: Features) -> Features:
        before, after = self._encoders
        output = self.transformer.fitted.transform(before.to_frame(features))
        return after.features(_as_table(output, features))


def _as_table(output: Any, features: Features) -> Table:
    if output.shape[0] != len(features):
        raise StackyardError(
            f"--transform turned {len(features)} rows into {output.shape[0]}. It must keep every "
            "row, in order."
        )
    return as_table(output, source="the output of --transform")
