"""What a model keeps so that it can later be compared with another."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..problem.labels import Prediction, Rows

_FILE = "evidence.npz"
_DUEL_FILE = "against_champion.npz"


@dataclass(frozen=True, eq=False)
class Evidence:
    """`prediction` is cross-fitted, for `rows` of the problem that has `rows_fingerprint`."""

    rows_fingerprint: str
    rows: Rows
    prediction: Prediction
    training_hashes: NDArray[np.uint64]

    def save(self, folder: Path) -> None:
        np.savez(
            folder / _FILE,
            allow_pickle=False,
            rows_fingerprint=self.rows_fingerprint,
            rows=self.rows,
            scores=self.prediction.scores,
            decisions=self.prediction.decisions,
            training_hashes=self.training_hashes,
        )

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / _FILE, allow_pickle=False) as stored:
            return cls(
                str(stored["rows_fingerprint"]),
                stored["rows"],
                Prediction(stored["scores"], stored["decisions"]),
                stored["training_hashes"],
            )


@dataclass(frozen=True, eq=False)
class Duel:
    """Two models' predictions for those of the challenger's `rows` that neither learnt from.

    It is kept with a challenger whose table will not be at hand when it is promoted.
    """

    champion_run: str
    rows: Rows
    champion: Prediction
    challenger: Prediction

    def save(self, folder: Path) -> None:
        np.savez(
            folder / _DUEL_FILE,
            allow_pickle=False,
            champion_run=self.champion_run,
            rows=self.rows,
            scores=np.stack([self.champion.scores, self.challenger.scores]),
            decisions=np.stack([self.champion.decisions, self.challenger.decisions]),
        )

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (folder / _DUEL_FILE).exists():
            return None
        with np.load(folder / _DUEL_FILE, allow_pickle=False) as stored:
            champion, challenger = map(Prediction, stored["scores"], stored["decisions"])
            return cls(str(stored["champion_run"]), stored["rows"], champion, challenger)
