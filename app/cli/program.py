"""The table of commands, and how the program ends."""

import logging
import os
import signal
import sys
import warnings
from types import FrameType
from typing import Annotated, NoReturn

import typer

from ..problem.errors import StackyardError
from ..tracking.workspace import redact
from . import ensembles, exchange, inspection, pages, registry, tuning
from .terminal import say

_COMMANDS = {
    "Tune": tuning.COMMANDS,
    "Look": (*inspection.COMMANDS, *pages.COMMANDS),
    "Combine": (*ensembles.COMMANDS, *exchange.COMMANDS),
    "Use": registry.COMMANDS,
}
_RESUMABLE = {"run", "tune", "worker"}

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
for _panel, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(_command.__name__.rstrip("_"), rich_help_panel=_panel)(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("stackyard"))
        raise typer.Exit


@app.callback()
def _program(
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks and logs.")] = False,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Tune models in parallel, track every trial, and register an honestly scored ensemble.

    Start with: stackyard run train.csv --target COLUMN --time 2m
    """


class _Interrupted(BaseException):
    """In place of `KeyboardInterrupt`, which Typer would swallow."""


def _interrupt(number: int, _frame: FrameType | None) -> NoReturn:
    raise _Interrupted(number)


def run_program() -> None:
    # Taken by hand so that it works after the command too, where users will put it.
    debug = "--debug" in sys.argv
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]
    if debug:
        logging.basicConfig(level=logging.WARNING)
    else:
        logging.disable(logging.CRITICAL)
        warnings.simplefilter("ignore")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        app(arguments, prog_name="stackyard")
    except _Interrupted as interruption:
        resumable = _RESUMABLE.intersection(arguments[:1])
        advice = " Finished trials are kept: repeat the command to go on." if resumable else ""
        _end(f"Stopped.{advice}", 128 + interruption.args[0])
    except Exception as error:
        if debug:
            raise
        if isinstance(error, StackyardError):
            _end(f"Error: {error}", error.exit_code)
        _end(f"Unexpected {type(error).__name__}: {error}\nAdd --debug to see where.", 1)


def _end(message: str, code: int) -> NoReturn:
    say(redact(message), "red", stderr=True)
    sys.stdout.flush()
    # Everything is closed by now. A thread that still compiles or retries must not delay the end.
    os._exit(code)
