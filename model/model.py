"""A fitted ensemble that takes raw rows."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ..learners.foreign import Foreign
from ..learners.member import Member, predict_members
from ..problem.errors import check_format
from ..problem.features import Features
from ..problem.labels import Prediction
from ..problem.schema import Schema
from ..problem.table import as_table
from .blend import Blend
from .blend_estimator import EstimatorStack

FORMAT_VERSION = 1

_BASE_LIBRARIES = ("joblib", "numpy", "pandas", "pyarrow", "scipy", "threadpoolctl")
# Bounds the memory that the members' feature views take.
_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True, eq=False)
class Model:
    """`members` are in the order of `blend.members`."""

    schema: Schema
    members: tuple[Member, ...]
    blend: Blend

    @property
    def libraries(self) -> list[str]:
        """The distributions that loading and predicting need."""
        needed = {name for member in self.members for name in member.libraries}
        return sorted({*_BASE_LIBRARIES, *needed, *self.blend.libraries})

    @property
    def modules(self) -> list[str]:
        """The user's own modules, whose classes or functions it holds."""
        held = {module for member in self.members for module in member.modules}
        if isinstance(stack := self.blend.combiner, EstimatorStack):
            held |= Foreign.of(stack.estimators).own_modules
        return sorted(held)

    def predict(self, data: Any) -> pd.DataFrame:
        """The id if there is one, the label, and each class's probability, in the rows' order."""
        table = as_table(data)
        prediction = self.predict_features(self.schema.features(table))
        return self.schema.prediction_frame(table, prediction)

    def predict_features(self, features: Features) -> Prediction:
        if len(features) <= _ROWS_AT_ONCE:
            return self.blend.predict(predict_members(self.members, features), features)
        batches = np.array_split(np.arange(len(features)), -(-len(features) // _ROWS_AT_ONCE))
        parts = [self.predict_features(features.take(rows)) for rows in batches]
        return Prediction(
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.decisions for part in parts]),
        )

    def save(self, folder: Path) -> None:
        for part in ("members", "blend"):
            (folder / part).mkdir(parents=True)
        about = {"format_version": FORMAT_VERSION, "modules": self.modules}
        (folder / "model.json").write_text(json.dumps(about))
        (folder / "schema.json").write_text(self.schema.to_json(), encoding="utf-8")
        self.blend.save(folder / "blend")
        for index, member in enumerate(self.members):
            member.save(_member_path(folder, index))

    @classmethod
    def load(cls, folder: Path, *, import_modules: bool = False) -> Self:
        """Unless `import_modules`, the user must have imported their own modules already."""
        about = json.loads((folder / "model.json").read_bytes())
        check_format("This model", about["format_version"], FORMAT_VERSION)
        trusted = about.get("modules", ()) if import_modules else ()
        blend = Blend.load(folder / "blend", trusted)
        paths = (_member_path(folder, index) for index in range(len(blend.members)))
        members = (Member.load(path, trusted) for path in paths)
        schema = Schema.from_json((folder / "schema.json").read_text(encoding="utf-8"))
        return cls(schema, tuple(members), blend)


def _member_path(folder: Path, index: int) -> Path:
    return folder / "members" / f"{index}.zip"
