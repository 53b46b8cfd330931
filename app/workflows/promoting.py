"""Moving the champion, and showing how it has moved."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from ..ensemble.gate import Check, Figures, Policy, Verdict, gate
from ..problem.errors import StackyardError
from ..settings import Settings
from ..tracking import registry as tags
from ..tracking.history import (
    REFUSAL,
    ChampionChangedError,
    History,
    Move,
    move_champion,
    record_refusal,
)
from ..tracking.registry import CHALLENGER, CHAMPION, Registry, Version
from .examining import Examination
from .inputs import read
from .observer import SILENT, Observer
from .predicting import find_registry
from .services import Services, connect

Outcome = Literal["promoted", "passed", "refused", "unchanged"]
_ROLLED_BACK = "rolled back"


@dataclass(frozen=True)
class Promotion:
    """`previous` is the champion that it was judged against. A dry run ends at "passed"."""

    name: str
    version: int
    previous: int | None
    outcome: Outcome
    checks: tuple[Check, ...] = ()
    waived: tuple[str, ...] = ()
    figures: Figures | None = None


@dataclass(frozen=True)
class Rollback:
    name: str
    version: int
    previous: int | None
    dry_run: bool


@dataclass(frozen=True)
class Listed:
    """`gate` is how it last became the champion, or failed to."""

    version: int
    aliases: tuple[str, ...]
    gate: str | None
    created: str
    metric: str | None
    score: float | None
    revision: str | None
    method: str | None
    members: tuple[str, ...]
    run_id: str | None


@dataclass(frozen=True)
class Versions:
    name: str
    versions: tuple[Listed, ...]
    history: tuple[Move, ...]


def promote(
    settings: Settings,
    number: int | None = None,
    policy: Policy | None = None,
    *,
    on: Path | None = None,
    dry_run: bool = False,
    observer: Observer = SILENT,
) -> Promotion:
    table = read(on, settings) if on else None
    with connect() as services:
        registry = _own_registry(services, settings.name)
        challenger = registry.find(CHALLENGER if number is None else str(number))
        policy = policy or Policy()
        on_purpose = number is not None or policy.force
        name, number, previous = registry.name, challenger.number, registry.aliases().get(CHAMPION)
        if number == previous:
            return Promotion(name, number, previous, "unchanged")
        if not on_purpose and _standing(challenger, History.read(registry)) == _ROLLED_BACK:
            detail = f"This version was rolled back. To promote it again, pass --version {number}."
            return Promotion(name, number, previous, "refused", (Check("undone", False, detail),))
        champion = None if previous is None else registry.find(str(previous))
        examination = Examination(registry, challenger, champion, table, settings, observer)
        verdict = _decide(examination, policy)
        evidence = asdict(verdict) | {"policy": asdict(policy)}
        outcome: Outcome = "passed" if verdict.passed else "refused"
        if verdict.passed and not dry_run:
            try:
                move_champion(registry, "promote", number, previous, evidence)
                outcome = "promoted"
            except ChampionChangedError:
                if registry.aliases().get(CHAMPION) != number:
                    raise
                outcome = "unchanged"
        elif not dry_run:
            record_refusal(registry, number, previous, evidence)
    return Promotion(
        name, number, previous, outcome, verdict.checks, verdict.waived, verdict.figures
    )


def rollback(name: str | None, *, dry_run: bool = False) -> Rollback:
    with connect() as services:
        registry = _own_registry(services, name)
        history = History.read(registry)
        if (restored := history.previous) is None:
            raise StackyardError(
                f"'{registry.name}' has no earlier champion to go back to. Choose a version with "
                "`stackyard promote --version N`."
            )
        if restored.is_ours:
            registry.folder(restored)  # Raises if its files are no longer what was registered.
        if not dry_run:
            move_champion(registry, "rollback", restored.number, history.champion)
    return Rollback(registry.name, restored.number, history.champion, dry_run)


def versions(name: str | None) -> Versions:
    with connect() as services:
        registry = find_registry(services, name)
        history = History.read(registry)
    listed = tuple(_listed(version, history) for version in history.versions)
    return Versions(registry.name, listed, history.moves)


def _decide(examination: Examination, policy: Policy) -> Verdict:
    try:
        return gate(*examination.findings(), policy)
    except StackyardError as error:
        if not policy.force:
            raise
        return gate([Check("checks", False, str(error))], None, policy)


def _own_registry(services: Services, name: str | None) -> Registry:
    registry = find_registry(services, name)
    registry.check_usable()
    return registry


def _listed(version: Version, history: History) -> Listed:
    score, members = version.tags.get(tags.SCORE), version.tags.get(tags.MEMBERS)
    return Listed(
        version.number,
        version.aliases,
        _standing(version, history),
        datetime.fromtimestamp(version.created, UTC).isoformat(timespec="seconds"),
        version.tags.get(tags.METRIC),
        None if score is None else float(score),
        version.tags.get(tags.REVISION_LABEL),
        version.tags.get(tags.METHOD),
        tuple(members.split(", ")) if members else (),
        version.run_id,
    )


def _standing(version: Version, history: History) -> str | None:
    if version.number == history.champion and history.ungated:
        return "ungated"
    for move in reversed(history.moves):
        if move.action == "rollback" and move.previous == version.number:
            return _ROLLED_BACK
        if move.version == version.number:
            return move.summary
    return "refused" if REFUSAL in version.tags else None
