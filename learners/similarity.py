"""The kernel of the Gaussian process, exp(-distance ** power), and how it is learnt."""

from dataclasses import dataclass

import numpy as np

from .matrices import Floats, Indices, chunks
from .optimisers import Adam

# Any closer counts as the same point, so that rounding cannot tell two copies of a row apart.
_CLOSEST = np.float32(1e-10)
_FARTHEST = np.float32(25)  # Beyond it, products sink into float32's slow subnormals.
_LEAST_NOISE = 1e-4
_CELLS_IN_CACHE = 100_000
_MOST_RAISES = 12
_MOST_STRETCH = 12
_WIDEST_NEIGHBOURHOOD = 8000
_RATE = 0.22


class Points:
    """Rows to measure against. In float64, since near neighbours cancel most of the digits."""

    def __init__(self, X: Floats) -> None:
        self._columns = np.ones((len(X), X.shape[1] + 2))
        self._columns[:, 2:] = X
        self._columns[:, 0] = np.einsum("ij,ij->i", self._columns[:, 2:], self._columns[:, 2:])

    def __len__(self) -> int:
        return len(self._columns)

    def squared_distances(self, X: Floats, first: int | None = None) -> Floats:
        rows = np.ones((len(X), X.shape[1] + 2))
        rows[:, 2:] = X
        rows[:, 1] = np.einsum("ij,ij->i", rows[:, 2:], rows[:, 2:])
        rows[:, 2:] *= -2
        squares = (rows @ self._columns[:first].T).astype(np.float32)
        return np.maximum(squares, _CLOSEST, out=squares)

    def similarities(self, X: Floats, power: float, first: int | None = None) -> Floats:
        values = self.squared_distances(X, first)
        np.log(values, out=values)
        values *= np.float32(power / 2)
        np.minimum(np.exp(values, out=values), _FARTHEST, out=values)
        return np.exp(np.negative(values, out=values), out=values)

    def pieces(self, rows: int) -> list[slice]:
        return list(chunks(rows, max(_CELLS_IN_CACHE // len(self), 64)))


@dataclass(frozen=True)
class Kernel:
    """A `power` near 2 is smooth, and a small one trusts only the very nearest rows."""

    scales: Floats
    power: float
    noise: float


@dataclass(frozen=True)
class Descent:
    """`shrinkage` pulls the columns' scales towards each other."""

    steps: int
    batch: int
    shrinkage: float


def cholesky(similarities: Floats, noise: Floats) -> Floats:
    """From the lower triangle. Where float32 cannot tell rows apart, it assumes more noise."""
    from scipy.linalg.lapack import spotrf

    diagonal = similarities.diagonal().copy()
    for _ in range(_MOST_RAISES):
        np.fill_diagonal(similarities, diagonal + noise)
        # The transpose is in the order that LAPACK works in.
        upper, failed = spotrf(similarities.T, lower=False)
        if not failed:
            return np.asarray(upper.T)
        noise = 4 * noise
    raise ValueError("the similarities between rows are not finite")


def learn_kernel(X: Floats, Y: Floats, weight: Floats, how: Descent, seed: int) -> Kernel:
    """Gradient descent on the leave-one-out error of small batches. `Y` is standardised."""
    # Each trial draws other batches, so that an ensemble of them averages out their luck.
    random = np.random.default_rng([seed, how.steps, round(1e6 * how.shrinkage)])
    unit = 1 / np.sqrt(2 * X.var(axis=0, dtype=np.float64).sum() + 1e-9)
    # The scales' logarithms; then the noise's logarithm, and the logit of half the power.
    stretch, shape = np.zeros(X.shape[1]), np.array([-2.3, 0.4])
    descents = Adam(stretch, _RATE, 0.0, damping=0.1), Adam(shape, 1.5 * _RATE, 0.0)

    def current() -> Kernel:
        scales = (unit * np.exp(stretch.clip(-_MOST_STRETCH, _MOST_STRETCH))).astype(np.float32)
        power, noise = 2 / (1 + np.exp(-shape[1])), np.exp(shape[0]) + _LEAST_NOISE
        return Kernel(scales, float(power), float(noise))

    for step in range(how.steps):
        kernel, pace = current(), min(2 * (1 - step / how.steps), 1)
        rows = _neighbourhood(X, kernel.scales, min(how.batch, len(X)), random)
        error, *gradients = _gradients(X[rows], Y[rows], weight[rows], kernel)
        for descent, gradient in zip(descents, gradients, strict=True):
            descent.descend(gradient, pace)
        # Towards equal scales: more where rows are few and noisy, and no harder for a far one.
        doubt = min(error, 1) * (3000 / len(X)) ** 0.3
        stretch -= (
            _RATE * pace * min(how.shrinkage * doubt, 2) * np.clip(stretch - stretch.mean(), -1, 1)
        )
    return current()


def _neighbourhood(X: Floats, scales: Floats, size: int, random: np.random.Generator) -> Indices:
    """The nearest rows of a sample of random size, so that both fine and coarse detail count."""
    drawn = round(size * (min(len(X), _WIDEST_NEIGHBOURHOOD) / size) ** random.random())
    rows: Indices = random.choice(len(X), drawn, replace=False)
    gaps = X[rows]
    gaps -= gaps[0].copy()
    gaps *= scales
    return rows[np.argpartition(np.einsum("ij,ij->i", gaps, gaps), size - 1)[:size]]


def _gradients(
    X: Floats, Y: Floats, weight: Floats, kernel: Kernel
) -> tuple[float, Floats, Floats]:
    """The mean squared leave-one-out error, and its logarithm's slopes in stretch and shape."""
    from scipy.linalg.lapack import strtri

    Z, power = (X - X.mean(axis=0)) * kernel.scales, np.float32(kernel.power)
    squares = Points(Z).squared_distances(Z)
    logarithms = np.log(squares)
    exponents = np.minimum(np.exp(logarithms * (power / 2)), _FARTHEST)
    similarities = np.exp(-exponents)
    root = strtri(cholesky(similarities.copy(), kernel.noise / weight).T, lower=False)[0]
    inverse = root @ root.T
    diagonal, coefficients = inverse.diagonal()[:, None], inverse @ Y
    residuals = coefficients / diagonal
    pulls = residuals * weight[:, None] / diagonal
    total = np.vdot(pulls, coefficients) + np.float32(1e-12)

    spread = inverse * np.sqrt((pulls * residuals).sum(axis=1))
    across = (inverse @ pulls) @ coefficients.T
    by_similarity = (2 * (spread @ spread.T) - across - across.T) / total
    by_noise = (by_similarity.diagonal() / weight).sum() * (kernel.noise - _LEAST_NOISE)
    by_exponent = by_similarity * similarities * exponents
    by_power = -np.vdot(by_exponent, logarithms) * power * (2 - power) / 4
    links = by_exponent / (squares + np.float32(1e-6))
    links[squares <= _CLOSEST] = 0
    by_stretch = -2 * power * (Z * (links.sum(axis=1)[:, None] * Z - links @ Z)).sum(axis=0)
    error = float(total / (weight.sum() * Y.shape[1]))
    return error, by_stretch.astype(np.float64), np.array([by_noise, by_power], dtype=np.float64)
