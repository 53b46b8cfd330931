"""`X` and `y` under scikit-learn's conventions, on their way to a problem."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target

from .problem.errors import StackyardError
from .problem.labels import Task
from .problem.schema import Schema
from .problem.table import as_table
from .problem.targets import infer_target


def checked_rows(X: Any) -> Any:
    """A DataFrame, a matrix or an array. Text, categories and gaps are all welcome."""
    if isinstance(X, pd.Series) or hasattr(X, "__arrow_c_stream__"):
        frame = X if isinstance(X, pd.DataFrame) else as_table(X, "X").frame
        if frame.empty:
            raise StackyardError(f"X has shape {frame.shape}. It needs a row and a column.")
        return frame
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")


def checked_truth(y: Any) -> NDArray[Any]:
    """One value a row, or a column for each label."""
    if y is None:
        raise StackyardError("fit requires y to be passed, but the target y is None.")
    values = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if values.ndim != 2 or values.shape[1] == 1:
        values = column_or_1d(values, warn=True)
    if missing := int(pd.isna(values).sum()):
        raise StackyardError(f"y has {missing:,} missing value(s), such as NaN. Drop those rows.")
    if len(values) == 1:
        raise StackyardError("There is 1 sample, and cross-validation needs more.")
    if values.dtype.kind == "f":
        assert_all_finite(values, input_name="y")
    return np.asarray(values)


def named_like(y: Any, values: NDArray[Any]) -> Any:
    """`values` under the names of `y`, which a registered model gives its output columns."""
    if isinstance(y, pd.DataFrame):
        return pd.DataFrame(values, columns=y.columns)
    return (
        pd.Series(values, name=y.name if isinstance(y, pd.Series) else None)
        if values.ndim == 1
        else values
    )


def find_classes(truth: NDArray[Any]) -> tuple[Task, NDArray[Any]]:
    """The task, and the sorted classes. Those of a multilabel task are its columns' positions."""
    if truth.ndim == 2:
        if not np.isin(truth, (0, 1)).all():
            raise StackyardError("A y with several columns must hold only 0 and 1, one per label.")
        return Task.MULTILABEL, np.arange(truth.shape[1])
    try:
        classes = np.sort(pd.unique(truth) if truth.dtype == object else np.unique(truth))
    except TypeError as error:
        raise StackyardError(f"The labels in y cannot be sorted: {error}. Use one type.") from None
    numbers = pd.Series(classes).infer_objects()
    if numbers.dtype.kind == "f" and type_of_target(numbers) == "continuous":
        raise StackyardError(
            "Unknown label type: y is continuous. Use StackyardRegressor, or name the classes."
        )
    if len(classes) < 2:
        raise StackyardError("y has only one class, so there is nothing to learn.")
    return Task.BINARY if len(classes) == 2 else Task.MULTICLASS, classes


def spell_classes(classes: NDArray[Any], task: Task) -> NDArray[Any]:
    """The classes as a problem is given them: as they are, wherever that keeps them apart.

    The reading of tables forgives: "Yes" is "yes", and "?" is a gap. Here each is a class.
    """
    table = as_table(pd.Series(classes, name="y"))
    try:
        if len(infer_target(table, ("y",), task, None, guess=False).classes) == len(classes):
            return classes
    except StackyardError:
        pass
    return np.array([f"{at:0{len(str(len(classes)))}}: {c}" for at, c in enumerate(classes)])


def positions_in(schema: Schema, spelt: NDArray[Any]) -> NDArray[np.intp]:
    """Where the model has each class."""
    labels, _ = schema.labels(pd.Series(spelt, name=schema.targets[0]))
    return labels.y.astype(np.intp)
