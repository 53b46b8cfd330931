"""Reading and writing stackyard.toml."""

import json
import os
import textwrap
import tomllib
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from .problem.errors import StackyardError, suggestion
from .settings import OPTIONS, Option, Settings

DEFAULT_FILE = Path("stackyard.toml")

_TABLES = """
# A learner's own search space, in place of the built-in one. Each parameter takes one value,
# a list, or a range. Parameters left out take the library's default.
# [space.lightgbm]
# num_leaves = [15, 31, 63]
# learning_rate = { low = 0.01, high = 0.2, log = true }

# Parameters to hold fixed while the rest of the space is searched.
# [fixed.xgboost]
# max_depth = 6
"""


def load_settings(file: Path | None, given: Mapping[str, Any]) -> Settings:
    """The file's settings, or stackyard.toml's if there is one, under the `given` options."""
    stored = _read(file or DEFAULT_FILE) if file or DEFAULT_FILE.exists() else {}
    if "time" in given or "trials" in given:
        # A limit on the command line replaces the file's, of either kind.
        stored = {key: value for key, value in stored.items() if key not in ("time", "trials")}
    return Settings(**stored | dict(given))


def _read(file: Path) -> dict[str, Any]:
    try:
        written = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise StackyardError(f"Cannot read {file}: {getattr(error, 'strerror', error)}.") from error
    values = {}
    for key, value in written.items():
        if (option := OPTIONS.get(key.replace("-", "_"))) is None:
            raise StackyardError(f"Unknown key '{key}' in {file}. {suggestion(key, OPTIONS)}")
        values[option.name] = _checked(option, value, file)
    return values


def _checked(option: Option, value: Any, file: Path) -> Any:
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    if option.kind == list[str] and isinstance(value, str):
        value = [value]
    try:
        adapter = TypeAdapter(option.kind, config=ConfigDict(coerce_numbers_to_str=True))
        checked = adapter.validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]["msg"]
        raise StackyardError(f"'{option.name}' in {file} cannot be {value!r}. {problem}.") from None
    return file.parent / checked if option.kind is Path else checked


def write_settings_file(file: Path, settings: Settings) -> None:
    """Every key with its meaning. Those at their defaults are commented out."""
    lines = ["# Settings for Stackyard. An option on the command line wins over its key here."]
    flat = (option for option in OPTIONS.values() if option.on_command_line)
    for group, options in groupby(flat, key=lambda option: option.group):
        lines += ["", f"## {group}"]
        for option in options:
            lines += [
                "",
                *textwrap.wrap(option.help, 98, initial_indent="# ", subsequent_indent="# "),
            ]
            if (value := getattr(settings, option.name)) != getattr(Settings, option.name):
                if isinstance(value, Path) and not value.is_absolute():
                    value = Path(os.path.relpath(value, file.parent))
                lines.append(f"{option.name} = {_toml(value)}")
            else:
                lines.append(f"# {option.name} = {_toml(option.example)}")
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write("\n".join(lines) + "\n" + _TABLES)
    except FileExistsError:
        raise StackyardError(f"{file} exists already. Edit it, or delete it first.") from None


def _toml(value: Any) -> str:
    # JSON's strings, numbers, booleans and arrays are TOML's too.
    return json.dumps(value, ensure_ascii=False, default=Path.as_posix)
