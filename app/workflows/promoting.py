"""Moving the champion."""

from ..tracking.registry import CHALLENGER, CHAMPION, Registry, Version
from .services import connect


def versions(name: str | None) -> list[Version]:
    with connect() as services:
        return Registry(services.tracker, services.experiment(name).model_name).versions()


def promote(name: str | None, number: int | None = None) -> Version:
    with connect() as services:
        registry = Registry(services.tracker, services.experiment(name).model_name)
        version = registry.find(CHALLENGER if number is None else str(number))
        registry.load(version)
        with services.ledger.database.lock(f"model {registry.name}"):
            registry.set_alias(CHAMPION, version.number)
        return registry.find(CHAMPION)
