"""What a model keeps so that it can later be compared with another."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..problem.labels import Prediction, Rows

_FILE = "evidence.npz"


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
