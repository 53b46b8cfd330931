"""Every move of `@champion`: who made it, when and on which evidence."""

import getpass
import json
import os
import time
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, Literal, Self
from urllib.parse import unquote, urlsplit

from ..problem.errors import StackyardError
from .failures import http_status
from .registry import CHAMPION, Registry, Version

REFUSAL = "stackyard.refusal"
_MOVE = "stackyard.move."
_TURN = "stackyard.turn."
# A move is three requests. Whoever has held a turn for this long is taken for dead.
_TURN_SECONDS = 30
_PAUSE_SECONDS = 0.2

Action = Literal["promote", "rollback"]


class ChampionChangedError(StackyardError):
    exit_code = 3


@dataclass(frozen=True)
class Move:
    """`evidence` is the gate's verdict. A rollback has none."""

    step: int
    action: Action
    version: int
    previous: int | None
    by: str
    at: str
    evidence: Mapping[str, Any] | None

    @property
    def summary(self) -> str:
        if self.evidence is None:
            return "restored"
        return (
            "forced" if self.evidence["waived"] and self.evidence["policy"]["force"] else "passed"
        )


@dataclass(frozen=True)
class History:
    """`versions` are newest first, and `moves` oldest first."""

    versions: tuple[Version, ...]
    moves: tuple[Move, ...]
    champion: int | None

    @classmethod
    def read(cls, registry: Registry) -> Self:
        versions = tuple(registry.versions())
        stored = (
            json.loads(text)
            for version in versions
            for key, text in version.tags.items()
            if key.startswith(_MOVE)
        )
        moves = (Move(*(move[field.name] for field in fields(Move))) for move in stored)
        # A move writes the alias first. Reading it last never pairs a new record with an old alias.
        champion = registry.aliases().get(CHAMPION)
        return cls(versions, tuple(sorted(moves, key=lambda move: move.step)), champion)

    @property
    def ungated(self) -> bool:
        """Whether something other than `promote` or `rollback` set the champion."""
        recorded = self.moves[-1].version if self.moves else None
        return self.champion not in (None, recorded)

    @property
    def previous(self) -> Version | None:
        """What `rollback` restores. Each rollback goes one champion further back."""
        line: list[int | None] = []
        for move in self.moves:
            line.append(move.previous)
            if move.action == "rollback" and move.version in line:
                del line[len(line) - 1 - line[::-1].index(move.version) :]
            line.append(move.version)
        others = {each.number: each for each in self.versions if each.number != self.champion}
        return next((others[number] for number in reversed(line) if number in others), None)


def move_champion(
    registry: Registry,
    action: Action,
    version: int,
    expected: int | None,
    evidence: Mapping[str, Any] | None = None,
) -> Move:
    """Move the alias and record it, unless the champion is no longer `expected`."""
    step = _take_turn(registry, expected)
    _require_champion(registry, registry.aliases().get(CHAMPION), expected)
    move = Move(step, action, version, expected, _user(registry), _now(), evidence)
    # After a kill between these two, the version shows as ungated and `rollback` undoes it.
    registry.set_alias(CHAMPION, version)
    registry.set_tag(version, f"{_MOVE}{step}", json.dumps(asdict(move)))
    return move


def record_refusal(
    registry: Registry, version: int, champion: int | None, evidence: Mapping[str, Any]
) -> None:
    refusal = {"champion": champion, "by": _user(registry), "at": _now(), "evidence": evidence}
    registry.set_tag(version, REFUSAL, json.dumps(refusal))


def _take_turn(registry: Registry, expected: int | None) -> int:
    """The next step's number, once it is ours alone.

    Aliases have no compare-and-set, but a run's parameter can be written only once. That excludes
    other machines with nothing shared but MLflow.
    """
    abandoned, waiting_since = 0, dict[int, float]()
    while True:
        history = History.read(registry)
        _require_champion(registry, history.champion, expected)
        step = max([abandoned, *(move.step for move in history.moves)]) + 1
        if (run_id := _meeting_place(registry, history)) is None:
            return step
        token = f"{time.time()} {uuid.uuid4().hex}"
        try:
            registry.tracker.client.log_param(run_id, f"{_TURN}{step}", token, synchronous=True)
        except Exception as error:
            holder = registry.tracker.run(run_id).params.get(f"{_TURN}{step}")
            if holder is None or http_status(error) != HTTPStatus.BAD_REQUEST:
                raise
        else:
            return step
        # By our own clock too, in case the holder's runs ahead.
        taken = min(float(holder.split()[0]), waiting_since.setdefault(step, time.time()))
        if time.time() - taken > _TURN_SECONDS:
            abandoned = step
        else:
            time.sleep(_PAUSE_SECONDS)


def _meeting_place(registry: Registry, history: History) -> str | None:
    """The run that all contenders pick: that of the oldest version which still has one."""
    for version in reversed(history.versions):
        if version.is_ours:
            try:
                run = registry.tracker.client.get_run(str(version.run_id))
            except Exception as error:
                if http_status(error) != HTTPStatus.NOT_FOUND:
                    raise
            else:
                if run.info.lifecycle_stage == "active":
                    return version.run_id
    return None


def _require_champion(registry: Registry, found: int | None, expected: int | None) -> None:
    if found != expected:
        now = "was removed" if found is None else f"changed to version {found}"
        raise ChampionChangedError(
            f"The champion of '{registry.name}' {now} while this command ran, so nothing was "
            "moved. Repeat the command to decide against the present one."
        )


def _user(registry: Registry) -> str:
    workspace = registry.tracker.workspace
    # A login in the address is the one that the server sees, whatever the environment holds.
    if workspace.on_server and (address := urlsplit(workspace.tracking_uri)).password:
        return unquote(address.username or "unknown")
    try:
        return os.environ.get("MLFLOW_TRACKING_USERNAME") or getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id that has no name.
        return "unknown"


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
