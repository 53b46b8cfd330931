"""A trial's fitted fold models, which predict as one member of an ensemble."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

import numpy as np

from ..problem.errors import StackyardError
from ..problem.features import Features
from ..problem.labels import Scores
from .fitting import Predictor
from .foreign import Foreign, distributions
from .heads import Heads
from .matrices import Matrix, chunks
from .packing import Packed, pack, unpack
from .threads import on_all_cores
from .tokens import counted
from .views import View

if TYPE_CHECKING:
    from .transforming import Transform

_CHUNK_ROWS = 4096
_THREADED_ROWS = 128  # For fewer, starting threads costs more than they save.


@dataclass(frozen=True, eq=False)
class FoldModel(Packed):
    transform: Transform | None
    view: View
    heads: Heads
    predictors: tuple[Predictor, ...]

    def predict_matrix(self, X: Matrix) -> Scores:
        return self.heads.join([predictor.predict(X) for predictor in self.predictors], X.shape[0])


@dataclass(frozen=True, eq=False)
class Member(Packed):
    learner: str
    learner_libraries: tuple[str, ...]
    models: tuple[FoldModel, ...]

    def predict(self, features: Features, *, threaded: bool = True) -> Scores:
        """The mean of the fold models."""
        return predict_members([self], features, threaded=threaded)[0]

    @property
    def libraries(self) -> tuple[str, ...]:
        """The distributions that it needs in order to predict, beyond NumPy and pandas."""
        names = {"scipy", *self.learner_libraries}
        if foreign := list(self._foreign()):
            modules = {module for part in foreign for module in part.modules}
            names |= {"skops", "scikit-learn", *distributions(modules)}
        return tuple(sorted(names))

    @property
    def modules(self) -> tuple[str, ...]:
        """The user's own modules whose classes or functions it holds."""
        return tuple(sorted({module for part in self._foreign() for module in part.own_modules}))

    def save(self, path: Path) -> None:
        pack(self, Path(path))

    @staticmethod
    def load(path: Path, trusted: Collection[str] = ()) -> Member:
        """A user's own classes load if their module is already imported, or is in `trusted`."""
        with Path(path).open("rb") as file:
            try:
                member = unpack(file)
                if not isinstance(member, Member):
                    raise ValueError("it holds something else")
            except (BadZipFile, ImportError, KeyError, OSError, TypeError, ValueError) as error:
                message = f"{path} is damaged or is not a saved member: {error}"
                raise StackyardError(message) from error
        for part in member._foreign():
            part.admit(trusted)
        return member

    def _foreign(self) -> Iterator[Foreign]:
        for model in self.models:
            for part in (model.transform, *model.predictors):
                if part is not None:
                    yield from (held for held in vars(part).values() if isinstance(held, Foreign))


def predict_members(
    members: Sequence[Member], features: Features, *, threaded: bool = True
) -> list[Scores]:
    """Each member's prediction. A view that several of them use is computed once."""
    features, rows = counted(features), np.arange(len(features))
    totals = [np.zeros((len(rows), len(m.models[0].heads.constant))) for m in members]
    folds = range(max((len(m.models) for m in members), default=0) if len(rows) else 0)
    # A fold and a few rows at a time, so that few views are in memory at once.
    tasks = [(piece, fold) for piece in chunks(len(rows), _CHUNK_ROWS) for fold in folds]

    def predict(task: tuple[slice, int]) -> list[Scores | None]:
        piece, fold = task
        part = features if len(rows) <= _CHUNK_ROWS else features.take(rows[piece])
        return _predict_fold(members, fold, part)

    run = on_all_cores if threaded and len(rows) >= _THREADED_ROWS else map
    for (piece, _), predictions in zip(tasks, run(predict, tasks), strict=True):
        for total, scores in zip(totals, predictions, strict=True):
            if scores is not None:
                total[piece] += scores
    return [
        (total / len(m.models)).astype(np.float32) for m, total in zip(members, totals, strict=True)
    ]


def _predict_fold(members: Sequence[Member], fold: int, features: Features) -> list[Scores | None]:
    inputs: dict[str, tuple[Features, dict[str, Matrix]]] = {"": (features, {})}

    def predict(model: FoldModel) -> Scores:
        key = ""
        if model.transform is not None and (key := model.transform.digest) not in inputs:
            inputs[key] = (counted(model.transform.apply(features)), {})
        return model.predict_matrix(model.view.apply(*inputs[key]))

    return [predict(m.models[fold]) if fold < len(m.models) else None for m in members]
