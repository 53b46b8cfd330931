"""Decision trees as plain arrays, which save at once and predict without scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..problem.labels import Scores
from .fitting import Predictor
from .links import link
from .matrices import Floats, Indices, Matrix, chunks

_WALKERS = 32_768
_LARGEST = 3e38


@dataclass(frozen=True)
class Nodes:
    """One tree, with a row for each node and the root first. `values` has a column per output."""

    is_leaf: NDArray[np.bool_]
    column: Indices
    threshold: Floats
    missing_left: NDArray[np.bool_]
    left: Indices
    right: Indices
    values: Floats


@dataclass(frozen=True, eq=False)
class Trees(Predictor):
    """Predicts link(`base` + `scale` * the sum of the leaves). Tree t feeds output t % `groups`.

    Only splits are nodes. A negative root or child is the complement of a row of `values`. An odd
    `column` sends missing values right, an even one left; halved, it is the matrix's column.
    """

    roots: Indices
    column: Indices
    threshold: Floats
    children: Indices
    values: Floats
    groups: int
    base: Floats
    scale: float
    link: str

    @classmethod
    def of(cls, trees: Sequence[Nodes], groups: int, base: Floats, scale: float, link: str) -> Self:
        width = trees[0].values.shape[1]
        # Most leaves of a classifier are pure, and share these first rows.
        values: list[Floats] = [np.zeros((1, width), np.float32), np.eye(width, dtype=np.float32)]
        roots, columns, thresholds, children = [], [], [], []
        split_count, value_count = 0, width + 1
        for tree in trees:
            splits, leaves = np.flatnonzero(~tree.is_leaf), np.flatnonzero(tree.is_leaf)
            held = tree.values[leaves].astype(np.float32)
            filled = np.count_nonzero(held, axis=1)
            own = (filled > 1) | (held.sum(axis=1) != filled)
            shared = (held.argmax(axis=1) + 1) * filled
            names = np.empty(len(tree.is_leaf), dtype=np.int32)
            names[leaves] = ~np.where(own, value_count + own.cumsum() - 1, shared)
            names[splits] = split_count + np.arange(len(splits))
            roots.append(names[0])
            columns.append(2 * tree.column[splits] + ~tree.missing_left[splits])
            thresholds.append(np.minimum(tree.threshold[splits], _LARGEST))
            children.append(np.stack([names[tree.left[splits]], names[tree.right[splits]]], axis=1))
            values.append(held[own])
            split_count, value_count = split_count + len(splits), value_count + int(own.sum())
        column = np.concatenate(columns)
        return cls(
            np.array(roots, dtype=np.int32),
            column.astype(np.min_scalar_type(int(column.max(initial=0)))),
            np.concatenate(thresholds),
            np.concatenate(children).ravel(),
            np.concatenate(values),
            groups,
            base,
            scale,
            link,
        )

    def predict(self, X: Matrix) -> Scores:
        X = X.astype(self.threshold.dtype, copy=False)
        totals = []
        for rows in chunks(len(X), _WALKERS // len(self.roots)):
            leaves = self.values.take(self._leaves(X[rows]), axis=0)
            total = leaves.reshape(-1, self.groups, *leaves.shape[1:]).sum(axis=0, dtype=np.float64)
            totals.append(np.concatenate(total, axis=1))
        return link(self.link, self.base + self.scale * np.concatenate(totals))

    def _leaves(self, X: Floats) -> Indices:
        """Trees by rows. Every row walks down every tree at once, one level a step."""
        cells = np.stack([np.fmax(X, -np.inf), np.fmin(X, np.inf)], axis=2).ravel()
        ended = np.repeat(self.roots, len(X))
        walkers = np.flatnonzero(ended >= 0)
        node, start = ended[walkers], walkers % len(X) * (2 * X.shape[1])
        while len(node):
            # Dropping the walkers that have arrived costs more than a step, so it is done seldom.
            for _ in range(4):
                at = np.maximum(node, 0, dtype=np.intp)
                right = cells.take(start + self.column.take(at)) > self.threshold.take(at)
                at += at
                at += right
                node = np.where(node < 0, node, self.children.take(at))
            ended[walkers] = node
            going = np.flatnonzero(node >= 0)
            walkers, node, start = walkers.take(going), node.take(going), start.take(going)
        return ~ended.reshape(len(self.roots), len(X))
