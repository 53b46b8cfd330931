"""How much one column says about the target, on one scale for every kind of column and task."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..problem.labels import Labels, Rows, Task

_MOST_BINS = 20
_MOST_CLASSES = 30


def target_matrix(labels: Labels) -> NDArray[np.float64]:
    """Centred columns: ranks of a quantity, or an indicator of each common class or label."""
    y = labels.y
    if labels.task is Task.REGRESSION:
        y = pd.Series(y).rank().to_numpy()[:, None]
    elif labels.task is Task.MULTILABEL:
        y = y[:, np.argsort(-y.sum(axis=0))[:_MOST_CLASSES]]
    else:
        y = y[:, None] == np.argsort(-np.bincount(y))[:_MOST_CLASSES]
    return np.asarray(y - y.mean(axis=0), dtype=np.float64)


def binned(values: NDArray[Any]) -> Rows:
    """Quantile bins of floats, or the codes of categories as they are. Missing is bin 0."""
    if values.dtype.kind != "f":
        return np.asarray(values + 1, dtype=np.intp)
    present = values[~np.isnan(values)]
    edges = np.unique(present)
    if len(edges) > _MOST_BINS:
        count = int(np.clip(len(present) // 25, 2, _MOST_BINS))
        edges = np.unique(np.quantile(present, np.linspace(0, 1, count + 1)[1:-1]))
    return np.where(np.isnan(values), 0, np.searchsorted(edges, values) + 1)


def explained_share(values: NDArray[Any], targets: NDArray[np.float64]) -> float:
    """The share of the target's variance between the column's bins, less what chance gives."""
    bins = np.unique(binned(values), return_inverse=True)[1]
    sizes, total = np.bincount(bins), float((targets**2).sum())
    if not total or len(sizes) >= len(bins):
        return 0.0
    between = sum(float((np.bincount(bins, column) ** 2 / sizes).sum()) for column in targets.T)
    return max(1 - (1 - between / total) * (len(bins) - 1) / (len(bins) - len(sizes)), 0.0)
