"""`gc`: freeing the files that no version, worker or likely ensemble needs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ..ensemble.candidates import KEPT_PER_FAMILY
from ..studies.records import Records
from ..tracking.experiments import Experiment, experiment_names
from ..tracking.failures import DamagedArtifactError
from ..tracking.garbage import Garbage, Inventory, Reason
from ..tracking.revisions import all_revisions
from ..tracking.trials import running_trials
from .observer import SILENT, Observer
from .registering import recorded_members
from .services import Services, connect
from .tuning import recover


@dataclass(frozen=True)
class Freed:
    what: str
    runs: int
    bytes: int


@dataclass(frozen=True)
class Collected:
    experiments: tuple[str, ...]
    dry_run: bool
    bytes: int
    freed: tuple[Freed, ...]


def collect(
    name: str | None,
    *,
    all_fold_models: bool = False,
    dry_run: bool = False,
    observer: Observer = SILENT,
) -> Collected:
    """Given no name, every experiment of a workspace on this machine."""
    runs, sizes = Counter[Reason](), Counter[Reason]()
    with connect() as services:
        everything = name is None and services.workspace.tracks_locally
        names = experiment_names(services.tracker) if everything else []
        experiments = [services.experiment(each) for each in names] or [services.experiment(name)]
        for experiment in experiments:
            observer.stage(f"Going through {experiment.name}")
            if not dry_run:
                _close_dead_trials(services, experiment)
            for garbage in _garbage(experiment, all_fold_models):
                if not dry_run:
                    garbage.free()
                runs[garbage.reason] += 1
                sizes[garbage.reason] += garbage.size
    freed = tuple(Freed(str(reason), runs[reason], sizes[reason]) for reason in Reason)
    return Collected(tuple(each.name for each in experiments), dry_run, sizes.total(), freed)


def _close_dead_trials(services: Services, experiment: Experiment) -> None:
    for revision in all_revisions(experiment):
        if any(running_trials(revision)):
            recover(Records(services.ledger, revision))


def _garbage(experiment: Experiment, all_fold_models: bool) -> Iterator[Garbage]:
    inventory = Inventory(experiment)
    if all_fold_models:
        return inventory.garbage(0, ())
    # A version holds copies of its members, but the next ensemble is likely to want them again.
    members: set[str] = set()
    for version in inventory.versions:
        with suppress(DamagedArtifactError):
            run = experiment.tracker.run(str(version.run_id))
            members.update(member.run_id for member in recorded_members(run))
    return inventory.garbage(KEPT_PER_FAMILY, members)
