"""Registered models: versions and aliases."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

from ..model.model import Model
from ..problem.errors import StackyardError, listed
from .experiments import Experiment
from .failures import http_status
from .packaging import MODEL_FOLDER, unpack_model
from .revisions import Revision
from .runs import REVISION, Run
from .tracker import Tracker

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel

CHAMPION = "champion"
CHALLENGER = "challenger"
METRIC = "stackyard.metric"
SCORE = "stackyard.score"
METHOD = "stackyard.method"
MEMBERS = "stackyard.members"
REVISION_LABEL = "stackyard.revision_label"
REGISTERED_AS = "stackyard.registered_as"
_OWNED = "stackyard.managed"
_IDS_IN_A_QUERY = 80


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    aliases: tuple[str, ...]
    run_id: str | None
    created: float
    tags: Mapping[str, str]

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.number}"

    @property
    def is_ours(self) -> bool:
        """False for a version that an adopted model had before, or was given by other tools."""
        return self.run_id is not None and REVISION in self.tags

    def __str__(self) -> str:
        aliases = "".join(f" @{alias}" for alias in self.aliases)
        return f"{self.name} version {self.number}{aliases}"


@dataclass(frozen=True)
class Registry:
    """The versions of one registered model."""

    tracker: Tracker
    name: str

    def check_usable(self, *, adopt: bool = False) -> None:
        """Refuse a model that someone else registered, unless it is being adopted."""
        model = self._model()
        if model is None or _OWNED in model.tags:
            return
        if not adopt:
            raise StackyardError(
                f"The registered model '{self.name}' was not made by Stackyard. Choose another "
                f"--name, or add versions to it on purpose with --model-name '{self.name}'."
            )
        self.tracker.client.set_registered_model_tag(self.name, _OWNED, "adopted")

    def register(self, run: Run, description: str, tags: Mapping[str, str]) -> Version:
        """Make the run's model the next version, and the challenger. The caller holds the lock."""
        client = self.tracker.client
        self.check_usable()
        if self._model() is None:
            try:
                client.create_registered_model(self.name, {_OWNED: "created"})
            except Exception as error:
                if getattr(error, "error_code", None) != "RESOURCE_ALREADY_EXISTS":
                    raise
                raise StackyardError(
                    f"The registered model '{self.name}' belongs to someone else. Ask for "
                    "permission, or run `stackyard ensemble` with another --model-name."
                ) from error
        run.log(tags={REGISTERED_AS: self.name})
        created = client.create_model_version(
            self.name,
            f"{run.artifact_uri}/{MODEL_FOLDER}",
            run.id,
            tags=dict(tags),
            description=description,
        )
        self.set_alias(CHALLENGER, int(created.version))
        return self.find(str(created.version))

    def aliases(self) -> dict[str, int]:
        model = self._model()
        return _aliases(model) if model else {}

    def set_alias(self, alias: str, number: int) -> None:
        self.tracker.client.set_registered_model_alias(self.name, alias, str(number))

    def set_tag(self, number: int, key: str, value: str) -> None:
        self.tracker.client.set_model_version_tag(self.name, str(number), key, value)

    def exists(self) -> bool:
        return self._model() is not None

    def versions(self) -> list[Version]:
        """Newest first."""
        # Asked first, so that only a name that MLflow knows becomes part of a query.
        if (model := self._model()) is None:
            return []
        quoted = f'"{self.name}"' if "'" in self.name else f"'{self.name}'"
        found = _search(self.tracker, f"name = {quoted}", _aliases(model))
        return sorted(found, key=lambda version: -version.number)

    def find(self, wanted: str | None = None) -> Version:
        """By number or alias. Given neither: the champion, else the challenger."""
        aliases = self.aliases()
        wanted = wanted or (CHAMPION if CHAMPION in aliases else CHALLENGER)
        number = int(wanted) if wanted.isdecimal() else aliases.get(wanted)
        if number is not None:
            try:
                return _version(
                    self.tracker.client.get_model_version(self.name, str(number)), aliases
                )
            except Exception as error:
                if http_status(error) != HTTPStatus.NOT_FOUND:
                    raise
        known = [*(f"@{alias}" for alias in aliases), *(each.number for each in self.versions())]
        if not known:
            raise StackyardError(
                f"No model is registered as '{self.name}'. Build one with `stackyard ensemble`."
            )
        missing = f"version {wanted}" if wanted.isdecimal() else f"@{wanted}"
        raise StackyardError(f"'{self.name}' has no {missing}. It has: {listed(known)}.")

    def run_of(self, version: Version) -> Run:
        """The ensemble run that holds the version's files."""
        if not version.is_ours:
            raise StackyardError(f"{version} was not made by Stackyard. Load it with MLflow.")
        return self.tracker.run(str(version.run_id))

    def revision_of(self, version: Version) -> Revision:
        """The data that the version was built on, in whichever experiment registered it."""
        client = self.tracker.client
        run = client.get_run(version.tags[REVISION])
        name = client.get_experiment(run.info.experiment_id).name
        return Revision(Experiment.open(self.tracker, name), Run.of(self.tracker, run))

    def folder(self, version: Version) -> Path:
        """The version's files, checked against what was registered."""
        return self.run_of(version).fetch(MODEL_FOLDER)

    def load(self, version: Version) -> Model:
        return unpack_model(self.folder(version))

    def _model(self) -> RegisteredModel | None:
        try:
            return self.tracker.client.get_registered_model(self.name)
        except Exception as error:
            # A server with permissions does not tell a missing model from a hidden one.
            if http_status(error) in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
                return None
            raise


def versions_from(tracker: Tracker, run_ids: Sequence[str]) -> Iterator[Version]:
    """The versions of any model that were registered from these runs, without their aliases."""
    for start in range(0, len(run_ids), _IDS_IN_A_QUERY):
        ids = ", ".join(f"'{run_id}'" for run_id in run_ids[start : start + _IDS_IN_A_QUERY])
        yield from _search(tracker, f"run_id IN ({ids})", {})


def _search(tracker: Tracker, query: str, aliases: Mapping[str, int]) -> Iterator[Version]:
    token = None
    while True:
        page = tracker.client.search_model_versions(query, page_token=token)
        yield from (_version(entry, aliases) for entry in page)
        if not (token := page.token):
            return


def _aliases(model: RegisteredModel) -> dict[str, int]:
    return {alias: int(number) for alias, number in model.aliases.items()}


def _version(entry: ModelVersion, aliases: Mapping[str, int]) -> Version:
    number = int(entry.version)
    return Version(
        entry.name,
        number,
        tuple(sorted(alias for alias, target in aliases.items() if target == number)),
        entry.run_id or None,
        entry.creation_timestamp / 1000,
        dict(entry.tags),
    )
