"""A multi-layer perceptron in float32 NumPy, trained while its weights are averaged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..problem.labels import Rows, Scores, Task
from .fitting import Growth, Job, Predictor
from .links import link
from .margins import standardised
from .matrices import Floats, Matrix, chunks, is_dense, without_empty_columns
from .optimisers import Adam, Muon, RowAdagrad

_FEWEST_STEPS, _MOST_STEPS = 4, 48
_AVERAGE_EVERY = 4
_CHUNK_ROWS = 2048
_WEIGHTS_WORTH_ROUNDING = 250_000
_AVERAGE_SPAN = 0.2  # The share of all the steps so far that the average looks back over.
_MUON_BOOST, _SPARSE_BOOST = 2, 12  # So that one learning rate suits every update rule.


@dataclass(frozen=True)
class Training:
    hidden: tuple[int, ...]
    rate: float
    decay: float
    dropout: float
    token_dropout: float
    batch: int
    solver: str


@dataclass(frozen=True, eq=False)
class Network(Predictor):
    """A large first layer for sparse inputs holds its weights as bytes."""

    task: str
    weights: tuple[Matrix, ...]
    biases: tuple[Floats, ...]

    def predict(self, X: Matrix) -> Scores:
        X = X.astype(np.float32, copy=False)
        if X.shape[0] > _CHUNK_ROWS:
            return np.concatenate(
                [self.predict(X[rows]) for rows in chunks(X.shape[0], _CHUNK_ROWS)]
            )
        first, *rest = self.weights
        if first.dtype == np.int8:
            X, columns = without_empty_columns(X)
            first = first[columns].astype(np.float32)
        for depth, (weights, biases) in enumerate(zip((first, *rest), self.biases, strict=True)):
            X = (np.maximum(X, 0, out=X) if depth else X) @ weights
            X += biases
        return link(self.task, X)


def steps_per_round(rows: int, batch: int) -> int:
    """A round is a pass over the rows, kept short enough to stop soon after a deadline."""
    return min(max(rows // batch, _FEWEST_STEPS), _MOST_STEPS)


class NetworkGrowth(Growth):
    def __init__(self, job: Job, training: Training) -> None:
        labels, self._units = standardised(job.labels)
        self._X, self._valid = (X.astype(np.float32, copy=False) for X in (job.X, job.valid))
        self._task, self._truth, self._training = labels.task, labels.perfect_scores, training
        weight = np.ones(len(labels)) if labels.weight is None else labels.weight
        self._weight = (weight / weight.mean()).astype(np.float32)[:, None]
        self._random = np.random.default_rng(job.seed)
        self._batches = _batches(self._random, len(labels), min(training.batch, len(labels)))
        self._steps_per_round = steps_per_round(len(labels), training.batch)

        sizes = [job.X.shape[1], *training.hidden, labels.n_outputs]
        self._weights = [self._initial(*shape) for shape in pairwise(sizes)]
        self._biases = [np.zeros(size, dtype=np.float32) for size in sizes[1:]]
        self._weights[-1] *= 0.1
        self._biases[-1] += self._prior()
        rate, decay = training.rate, training.decay
        self._optimisers: list[Adam | Muon | RowAdagrad] = [
            Muon(weights, _MUON_BOOST * rate, decay)
            if training.solver == "muon"
            else Adam(weights, rate, decay)
            for weights in self._weights[:-1]
        ]
        self._optimisers.append(Adam(self._weights[-1], rate, decay))
        if not is_dense(self._X):
            self._optimisers[0] = RowAdagrad(self._weights[0], _SPARSE_BOOST * rate)
        self._bias_optimisers = [Adam(biases, rate, 0.0) for biases in self._biases]
        self._averages = [array.copy() for array in (*self._weights, *self._biases)]
        self._networks: dict[int, Network] = {}
        self._rounds = self._steps = 0
        self.checkpoint_bytes = sum(array.nbytes for array in self._averages)

    def step(self) -> bool:
        every = _AVERAGE_EVERY * (1 if is_dense(self._X) else 4)
        for done in range(1, self._steps_per_round + 1):
            self._learn(next(self._batches))
            self._steps += 1
            if (self._steps_per_round - done) % every == 0:
                pull = min(every / (_AVERAGE_SPAN * self._steps + every / 2), 1.0)
                for average, now in zip(
                    self._averages, (*self._weights, *self._biases), strict=True
                ):
                    average *= 1 - pull
                    average += pull * now
        self._rounds += 1
        return True

    def checkpoint(self) -> Scores:
        arrays, depth = [array.copy() for array in self._averages], len(self._weights)
        if not is_dense(self._X) and arrays[0].size > _WEIGHTS_WORTH_ROUNDING:
            # A scale passes through the rectifier, so the next layer can undo it.
            scale = 127 / max(arrays[0].max(), -arrays[0].min())
            arrays[0] *= scale
            arrays[0] = np.rint(arrays[0], out=arrays[0]).astype(np.int8)
            arrays[depth] *= scale
            arrays[1] /= scale
        arrays[depth - 1] *= self._units.spread
        arrays[-1] = arrays[-1] * self._units.spread + self._units.mean
        network = Network(self._task, tuple(arrays[:depth]), tuple(arrays[depth:]))
        self._networks[self._rounds] = network
        return network.predict(self._valid)

    def forget(self, rounds: int) -> None:
        del self._networks[rounds]

    def predictor(self, rounds: int) -> Predictor:
        return self._networks[rounds]

    def _learn(self, rows: Rows) -> None:
        inputs, masks = [self._X[rows]], []
        kept = 1 - self._training.dropout
        if self._training.token_dropout and not is_dense(self._X):
            self._drop_tokens(inputs[0])
        for weights, biases in zip(self._weights[:-1], self._biases[:-1], strict=True):
            hidden = inputs[-1] @ weights
            hidden += biases
            active = hidden > 0
            if kept < 1:
                active &= self._random_bytes(hidden.shape) < round(256 * kept)
            masks.append(active * np.float32(1 / kept))
            hidden *= masks[-1]
            inputs.append(hidden)
        error = (
            link(self._task, inputs[-1] @ self._weights[-1] + self._biases[-1]) - self._truth[rows]
        )
        error *= self._weight[rows] / len(rows)
        for depth in reversed(range(len(inputs))):
            here = error
            if depth:
                error = here @ self._weights[depth].T
                error *= masks[depth - 1]
            self._optimisers[depth].update(inputs[depth], here)
            self._bias_optimisers[depth].descend(here.sum(axis=0))

    def _drop_tokens(self, batch: Matrix) -> None:
        kept = np.float32(1 - self._training.token_dropout)
        batch.data *= (self._random.random(batch.nnz, np.float32) < kept) / kept
        batch.eliminate_zeros()

    def _random_bytes(self, shape: Sequence[int]) -> Matrix:
        size = shape[0] * shape[1]
        return (
            self._random.bit_generator.random_raw(-(-size // 8))
            .view(np.uint8)[:size]
            .reshape(shape)
        )

    def _initial(self, inputs: int, outputs: int) -> Floats:
        return self._random.standard_normal((inputs, outputs), np.float32) / np.float32(inputs**0.5)

    def _prior(self) -> Floats:
        mean = (self._truth * self._weight).mean(axis=0)
        if self._task is Task.REGRESSION:
            return np.asarray(mean)
        mean = np.clip(mean, 1e-4, 1 - 1e-4)
        return np.asarray(np.log(mean if self._task is Task.MULTICLASS else mean / (1 - mean)))


def _batches(random: np.random.Generator, rows: int, batch: int) -> Iterator[Rows]:
    while True:
        yield from np.array_split(random.permutation(rows), rows // batch)
