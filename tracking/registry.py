"""Registered models: versions and aliases."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

from ..model.model import Model
from ..problem.errors import StackyardError, listed
from .failures import http_status
from .packaging import MODEL_FOLDER, unpack_model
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
_OWNED = "stackyard.managed"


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
        return {alias: int(number) for alias, number in model.aliases.items()} if model else {}

    def set_alias(self, alias: str, number: int) -> None:
        self.tracker.client.set_registered_model_alias(self.name, alias, str(number))

    def versions(self) -> list[Version]:
        """Newest first."""
        aliases, found, token = self.aliases(), [], None
        while True:
            page = self.tracker.client.search_model_versions(
                f"name = '{self.name}'", page_token=token
            )
            found += [_version(entry, aliases) for entry in page]
            if not (token := page.token):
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
        if version.run_id is None or REVISION not in version.tags:
            raise StackyardError(f"{version} was not made by Stackyard. Load it with MLflow.")
        return self.tracker.run(version.run_id)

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
