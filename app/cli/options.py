"""Turning the declared settings into command-line options, so that each is declared once."""

import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..settings import OPTIONS, Group, Option, Settings
from ..settings_file import load_settings

if TYPE_CHECKING:
    from .live import TerminalObserver

Command = Callable[..., None]

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]
_CONFIG = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Settings to use in place of ./stackyard.toml."),
]


def observing() -> "TerminalObserver":
    from .live import TerminalObserver

    return TerminalObserver()


def with_settings(
    *wanted: Group | str, without: Collection[str] = (), from_file: bool = True
) -> Callable[[Command], Command]:
    """Give a command the options of these groups and names, gathered in its `settings`."""
    options = [
        option
        for option in OPTIONS.values()
        if option.on_command_line and {option.group, option.name} & {*wanted}
        if option.name not in without
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gather(*, config: Path | None = None, **arguments: Any) -> None:
            values = {option.name: arguments.pop(option.name) for option in options}
            given = {name: value for name, value in values.items() if value not in (None, [])}
            settings = load_settings(config, given) if from_file else Settings(**given)
            command(settings=settings, **arguments)

        own = inspect.signature(command).parameters
        parameters = [
            *(
                each.replace(kind=each.KEYWORD_ONLY)
                for each in own.values()
                if each.name != "settings"
            ),
            *(_parameter(option.name, _annotation(option)) for option in options),
            *([_parameter("config", _CONFIG)] if from_file else []),
        ]
        gather.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gather.__annotations__ = {each.name: each.annotation for each in parameters}
        return gather

    return decorate


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=None, annotation=annotation)


def _annotation(option: Option) -> Any:
    if option.name == "data":
        return Annotated[Path | None, typer.Argument(help=option.help, show_default=False)]
    flag = option.flag
    info = typer.Option(
        f"{flag}/--no-{flag[2:]}" if option.kind is bool else flag,
        help=option.help,
        metavar=option.metavar,
        show_default=False,
        rich_help_panel=str(option.group),
    )
    return Annotated[option.kind | None, info]
