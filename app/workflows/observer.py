"""How a workflow tells its caller what is happening."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..studies.progress import Progress


class Observer:
    """Silent but for warnings, as a library should be. The command line shows everything."""

    def note(self, text: str) -> None:
        """A fact worth keeping on the screen."""

    def warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)

    def stage(self, text: str) -> None:
        """What is being done now."""

    def progress(self, progress: Progress, metric: str) -> None:
        """Called a few times a second while trials run."""


SILENT = Observer()
