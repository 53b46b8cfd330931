"""Folds for rows that come without any, keeping groups whole and time in order."""

import numpy as np

from ..model.blend_combiners import Array
from ..problem.errors import StackyardError
from ..problem.folds import Folds, Split
from ..problem.labels import Labels, Task


def time_blocks(time: Array, n_blocks: int) -> Array:
    """Consecutive blocks of about equal size, numbered from zero, that split no timestamp."""
    _, moment, counts = np.unique(time, return_inverse=True, return_counts=True)
    blocks = (counts.cumsum() - counts) * n_blocks // len(time)
    return np.asarray(np.unique(blocks, return_inverse=True)[1][moment])


def deal(labels: Labels, n_folds: int, seed: int) -> Array:
    """Each row's fold: by time, by group, or stratified."""
    if labels.time is not None:
        return time_blocks(labels.time, n_folds + 1)
    random = np.random.default_rng(seed)
    if labels.groups is not None:
        names, group = np.unique(labels.groups, return_inverse=True)
        return np.asarray(random.permutation(len(names))[group] % n_folds)
    order = random.permutation(len(labels))
    if labels.task in (Task.BINARY, Task.MULTICLASS):
        order = order[np.argsort(labels.y[order].astype(np.int16), kind="stable")]
    fold = np.empty(len(labels), dtype=np.intp)
    fold[order] = np.arange(len(labels)) % n_folds
    return fold


def check_groups_whole(fold: Array, labels: Labels, source: str) -> None:
    """For folds that the user gave. Over time, a group may well come back."""
    if labels.groups is None or labels.time is not None:
        return
    pairs = np.unique(labels.groups * (fold.max() + 1) + fold)
    if n_split := (np.bincount(pairs // (fold.max() + 1)) > 1).sum():
        raise StackyardError(
            f"The folds of {source} split {n_split:,} group(s), so predictions made on them leak. "
            "Train on folds that keep each group whole, or leave out the groups."
        )


def folds_from(fold: Array, labels: Labels) -> Folds:
    """Splits that validate each fold; with times, on the folds before it alone."""
    forward = labels.time is not None
    splits = []
    for number in np.unique(fold):
        valid = fold == number
        train = fold < number if forward else ~valid
        if labels.groups is not None:
            train &= ~np.isin(labels.groups, labels.groups[valid])
        splits.append(Split(np.flatnonzero(train), np.flatnonzero(valid)))
    return Folds(tuple(splits), forward=forward)


def make_folds(labels: Labels, n_folds: int, seed: int) -> Folds:
    return folds_from(deal(labels, n_folds, seed), labels)
