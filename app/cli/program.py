"""The table of commands, and how the program ends."""

import gc
import logging
import os
import sys
import traceback
import warnings
from typing import Annotated, NoReturn

import typer

from ..problem.errors import StackyardError
from ..tracking.workspace import redact
from . import ensembles, exchange, inspection, pages, registry, tuning
from .interrupts import Interrupted, Interrupts
from .terminal import say

_COMMANDS = {
    "Tune": tuning.COMMANDS,
    "Look": (*inspection.COMMANDS, *pages.COMMANDS),
    "Combine": (*ensembles.COMMANDS, *exchange.COMMANDS),
    "Use": registry.COMMANDS,
}
# Imports make a million objects that last, and the default would trace them again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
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


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def run_program() -> None:
    # Taken by hand so that it works after the command too, where users will put it.
    debug = "--debug" in sys.argv
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]
    _set_up_logging(debug=debug)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    resumable = _RESUMABLE.intersection(arguments[:1])
    advice = " Finished trials are kept: repeat the command to go on." if resumable else ""
    interrupts = Interrupts(f"Stopped.{advice}")
    try:
        app(arguments, prog_name="stackyard")
    except (Interrupted, Exception) as error:
        if interrupts.exit_code is not None:
            _end(interrupts.message, interrupts.exit_code)
        if debug:
            say(redact(traceback.format_exc()), stderr=True)
        if isinstance(error, StackyardError):
            _end(f"Error: {error}", error.exit_code)
        _end(f"Unexpected {type(error).__name__}: {error}\nAdd --debug to see where.", 1)
    finally:
        # Tracing the libraries' objects on the way out would take a second of the user's time.
        gc.freeze()


def _set_up_logging(*, debug: bool) -> None:
    if debug:
        handler = logging.StreamHandler()
        handler.setFormatter(_RedactingFormatter())
        logging.basicConfig(level=logging.WARNING, handlers=[handler])
    else:
        logging.disable(logging.CRITICAL)
        warnings.simplefilter("ignore")


def _end(message: str, code: int) -> NoReturn:
    say(redact(message), "red", stderr=True)
    sys.stdout.flush()
    # Everything is closed by now. A thread that still compiles or retries must not delay the end.
    os._exit(code)
