"""An experiment: one name for an MLflow experiment and a registered model."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from ..problem.errors import StackyardError, check_format, listed, suggestion
from .runs import KIND, Run
from .tracker import Tracker
from .workspace import FORMAT_VERSION

if TYPE_CHECKING:
    from mlflow.entities import Experiment as MlflowExperiment

_FORMAT = "stackyard.format"
_SUBJECT = "stackyard.subject"
_MODEL_NAME = "stackyard.model_name"

# What MLflow takes as a model's name, and `models:/NAME@alias` reads back.
_FORBIDDEN_IN_NAME = re.compile(r"[^\w .()+-]|^[. ]|[. ]$")
_LONGEST_NAME = 200


def name_from(text: str) -> str:
    return _FORBIDDEN_IN_NAME.sub("_", text[:_LONGEST_NAME]) or "experiment"


def check_name(name: str, option: str = "--name") -> None:
    if name != name_from(name):
        raise StackyardError(
            f"{option} '{name}' cannot name a model. Use letters, digits, spaces and . ( ) + - _, "
            f"such as '{name_from(name)}'."
        )


@dataclass(eq=False)
class Experiment:
    tracker: Tracker
    id: str
    name: str
    tags: dict[str, str]

    @classmethod
    def open(cls, tracker: Tracker, name: str | None) -> Self:
        """The named experiment or, given no name, the workspace's only one."""
        if name is not None and (found := tracker.client.get_experiment_by_name(name)):
            return cls._of(tracker, found)
        names = experiment_names(tracker)
        if name is not None:
            raise StackyardError(f"There is no experiment '{name}'. {suggestion(name, names)}")
        if not names:
            raise StackyardError(
                "There is no experiment yet. Start one with `stackyard run DATA --target COLUMN`."
            )
        if len(names) > 1 or tracker.workspace.on_server:
            raise StackyardError(f"Say which experiment with --name: {listed(names)}.")
        return cls.open(tracker, names[0])

    @classmethod
    def ensure(cls, tracker: Tracker, name: str, targets: Sequence[str], task: str) -> Self:
        """Open the experiment, creating it if need be. The caller holds the name's lock."""
        subject = json.dumps({"targets": sorted(targets), "task": task})
        if tracker.client.get_experiment_by_name(name) is None:
            workspace = tracker.workspace
            tracker.client.create_experiment(
                name,
                workspace.artifacts.as_uri() if workspace.tracks_locally else None,
                {
                    _FORMAT: str(FORMAT_VERSION),
                    _SUBJECT: subject,
                    "mlflow.experimentKind": "custom_model_development",
                },
            )
        experiment = cls.open(tracker, name)
        if experiment.tags[_SUBJECT] != subject:
            earlier = json.loads(experiment.tags[_SUBJECT])
            raise StackyardError(
                f"Experiment '{name}' predicts {listed(earlier['targets'])} ({earlier['task']}), "
                f"not {listed(targets)} ({task}). Give this one another --name."
            )
        return experiment

    @classmethod
    def _of(cls, tracker: Tracker, found: MlflowExperiment) -> Self:
        if _FORMAT not in found.tags:
            raise StackyardError(
                f"The MLflow experiment '{found.name}' was not made by Stackyard, which leaves "
                "it alone. Choose another --name."
            )
        if found.lifecycle_stage == "deleted":
            raise StackyardError(
                f"Experiment '{found.name}' was deleted in MLflow, which keeps its name taken. "
                f"Choose another --name, or run `mlflow experiments restore -x "
                f"{found.experiment_id}`."
            )
        check_format(f"Experiment '{found.name}'", int(found.tags[_FORMAT]), FORMAT_VERSION)
        return cls(tracker, found.experiment_id, found.name, dict(found.tags))

    @property
    def model_name(self) -> str:
        return self.tags.get(_MODEL_NAME, self.name)

    def use_model_name(self, model_name: str) -> None:
        self.set_tag(_MODEL_NAME, model_name)

    def set_tag(self, key: str, value: str) -> None:
        if self.tags.get(key) != value:
            self.tracker.client.set_experiment_tag(self.id, key, value)
            self.tags[key] = value

    def start_run(self, kind: str, name: str, tags: Mapping[str, str]) -> Run:
        return self.tracker.start_run(self.id, name, {KIND: kind, **tags})

    def finished_runs(self, kind: str, tags: Mapping[str, str] | None = None) -> Iterator[Run]:
        return self.tracker.search(self.id, {KIND: kind, **(tags or {})}, status="FINISHED")

    def page(self, run_id: str | None = None) -> str:
        """The part of a link into the MLflow UI that follows the server's address."""
        runs = f"runs/{run_id}" if run_id else "runs"
        return f"#/experiments/{self.id}/{runs}?workflowType=machine_learning"


def experiment_names(tracker: Tracker) -> list[str]:
    names: list[str] = []
    token = None
    while True:
        page = tracker.client.search_experiments(
            filter_string=f"tags.`{_FORMAT}` != ''", page_token=token
        )
        names += [found.name for found in page]
        if not (token := page.token):
            return sorted(names)
