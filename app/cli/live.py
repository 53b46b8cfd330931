"""Progress on standard error: live on a terminal, plain lines anywhere else."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner

from ..reports.formats import number
from ..workflows.observer import Observer
from .results import headline, learner_table
from .terminal import console, plain

if TYPE_CHECKING:
    from ..studies.progress import Progress

_SECONDS_BETWEEN_LINES = 5


class TerminalObserver(Observer):
    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._spinner = Spinner("dots")
        self._live = Live(
            console=self._console, transient=True, refresh_per_second=4, redirect_stdout=False
        )
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._live.stop()

    def note(self, text: str) -> None:
        self._console.print(plain(text), soft_wrap=True)

    def warn(self, text: str) -> None:
        self._console.print(plain(f"Warning: {text}", "yellow"), soft_wrap=True)

    def stage(self, text: str) -> None:
        if self._console.is_interactive:
            self._show(text)
        else:
            self.note(f"{text}...")

    def progress(self, progress: Progress, metric: str) -> None:
        if self._console.is_interactive:
            self._show(headline(progress), learner_table(progress, metric))
        elif time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            scored = (each for each in progress.learners if each.best_score is not None)
            best = ", ".join(f"{each.learner} {number(each.best_score)}" for each in scored)
            self.note(headline(progress) + (f"; best {metric}: {best}" if best else ""))

    def _show(self, text: str, *more: RenderableType) -> None:
        self._spinner.update(text=plain(text))
        self._live.update(Group(self._spinner, *more))
