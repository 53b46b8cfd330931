"""Stackyard as scikit-learn estimators."""

from __future__ import annotations

import copy
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from . import estimator_inputs as inputs
from .cli.live import TerminalObserver
from .cli.results import show_summary
from .estimator_parameters import Parameters
from .model.model import Model
from .problem.errors import StackyardError
from .problem.labels import REJECTED, Label, Prediction, Task
from .problem.table import as_table
from .workflows.observer import SILENT, Observer

if TYPE_CHECKING:
    from .studies.progress import Progress
    from .workflows.fitting import Fit


class _Estimator(Parameters):
    """What the classifier and the regressor share."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune and ensemble, within `time` in all. No group is on both sides of a fold."""
        started = time.monotonic()
        # Imported here, so that a program that only predicts does not load MLflow's side.
        from .workflows import fitting

        # Set apart until the end, so that a fit that fails leaves the last one whole.
        fresh = self._unfitted()
        with self._observing() as observer:
            X, truth = inputs.checked_rows(X), inputs.checked_truth(y)
            fresh._remember_columns(X)
            task, values = fresh._read_truth(truth)
            data = fitting.Data(X, inputs.named_like(y, values), truth, sample_weight, groups)
            result = fitting.fit(data, self._settings(task), started, observer)
        fresh._keep(result)
        self._report(result)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(fresh))
        return self

    def _read_truth(self, truth: NDArray[Any]) -> tuple[Task, NDArray[Any]]:
        raise NotImplementedError

    def _unfitted(self) -> Self:
        return type(self)(**self.get_params(deep=False))

    def _remember_columns(self, X: Any) -> None:
        self.n_features_in_ = X.shape[1]
        self._columns = list(
            as_table(X.head(1) if isinstance(X, pd.DataFrame) else X[:1], "X").positions
        )
        if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.asarray(X.columns, dtype=object)

    def _keep(self, result: Fit) -> None:
        self.model_ = result.model
        self.studies_ = {
            name: replace(study, best_estimator_=self._alone(name, study.best_params_, best))
            if isinstance(best := study.best_estimator_, Model)
            else study
            for name, study in result.studies.items()
        }
        self.summary_ = summary = result.summary
        self.score_, self.interval_ = summary.score, summary.interval
        self.best_single_ = summary.best_single
        self.leaderboard_, self.splits_ = result.leaderboard, result.splits
        self.members_ = self.leaderboard_.loc[[member.name for member in summary.members]]

    def _alone(self, learner: str, params: dict[str, Any], model: Model) -> Self:
        """An estimator that predicts with one trial's models, and would train only that trial."""
        own = [
            each
            for each in self._settings(model.schema.task).learners
            if getattr(each, "name", None) == learner
        ]
        alone = copy.copy(self)
        unset = (
            "name",
            "label",
            "model_name",
            "like",
            "time",
            "trials",
            "runs",
            "exclude",
            "weights",
        )
        alone.set_params(
            **dict.fromkeys(unset),
            learners=own or [learner],
            sampler="grid",
            space={learner: params},
            method="best",
            workers=1,
        )
        alone.model_ = model
        return alone

    def _predict(self, X: Any) -> Prediction:
        check_is_fitted(self, "model_")
        X = inputs.checked_rows(X)
        if not (isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_")):
            validate_data(self, X, reset=False, skip_check_array=True)
            if self.model_.schema.columns:  # A model of a sparse matrix has none.
                # Columns that are known by position take the names that training gave them.
                frame = pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X, copy=False)
                X = frame.set_axis(self._columns, axis=1)
        return self.model_.predict_features(self.model_.schema.features(X))

    @contextmanager
    def _observing(self) -> Iterator[Observer]:
        try:
            with TerminalObserver() if self.verbose else nullcontext(SILENT) as observer:
                yield _Reworded(observer, self._in_python_terms)
        except StackyardError as error:
            error.args = (self._in_python_terms(str(error)),)
            raise

    def _report(self, result: Fit) -> None:
        if self.verbose:
            show_summary(result.summary, as_json=False)
            return
        for failure in result.summary.failures:
            message = f"{failure.learner} failed in {failure.trials} trials: {failure.error}"
            warnings.warn(message, FitFailedWarning, stacklevel=3)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        # With a clock or with several workers, the trials differ from one fit to the next.
        tags.non_deterministic = not (
            self.workers == 1 and self.time is None and (self.trials or self.sampler == "grid")
        )
        return tags


