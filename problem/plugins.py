"""A user's own code: metrics, learners, transformers, splitters and stackers."""

import sys
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from .errors import StackyardError


def load_plugin(reference: str) -> Any:
    """Import `module:name`, which must come from the user, never from a database."""
    # A console script does not have the working directory on its path, as `python` has.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as error:
        raise StackyardError(
            f"Cannot load '{reference}': {error}. Write it as module:name, with the module "
            "installed or in the working directory."
        ) from error


def resolve_plugin(given: Any) -> Any:
    """The user's own object, whether they passed it or named it."""
    return load_plugin(given) if isinstance(given, str) else given


def plugin_reference(given: Any) -> str:
    """The name that the user's object is stored under, and later looked up by."""
    if isinstance(given, str):
        return given
    named = given if hasattr(given, "__qualname__") else type(given)
    return f"{named.__module__}:{named.__qualname__}"


def find_plugin(reference: str, plugins: Mapping[str, Any]) -> Any:
    """Look up a stored reference among the objects and modules that the user gave.

    Importing it would run whatever a database names, and following dots could reach any module.
    """
    if reference in plugins:
        return plugins[reference]
    module, _, name = reference.partition(":")
    for given in plugins.values():
        if isinstance(given, ModuleType) and given.__name__ == module and name in vars(given):
            return vars(given)[name]
    raise StackyardError(
        f"This experiment uses the code '{reference}'. If you trust it, pass --plugin {reference}."
    )
