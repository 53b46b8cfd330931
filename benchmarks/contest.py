"""The protocol that every contender is held to: one split, one timed process, one error."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from index import DataSet
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

_DRAWS = 200


@dataclass(frozen=True)
class Result:
    """`row_ms` and `rest_ms` are for one row, and `batch_ms` for all the test rows."""

    data: str
    contender: str
    limit: float
    seconds: float
    error: float
    covered: bool | None = None
    megabytes: float | None = None
    row_ms: float | None = None
    rest_ms: float | None = None
    batch_ms: float | None = None


def split(data: DataSet) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = data.read().drop(columns=[data.id_column] if data.id_column else [])
    classes = None if data.task == "regression" else table[data.targets[0]]
    train, test = train_test_split(table, test_size=0.25, random_state=0, stratify=classes)
    return train, test


@contextmanager
def ring(data: DataSet) -> Iterator[tuple[Path, pd.Series]]:
    """A folder with train.csv and test.csv, and the test labels."""
    (train, test), target = split(data), data.targets[0]
    with tempfile.TemporaryDirectory() as name:
        train.to_csv(Path(name, "train.csv"), index=False)
        test.drop(columns=target).to_csv(Path(name, "test.csv"), index=False)
        yield Path(name), test[target]


def errors(data: DataSet, truth: pd.Series, predictions: pd.DataFrame) -> np.ndarray:
    """The test error, and then the errors on resampled test rows."""
    labels, n = truth.to_numpy(), len(truth)
    draws = [np.arange(n), *np.random.default_rng(0).integers(n, size=(_DRAWS, n))]
    if data.metric == "rmse":
        squares = (labels - predictions[data.targets[0]].to_numpy()) ** 2
        return np.sqrt([squares[rows].mean() for rows in draws])
    classes = np.unique(labels)
    names = [f"proba_{label}" for label in classes]
    probabilities = predictions.reindex(columns=names, fill_value=0).to_numpy()
    if data.metric == "roc_auc":
        positive, scores = labels == classes[1], probabilities[:, 1]
        return np.array([1 - roc_auc_score(positive[rows], scores[rows]) for rows in draws])
    losses = -np.log(probabilities[np.arange(n), np.searchsorted(classes, labels)].clip(1e-15))
    return np.array([losses[rows].mean() for rows in draws])


def is_covered(data: DataSet, summary: dict[str, object], drawn: np.ndarray) -> bool:
    """Whether the reported interval, widened by the test rows' own noise, holds the test error."""
    score, low, high = np.array([summary["score"], *summary["interval"]])
    reported = 1 - score if data.metric == "roc_auc" else score
    return bool(abs(drawn[0] - reported) <= np.hypot((high - low) / 2, 1.96 * drawn[1:].std()))