@dataclass(frozen=True)
class _Reworded(Observer):
    observer: Observer
    reword: Callable[[str], str]

    def note(self, text: str) -> None:
        self.observer.note(self.reword(text))

    def warn(self, text: str) -> None:
        self.observer.warn(self.reword(text))

    def stage(self, text: str) -> None:
        self.observer.stage(text)

    def progress(self, progress: Progress, metric: str) -> None:
        self.observer.progress(progress, metric)


@dataclass(kw_only=True, repr=False, eq=False)
class StackyardClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Tunes many classifiers and predicts with their ensemble: binary, multiclass or multilabel.

    The parameters are the options of `stackyard run`, such as `time="2m"`, `trials`, `learners`
    and `metric`; `cv` is a count or a splitter. With a `name`, the experiment is kept and the
    model registered. After `fit`, see `score_`, `members_`, `leaderboard_` and `studies_`.
    """

    positive: Label | None = None
    calibrate: bool | None = None
    threshold: bool | None = None

    def predict(self, X: Any) -> NDArray[Any]:
        """The decisions, under any fitted threshold. None where a majority vote has no winner."""
        decisions = self._predict(X).decisions.astype(np.intp)
        if self.model_.schema.task is Task.MULTILABEL:
            labels = self._spelt
        else:
            labels = self.classes_[np.argsort(self._positions)]
        if (decisions == REJECTED).any():
            labels = np.array([*labels, None], dtype=object)
        return np.asarray(labels[decisions])

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of `classes_`."""
        scores, task = self._predict(X).scores.astype(np.float64), self.model_.schema.task
        if task is Task.MULTILABEL:
            return scores
        if task is Task.BINARY:
            scores = np.hstack([1 - scores, scores])
        # Models predict in float32, whose sums are not close enough to 1 for scikit-learn.
        return np.asarray(scores[:, self._positions] / scores.sum(axis=1, keepdims=True))

    def _read_truth(self, truth: NDArray[Any]) -> tuple[Task, NDArray[Any]]:
        task, self.classes_ = inputs.find_classes(truth)
        if task is Task.MULTILABEL:
            self._spelt = np.array([0, 1], truth.dtype)
            return task, truth.astype(np.int64)
        self._spelt = inputs.spell_classes(self.classes_, task)
        return task, self._spelt[np.searchsorted(self.classes_, truth)]

    def _keep(self, result: Fit) -> None:
        if result.model.schema.task is not Task.MULTILABEL:
            self._positions = inputs.positions_in(result.model.schema, self._spelt)
        super()._keep(result)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class StackyardRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Tunes many regressors and predicts one quantity with their ensemble.

    It takes the parameters of `StackyardClassifier`, but for those about classes, and has the
    same attributes after `fit`.
    """

    def predict(self, X: Any) -> NDArray[np.float64]:
        return self._predict(X).scores[:, 0].astype(np.float64)

    def _read_truth(self, truth: NDArray[Any]) -> tuple[Task, NDArray[Any]]:
        if truth.ndim == 2:
            raise StackyardError(
                f"y has {truth.shape[1]} columns, and a regressor predicts one. Wrap it in "
                "scikit-learn's MultiOutputRegressor."
            )
        try:
            return Task.REGRESSION, truth.astype(np.float64)
        except (TypeError, ValueError):
            raise StackyardError(
                "y must hold numbers. For classes, use StackyardClassifier."
            ) from None
