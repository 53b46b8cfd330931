"""The fitted rules that turn members' scores into one. Each row is combined on its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..problem.features import Features
from ..problem.labels import REJECTED, Scores, Task, decide

Array: TypeAlias = NDArray[Any]
MemberScores: TypeAlias = Sequence[Scores] | Array


@dataclass(frozen=True, eq=False)
class Combiner:
    """Fields are arrays and plain values, which is all that a saved blend holds."""

    task: Task

    def combine(self, members: MemberScores, features: Features | None = None) -> Scores:
        raise NotImplementedError

    def decide(self, scores: Scores, members: MemberScores) -> Array:
        return decide(self.task, scores)

    @property
    def shares(self) -> Array | None:
        """Each member's part in the result, as members by (1 or labels), if it has one."""
        return None

    @property
    def libraries(self) -> tuple[str, ...]:
        return ()


def weighted_sum(weights: Array, members: MemberScores) -> Array:
    """Member by member, since a matrix product would round one row and a batch differently."""
    total = np.zeros(members[0].shape)
    for weight, scores in zip(weights, members, strict=True):
        if weight.any():
            total += weight * scores
    return total


@dataclass(frozen=True, eq=False)
class Average(Combiner):
    """A weighted mean, optionally of scores mapped onto [0, 1] through stored knots.

    `knots` and `levels` are members by outputs by points. Negative weights can leave [0, 1]:
    the result is then clipped, or bent back within `margin` of each end where order matters.
    """

    weights: Array
    knots: Array | None = None
    levels: Array | None = None
    margin: float = 0.0

    def combine(self, members: MemberScores, features: Features | None = None) -> Scores:
        if self.knots is not None and self.levels is not None:
            members = list(map(rescale, members, self.knots, self.levels))
        total = weighted_sum(self.weights, members)
        negative = (self.weights < 0).any()
        if self.task is not Task.REGRESSION and (negative or self.knots is not None):
            total = as_probabilities(self.task, total, self.margin if negative else 0.0)
        return total.astype(np.float32)

    @property
    def shares(self) -> Array:
        return self.weights


def as_probabilities(task: Task, scores: Array, margin: float) -> Array:
    inside = scores.clip(margin, 1 - margin)
    if margin:
        beyond = scores - inside
        inside += margin * beyond / (margin + np.abs(beyond))
    if task is Task.MULTICLASS:
        inside += 1e-12
        inside /= inside.sum(axis=1, keepdims=True)
    return inside


def rescale(scores: Scores, knots: Array, levels: Array) -> Scores:
    columns = list(map(np.interp, scores.T, knots, levels))
    return np.stack(columns, axis=1).astype(np.float32)


def to_logits(task: Task, scores: Array, floor: float) -> Array:
    """The scale on which a linear stack adds its members up.

    `floor` keeps a forest's exact 0 from outvoting every other member, and ties no small values.
    """
    if task is Task.REGRESSION:
        return scores
    logits: Array = np.log(scores + floor)
    if task is not Task.MULTICLASS:
        logits -= np.log(1 - scores + floor)
    return logits


def from_logits(task: Task, logits: Array) -> Array:
    if task is Task.REGRESSION:
        return logits
    if task is not Task.MULTICLASS:
        return np.asarray(1 / (1 + np.exp(-logits.clip(-60, 60))))
    powers = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -60))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class LinearStack(Combiner):
    """Linear on logits. With one member it is a calibration: a temperature and a bias."""

    weights: Array
    bias: Array
    floor: float

    def combine(self, members: MemberScores, features: Features | None = None) -> Scores:
        total = weighted_sum(
            self.weights, [to_logits(self.task, scores, self.floor) for scores in members]
        )
        return from_logits(self.task, total + self.bias).astype(np.float32)

    @property
    def shares(self) -> Array:
        return self.weights


@dataclass(frozen=True, eq=False)
class Vote(Combiner):
    """Members vote for their likeliest class, and the scores are the shares of the vote."""

    weights: Array
    needs_majority: bool = False
    seed: int = 0

    def combine(self, members: MemberScores, features: Features | None = None) -> Scores:
        if self.task is Task.MULTICLASS:
            classes = np.arange(members[0].shape[1])
            ballots = [scores.argmax(axis=1)[:, None] == classes for scores in members]
        else:
            ballots = [scores > 0.5 for scores in members]
        return weighted_sum(self.weights, ballots).astype(np.float32)

    def decide(self, scores: Scores, members: MemberScores) -> Array:
        if self.task is Task.MULTICLASS:
            most = scores.max(axis=1, keepdims=True)
            if self.needs_majority:
                return np.where(most[:, 0] > 0.5, scores.argmax(axis=1), REJECTED)
            return np.asarray(np.where(scores == most, self._lots(members), -1).argmax(axis=1))
        on_tie = REJECTED if self.needs_majority else self._lots(members) % 2
        decisions = np.where(scores == 0.5, on_tie, scores > 0.5).astype(np.int64)
        return decisions if self.task is Task.MULTILABEL else decisions[:, 0]

    def _lots(self, members: MemberScores) -> Array:
        """A random number per row and output, drawn from the seed and that row's scores alone."""
        state = np.full(len(members[0]), self.seed % 2**64, dtype=np.uint64)
        for scores in members:
            # Rounded, because a member's last digits may depend on the size of the batch.
            ballot = 512 * scores.argmax(axis=1) + np.rint(scores.max(axis=1) * 256)
            state = _scramble(state + ballot.astype(np.uint64))
        outputs = np.arange(members[0].shape[1], dtype=np.uint64)
        return (_scramble(state[:, None] + outputs) >> np.uint64(33)).astype(np.int64)

    @property
    def shares(self) -> Array:
        return self.weights


def _scramble(state: Array) -> Array:
    for _ in range(3):
        state = (state ^ (state >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return state
