"""Check that a model's test predictions look like its OOF predictions."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..model.blend_combiners import Array
from ..problem.errors import StackyardError, listed
from ..problem.labels import Scores, Task

_FEWEST_ROWS = 20
_SCORES_COMPARED = 10_000
_FEWEST_ROWS_COMPARED = 200
_SPREAD_RATIO = 3.0
_RELATED = 0.4
_STANDARD_ERRORS = 4.0
_ADVICE = "Check that both come from the same model, on the same scale."


def check_tests(
    pairs: Mapping[str, tuple[Scores, Scores]],
    task: Task,
    trusted: Sequence[tuple[Scores, Scores]] = (),
) -> tuple[str, ...]:
    """Refuse a clear flip, and warn of the rest. `pairs` are (OOF, test), by the test's name.

    `trusted` are of models that only serve for comparison.
    """
    oof, test = ([_sample(s) for s in side] for side in zip(*pairs.values(), *trusted, strict=True))
    if len(test[0]) < _FEWEST_ROWS:
        return ()
    before, after = _correlations(oof), _correlations(test)
    related = (before > _RELATED) & ~np.eye(len(oof), dtype=bool)
    noise = _STANDARD_ERRORS / np.sqrt(len(test[0]))

    def with_most(peers: Array) -> Array:
        return np.asarray(2 * (peers & related).sum(axis=1) > related.sum(axis=1))

    # On Fisher's scale, a correlation's standard error does not depend on its size.
    fall = np.arctanh(before.clip(-0.999, 0.999)) - np.arctanh(after.clip(-0.999, 0.999))
    flipped = with_most(after < -np.tanh(noise))
    adrift = with_most((fall > noise) & (before - after > _RELATED))
    if names := [name for at, name in enumerate(pairs) if flipped[at]]:
        raise StackyardError(
            f"{listed(names)}: the test predictions fall where other models' rise, though the OOF "
            "predictions agree. Give the same class or sign in both, not 1 - p."
        )
    warnings = []
    for at, name in enumerate(pairs):
        if difference := _difference(oof[at], test[at], task):
            warnings.append(f"{name} {difference}. {_ADVICE}")
        elif adrift[at]:
            warnings.append(
                f"{name} agrees far less with the other models than its OOF predictions do. "
                "Check the order of its rows and columns."
            )
    return tuple(warnings)


def _sample(scores: Scores) -> Array:
    most = max(_SCORES_COMPARED // scores.shape[1], _FEWEST_ROWS_COMPARED)
    if len(scores) > most:
        scores = scores[np.random.default_rng(0).choice(len(scores), most, replace=False)]
    return scores.astype(np.float64)


def _correlations(members: Sequence[Array]) -> Array:
    centred = np.stack([(scores - scores.mean(axis=0)).ravel() for scores in members])
    centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-30)
    return np.asarray(centred @ centred.T)


def _difference(oof: Array, test: Array, task: Task) -> str | None:
    if task is not Task.REGRESSION and np.isin(test, (0, 1)).all() > np.isin(oof, (0, 1)).all():
        return "holds hard labels, where its OOF predictions are probabilities"
    spreads = [float(np.sqrt(scores.var(axis=0).mean())) for scores in (oof, test)]
    shifts = np.abs(oof.mean(axis=0) - test.mean(axis=0))
    at, widest = int(shifts.argmax()), np.maximum(oof.std(axis=0), test.std(axis=0))
    if shifts[at] > widest[at] * (1 + _STANDARD_ERRORS / np.sqrt(len(test))):
        return (
            f"has a mean of {test[:, at].mean():.4g}, and its OOF predictions "
            f"{oof[:, at].mean():.4g}"
        )
    if max(spreads) > _SPREAD_RATIO * min(spreads):
        return (
            f"has a standard deviation of {spreads[1]:.4g}, and its OOF predictions "
            f"{spreads[0]:.4g}"
        )
    return None
