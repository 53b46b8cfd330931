"""`run --like` sets the problem up as the earlier one was, wherever the user says nothing."""

import shlex
from dataclasses import replace
from typing import Any

from ..problem.errors import StackyardError
from ..settings import OPTIONS, Settings
from ..tracking.experiments import experiment_names
from .inputs import problem_spec
from .likeness import liked_revision, names_a_version
from .observer import Observer
from .preparing import default_name
from .services import connect

_OWN_CODE = ("metric", "transform", "splitter")
_MAY_BE_ABSENT = ("drop", "text", "categorical")


def inherit(settings: Settings, observer: Observer) -> tuple[Settings, set[str]]:
    """The fuller settings, and the inherited columns that the new table need not have.

    Without this, a refresh that forgot `--group` or `--drop` would register a leaky model.
    """
    like, name = str(settings.like), settings.name
    with connect() as services:
        by_file = default_name(settings.data) if settings.data else None
        if name is None and by_file in experiment_names(services.tracker):
            name = by_file
        revision = liked_revision(services, name, like)
        earlier, id_column = revision.options(), revision.schema().id_column
    # An id that was inferred then may not look like one in the new rows.
    named = {part for name in problem_spec(settings).named_columns for part in name.split(",")}
    if id_column and id_column not in named:
        earlier["id"] = id_column
    taken: dict[str, Any] = {}
    for key, value in earlier.items():
        if getattr(settings, key) != getattr(Settings, key):
            continue
        if key in _OWN_CODE and ":" in value:
            # A name from a database is never imported.
            raise StackyardError(
                f"{like} was made with {_as_typed(key, value)}. Give that option again, or "
                f"--{key} '' to do without."
            )
        if key == "drop" and not names_a_version(like):
            # Revisions are there to compare sets of features, so each states its own.
            observer.warn(f"{like} had {_as_typed(key, value)}, and this revision has not.")
        else:
            taken[key] = value
    if taken:
        observer.note(f"As in {like}: {' '.join(_as_typed(*pair) for pair in taken.items())}")
    optional = {column for key in _MAY_BE_ABSENT for column in taken.get(key, ())}
    if "id" in taken:
        optional.add(taken["id"])
    return replace(settings, name=settings.name or revision.experiment.name, **taken), optional


def _as_typed(key: str, value: Any) -> str:
    values = value if isinstance(value, list) else [value]
    return shlex.join(word for each in values for word in (OPTIONS[key].flag, str(each)))
