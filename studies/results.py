"""A learner's search as its user looks at it afterwards, with no database behind it."""

from dataclasses import dataclass

import optuna
from optuna.storages import InMemoryStorage

from .claims import COUNTED, Claim, State
from .records import Records, study_name
from .searches import Search


@dataclass(frozen=True, eq=False)
class Searched:
    claims: tuple[Claim, ...]
    study: optuna.Study


def read_search(records: Records, search: Search, *, grid: bool) -> Searched | None:
    """Each configuration's last trial; of a grid, only its points, in order.

    None where no trial is complete.
    """
    learner = search.learner.name
    latest = {
        claim.key: claim
        for claim in records.ledger.history(records.revision.id)
        if claim.config.learner == learner
        and claim.state in COUNTED
        and claim.state is not State.RUNNING
    }
    keys = [search.config(start.point).key for start in search.starts] if grid else latest
    claims = tuple(latest[key] for key in keys if key in latest)
    name = study_name(records.revision, learner, search.space)
    storage = records.ledger.database.optuna
    complete = any(claim.state is State.COMPLETE for claim in claims)
    if not complete or name not in optuna.get_all_study_names(storage):
        return None
    # A study on the real storage would hold a connection, and pickle its password.
    memory = InMemoryStorage()
    optuna.copy_study(from_study_name=name, from_storage=storage, to_storage=memory)
    return Searched(claims, optuna.load_study(study_name=name, storage=memory))
