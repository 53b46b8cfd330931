"""Update rules for the network's layers. Each changes its `weights` in place.

`update` takes a batch's inputs to the layer and the loss's gradient at its outputs.
"""

import numpy as np

from .matrices import Floats, Matrix, without_empty_columns

# Added to gradients, so that a dead unit's averages never sink into float32's slow subnormals.
_FLOOR = np.float32(1e-12)


class Adam:
    """Adam with decoupled weight decay. `damping` slows the weights whose gradients are faint."""

    def __init__(self, weights: Floats, rate: float, decay: float, damping: float = 0.0) -> None:
        self._weights, self._rate, self._decay, self._damping = weights, rate, decay, damping
        self._mean, self._square = np.zeros_like(weights), np.zeros_like(weights)
        self._steps = 0

    def update(self, inputs: Floats, error: Floats) -> None:
        self.descend(inputs.T @ error)

    def descend(self, gradient: Floats, pace: float = 1.0) -> None:
        self._steps += 1
        gradient += _FLOOR
        self._mean *= 0.9
        self._mean += gradient
        self._square *= 0.99
        self._square += np.square(gradient, out=gradient)
        size = pace * self._rate * (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        if self._decay:
            self._weights *= 1 - self._rate * self._decay
        square = self._square
        if self._damping:
            square = square + self._damping * square.mean()
        self._weights -= size * self._mean / (np.sqrt(square) + 1e-7)


class Muon:
    """Momentum made nearly orthogonal, so that weak directions learn as fast as strong ones."""

    def __init__(self, weights: Floats, rate: float, decay: float) -> None:
        self._weights, self._rate, self._decay = weights, rate, decay
        self._momentum = np.zeros_like(weights)

    def update(self, inputs: Floats, error: Floats) -> None:
        gradient = inputs.T @ error + _FLOOR
        self._momentum *= 0.9
        self._momentum += gradient
        step = gradient + 0.9 * self._momentum
        tall = step.shape[0] > step.shape[1]
        step = (step.T if tall else step) / np.linalg.norm(step)
        for _ in range(3):
            # A Newton-Schulz iteration, which pushes every singular value towards one.
            gram = step @ step.T
            step = 3.4445 * step + (2.0315 * (gram @ gram) - 4.775 * gram) @ step
        self._weights *= 1 - self._rate * self._decay
        self._weights -= self._rate * 0.2 * max(step.shape) ** 0.5 * (step.T if tall else step)


class RowAdagrad:
    """For sparse inputs: touches only the rows of the columns that a batch holds."""

    def __init__(self, weights: Floats, rate: float) -> None:
        self._weights, self._rate = weights, rate
        self._square = np.full(len(weights), _FLOOR)

    def update(self, inputs: Matrix, error: Floats) -> None:
        inputs, rows = without_empty_columns(inputs)
        gradient = inputs.T @ error
        self._square[rows] += np.einsum("ij,ij->i", gradient, gradient) / gradient.shape[1]
        # The mean damps rare columns, whose first gradient would otherwise take a full step.
        gradient *= (self._rate / np.sqrt(self._square[rows] + self._square.mean()))[:, None]
        self._weights[rows] -= gradient
