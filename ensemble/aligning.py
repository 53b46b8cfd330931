"""A champion's answers in the challenger's terms: its classes, in its order."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..problem.errors import StackyardError, listed
from ..problem.labels import REJECTED, Prediction, Task, decide
from ..problem.spelling import BadValueError
from ..problem.targets import Target

_ONE_CLASS = {Task.BINARY, Task.MULTICLASS}


def aligned(prediction: Prediction, source: Target, target: Target) -> Prediction:
    """A class that `source` never saw gets probability zero."""
    if source.task is not target.task and not {source.task, target.task} <= _ONE_CLASS:
        raise StackyardError(
            f"The champion's task is {source.task} and the challenger's {target.task}."
        )
    if target.task is Task.REGRESSION or source.classes == target.classes:
        return prediction
    places = np.array([target.lookup.position(label) for label in source.classes])
    if (places < 0).all():
        raise StackyardError(
            f"The champion predicts {listed(source.classes)}, and the challenger "
            f"{listed(target.classes)}."
        )
    scores, decisions = prediction.scores, prediction.decisions
    if source.task is Task.BINARY:
        scores = np.hstack([1 - scores, scores])
    scores = _rearranged(scores, places, target)
    if target.task is Task.MULTILABEL:
        return Prediction(scores, _rearranged(decisions, places, target))
    decisions = np.append(places, REJECTED)[decisions.astype(np.intp)]
    return Prediction(scores[:, 1:] if target.task is Task.BINARY else scores, decisions)


def read_output(
    output: Any, probabilities: pd.DataFrame | None, target: Target, n_rows: int
) -> tuple[Prediction, bool]:
    """What any pyfunc model returned, and whether it has scores rather than labels alone."""
    unreadable = StackyardError(
        "The champion's output is neither a value, a label nor probabilities for each row."
    )
    try:
        frame = pd.DataFrame(output).infer_objects()
        if len(frame) != n_rows:
            raise unreadable
        if target.task is Task.REGRESSION:
            return _plain(_named(frame, target.names).to_numpy(np.float32), target), True
        if probabilities is None:
            probabilities = _probabilities(frame, target)
        if probabilities is None:
            return _labels(_named(frame, target.names), target), False
        task = Task.MULTILABEL if target.task is Task.MULTILABEL else Task.MULTICLASS
        source = Target(task, target.names, tuple(probabilities.columns.tolist()))
        prediction = aligned(_plain(probabilities.to_numpy(np.float32), source), source, target)
    except StackyardError:
        raise
    except (BadValueError, TypeError, ValueError) as error:
        raise unreadable from error
    if target.task is Task.BINARY:
        prediction = Prediction(prediction.scores[:, -1:], prediction.decisions)
    return prediction, True


def _probabilities(frame: pd.DataFrame, target: Target) -> pd.DataFrame | None:
    """With a class as each column's name, if the output holds probabilities."""
    classes = list(target.classes)
    for prefix in ("proba_", ""):
        names = [f"{prefix}{label}" for label in classes]
        if set(names) <= set(frame.columns) and _are_shares(frame[names]):
            return frame[names].set_axis(classes, axis=1)
    if not _are_shares(frame):
        return None
    if frame.shape[1] == len(classes):
        # Unnamed columns follow scikit-learn: sorted classes, or labels as they were given.
        order = sorted(classes, key=lambda label: (isinstance(label, str), label))
        return frame.set_axis(classes if target.task is Task.MULTILABEL else order, axis=1)
    if frame.shape[1] == 1 and target.task is Task.BINARY:
        return pd.concat([1 - frame, frame], axis=1).set_axis(classes, axis=1)
    return None


def _are_shares(frame: pd.DataFrame) -> bool:
    if not all(dtype.kind == "f" for dtype in frame.dtypes):
        return False
    values = frame.to_numpy()
    return bool(((values >= 0) & (values <= 1)).all() and (values % 1).any())


def _named(frame: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    if set(names) <= set(frame.columns):
        return frame[list(names)]
    return frame.set_axis(names, axis=1)


def _labels(frame: pd.DataFrame, target: Target) -> Prediction:
    if target.task is Task.MULTILABEL:
        return _plain(frame.to_numpy(np.float32), target)
    decisions = np.array([target.lookup.position(label) for label in frame.iloc[:, 0]])
    if (decisions < 0).all():
        raise StackyardError(
            f"The champion answers with labels such as '{frame.iloc[0, 0]}', and the classes are "
            f"{listed(target.classes)}."
        )
    scores = (decisions[:, None] == np.arange(len(target.classes))).astype(np.float32)
    return Prediction(scores[:, 1:] if target.task is Task.BINARY else scores, decisions)


def _plain(scores: NDArray[np.float32], target: Target) -> Prediction:
    return Prediction(scores, decide(target.task, scores))


def _rearranged(columns: NDArray[Any], places: NDArray[Any], target: Target) -> NDArray[Any]:
    moved = np.zeros((len(columns), len(target.classes)), dtype=columns.dtype)
    moved[:, places[places >= 0]] = columns[:, places >= 0]
    return moved
