"""A user's own code: metrics, learners, transformers, splitters and stackers."""

import sys
from pathlib import Path
from pkgutil import resolve_name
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
