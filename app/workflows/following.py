"""The version that `serve` answers with, kept in step with its alias."""

import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from ..model.model import Model
from ..studies.outages import explain
from ..tracking.outside_models import OutsideModel
from ..tracking.probes import Probe
from ..tracking.registry import Registry, Version
from ..tracking.tracker import Tracker
from ..tracking.workspace import redact
from .invocations import RequestReader, to_json
from .observer import Observer

_POLL_SECONDS = 2
_RETRY_SECONDS = 30


@dataclass(frozen=True, eq=False)
class Served:
    """`invoke` takes a body and its type, and gives a status, a body and its type."""

    version: Version
    invoke: Callable[[bytes, str], tuple[int, str, str]]


class Follower:
    """A request reads `served` once. A new version replaces it only when it is loaded and warm."""

    def __init__(
        self, registry: Registry, version: Version, wanted: str | None, observer: Observer
    ) -> None:
        self._registry, self._wanted, self._observer = registry, wanted, observer
        self._failed: tuple[Version, float] | None = None
        self._trouble: str | None = None
        self.served = self._load(version)

    @contextmanager
    def following(self) -> Iterator[None]:
        stop = threading.Event()

        def follow() -> None:
            while not stop.wait(_POLL_SECONDS):
                self.refresh()

        if not (self._wanted or "").isdecimal():
            threading.Thread(target=follow, daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def refresh(self) -> None:
        """Whatever goes wrong, the version that is loaded goes on answering."""
        try:
            version = self._registry.find(self._wanted)
            if self._failed and self._failed[0] == version and time.monotonic() < self._failed[1]:
                return
            if _identity(version) != _identity(self.served.version):
                self._failed = version, time.monotonic() + _RETRY_SECONDS
                self.served, self._failed = self._load(version), None
                self._observer.note(f"Now serving {version}.")
            self._trouble = None
        except Exception as error:
            if self._trouble != type(error).__name__:
                self._trouble = type(error).__name__
                reason = explain(error, self._registry.tracker.workspace) or redact(repr(error))
                self._observer.warn(f"Still serving version {self.served.version.number}. {reason}")

    def _load(self, version: Version) -> Served:
        # A tracker of its own, so that a version's downloads go when the version does.
        main = self._registry.tracker
        tracker = Tracker(main.workspace, scratch_parent=main.scratch)
        registry = Registry(tracker, version.name)
        try:
            if not version.is_ours:
                outside = OutsideModel.load(registry, version)
                weakref.finalize(outside, tracker.close)
                return Served(version, outside.invoke)
            model, probe = registry.load(version), Probe.load(registry.folder(version))
        except BaseException:
            tracker.close()
            raise
        tracker.close()
        # This also does the imports and lazy loading that a first request would wait for.
        if probe and (fault := probe.mismatch(model.predict)):
            self._observer.warn(
                f"{version} does not reproduce its stored predictions here: {fault} Install the "
                "versions in its requirements.txt."
            )
        return Served(version, partial(_invoke, model, RequestReader(model.schema)))


def _identity(version: Version) -> tuple[int, float]:
    """A model that was deleted and made again counts from 1 again."""
    return version.number, version.created


def _invoke(
    model: Model, reader: RequestReader, body: bytes, content_type: str
) -> tuple[int, str, str]:
    return 200, to_json(model.predict(reader.read(body, content_type))), "application/json"
