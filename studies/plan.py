"""What a budget is to be spent on. It is plain data, stored for workers on any machine."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib import metadata
from typing import Any, Self

from ..learners.config import Config
from ..problem.errors import StackyardError

# A model saved by one minor release of these may not load, or predict the same, in another.
_MODEL_LIBRARIES = ("stackyard", "scikit-learn", "lightgbm", "xgboost", "catboost", "skops")


def library_versions() -> dict[str, str]:
    return {name: ".".join(metadata.version(name).split(".")[:2]) for name in _MODEL_LIBRARIES}


@dataclass(frozen=True)
class Plan:
    """`spaces` and `fixed` are by learner, as the user wrote them.

    `first` are tried before anything else. With `explore` off, nothing else is tried. With
    `take_turns`, every learner has a trial before any has a second.
    """

    learners: tuple[str, ...]
    sampler: str = "tpe"
    seed: int = 0
    spaces: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    fixed: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    first: tuple[Config, ...] = ()
    explore: bool = True
    take_turns: bool = False
    trial_timeout: float | None = None
    parents: Mapping[str, str] = field(default_factory=dict)
    libraries: Mapping[str, str] = field(default_factory=library_versions)

    def to_json(self) -> str:
        fields = asdict(self) | {"first": [config.to_json() for config in self.first]}
        return json.dumps(fields)

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        first = tuple(Config.from_json(config) for config in fields["first"])
        return cls(**fields | {"learners": tuple(fields["learners"]), "first": first})

    def check_libraries(self) -> None:
        for name, here in library_versions().items():
            if (wanted := self.libraries[name]) != here:
                raise StackyardError(
                    f"This machine has {name} {here} and the experiment is being tuned with "
                    f"{wanted}, so their models may not load alike. Install {name}=={wanted}.*"
                )
