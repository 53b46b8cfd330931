"""A fitted way to combine members: predict, save and load."""

import json
from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..learners.foreign import Foreign
from ..problem.features import Features
from ..problem.labels import Prediction, Task
from .blend_combiners import Array, Average, Combiner, LinearStack, MemberScores, Vote
from .blend_estimator import EstimatorStack
from .blend_thresholds import Thresholds

_PARTS = ("combiner", "calibration", "thresholds")
_KINDS = {kind.__name__: kind for kind in (Average, LinearStack, Vote, EstimatorStack, Thresholds)}
_DESCRIPTION, _ARRAYS, _ESTIMATORS = "blend.json", "blend.npz", "stacker.skops"


@dataclass(frozen=True, eq=False)
class Blend:
    """`members` are candidate keys, in the order in which `predict` takes their scores.

    No value is predicted below `floor`.
    """

    method: str
    members: tuple[str, ...]
    combiner: Combiner
    calibration: LinearStack | None = None
    thresholds: Thresholds | None = None
    floor: float | None = None

    @property
    def weights(self) -> dict[str, float] | None:
        """Each member's weight (its mean over labels), or None in a non-linear stack."""
        if (shares := self.combiner.shares) is None:
            return None
        return dict(zip(self.members, shares.mean(axis=1).tolist(), strict=True))

    @property
    def label_weights(self) -> Array | None:
        """Members by labels, where each label has weights of its own."""
        shares = self.combiner.shares
        return shares if shares is not None and shares.shape[1] > 1 else None

    @property
    def description(self) -> str:
        """The method with what follows it, such as "greedy + calibration"."""
        extras = {"calibration": self.calibration, "threshold": self.thresholds}
        return " + ".join([self.method, *(name for name, part in extras.items() if part)])

    @property
    def libraries(self) -> tuple[str, ...]:
        """The distributions beyond NumPy that loading this blend needs."""
        return self.combiner.libraries

    def predict(self, member_scores: MemberScores, features: Features | None = None) -> Prediction:
        scores = self.combiner.combine(member_scores, features)
        if self.floor is not None:
            scores = scores.clip(self.floor)
        if self.calibration is not None:
            scores = self.calibration.combine([scores])
        if self.thresholds is not None:
            return Prediction(scores, self.thresholds.decide(scores))
        return Prediction(scores, self.combiner.decide(scores, member_scores))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        description: dict[str, Any] = {
            "method": self.method,
            "members": self.members,
            "floor": self.floor,
        }
        arrays: dict[str, Any] = {}
        for name in _PARTS:
            if (part := getattr(self, name)) is None:
                continue
            description[name] = {"kind": type(part).__name__}
            for field in fields(part):
                value = getattr(part, field.name)
                if isinstance(value, np.ndarray):
                    arrays[f"{name}.{field.name}"] = value
                elif field.name == "estimators":
                    saved = Foreign.of(value)
                    (folder / _ESTIMATORS).write_bytes(saved.data)
                    description[name][field.name] = saved.types
                else:
                    description[name][field.name] = value
        np.savez(folder / _ARRAYS, allow_pickle=False, **arrays)
        (folder / _DESCRIPTION).write_text(json.dumps(description, indent=2), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path, trusted: Collection[str] = ()) -> Self:
        """`trusted` names the modules of the user's own that a stacker may import."""
        description = json.loads((folder / _DESCRIPTION).read_text(encoding="utf-8"))
        with np.load(folder / _ARRAYS, allow_pickle=False) as arrays:
            for key in arrays:
                name, field = key.split(".")
                description[name][field] = arrays[key]
        parts: dict[str, Any] = {}
        for name in set(_PARTS) & set(description):
            values = description[name] | {"task": Task(description[name]["task"])}
            kind = _KINDS[values.pop("kind")]
            if kind is EstimatorStack:
                saved = Foreign((folder / _ESTIMATORS).read_bytes(), tuple(values["estimators"]))
                saved.admit(trusted)
                values["estimators"] = saved.fitted
            parts[name] = kind(**values)
        return cls(
            description["method"],
            tuple(description["members"]),
            floor=description.get("floor"),
            **parts,
        )
