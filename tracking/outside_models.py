"""Versions that Stackyard did not make: any pyfunc model, loaded and called through MLflow."""

from __future__ import annotations

import io
import tempfile
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from ..problem.errors import StackyardError
from ..problem.table import Table, require_columns
from .artifacts import artifacts_at
from .failures import http_status
from .registry import Registry, Version

if TYPE_CHECKING:
    from mlflow.pyfunc import PyFuncModel

_LONGEST_DETAIL = 300


@dataclass(frozen=True, eq=False)
class OutsideModel:
    """Its files last as long as the registry's tracker is open."""

    version: Version
    pyfunc: PyFuncModel

    @classmethod
    def load(cls, registry: Registry, version: Version) -> Self:
        from mlflow.pyfunc import load_model

        tracker = registry.tracker
        uri = tracker.client.get_model_version_download_uri(version.name, str(version.number))
        folder = tempfile.mkdtemp(dir=tracker.scratch)
        try:
            path = artifacts_at(tracker, uri).download_artifacts("", folder)
            return cls(version, load_model(path, suppress_warnings=True))
        except Exception as error:
            raise StackyardError(f"{version} cannot be loaded here: {_brief(error)}") from error

    @property
    def input_columns(self) -> list[str] | None:
        """By its signature, else by what scikit-learn recorded. None if it does not say."""
        inputs = self.pyfunc.metadata.get_input_schema()
        if inputs and inputs.has_input_names():
            return [str(name) for name in inputs.input_names()]
        names = getattr(self._estimator, "feature_names_in_", None)
        return None if names is None else list(names)

    @property
    def output_columns(self) -> list[str]:
        """Those that its signature names."""
        outputs = self.pyfunc.metadata.get_output_schema()
        named = outputs and outputs.has_input_names()
        return [str(name) for name in outputs.input_names()] if named else []

    def predict(self, table: Table) -> tuple[Any, pd.DataFrame | None]:
        """Its output, and each class's probability if there is a classifier behind it.

        As a pyfunc, a scikit-learn classifier gives only labels, which most metrics undersell.
        """
        from mlflow.pyfunc.scoring_server import parse_csv_input

        names = self.input_columns or list(table.positions)
        require_columns(names, table.positions, table.source)
        try:
            # Typed as MLflow's own server would type them.
            text = io.StringIO(table.frame[names].to_csv(index=False))
            frame = parse_csv_input(text, self.pyfunc.metadata.get_input_schema())
            output, estimator = self.pyfunc.predict(frame), self._estimator
            if not (hasattr(estimator, "predict_proba") and hasattr(estimator, "classes_")):
                return output, None
            probabilities = estimator.predict_proba(frame)
            if getattr(probabilities, "shape", None) != (len(frame), len(estimator.classes_)):
                return output, None
            return output, pd.DataFrame(probabilities, columns=estimator.classes_)
        except Exception as error:
            raise StackyardError(
                f"{self.version} failed on {table.source}: {_brief(error)}"
            ) from error

    def invoke(self, body: bytes, content_type: str) -> tuple[int, str, str]:
        """The status, body and type that MLflow's scoring server answers with."""
        from mlflow.exceptions import MlflowException
        from mlflow.pyfunc.scoring_server import invocations

        inputs = self.pyfunc.metadata.get_input_schema()
        try:
            answer = invocations(body, content_type, self.pyfunc, inputs)
        except MlflowException as error:
            return http_status(error) or 500, error.serialize_as_json(), "application/json"
        return answer.status, answer.response, answer.mimetype

    @property
    def _estimator(self) -> Any:
        try:
            return self.pyfunc.get_raw_model()
        except NotImplementedError:
            return None


def _brief(error: Exception) -> str:
    # MLflow quotes the rows before it gives the reason.
    reason = str(error).rpartition("Error: ")[2]
    return f"{type(error).__name__}: {' '.join(reason.split())[:_LONGEST_DETAIL]}"
