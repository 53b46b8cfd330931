"""A folder of data sets and its index.json. As a program, it checks them and lists a suite."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from stackyard.problem.errors import suggestion

_METRICS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}


@dataclass(frozen=True)
class DataSet:
    name: str
    path: Path
    suite: str
    task: str
    targets: tuple[str, ...]
    metric: str | None
    id_column: str | None
    group_column: str | None
    time_column: str | None
    text_columns: tuple[str, ...]

    @classmethod
    def of(cls, entry: dict[str, Any], folder: Path) -> Self:
        if missing := [key for key in ("name", "file", "task", "target") if key not in entry]:
            raise ValueError(f"{entry} lacks {', '.join(missing)}")
        if not (path := (folder / entry["file"]).resolve()).is_file():
            raise ValueError(f"it lists {path}, which is not there")
        return cls(
            entry["name"],
            path,
            entry.get("suite", "arena"),
            entry["task"],
            (entry["target"],) if isinstance(entry["target"], str) else tuple(entry["target"]),
            entry.get("metric", _METRICS.get(entry["task"])),
            entry.get("id_column"),
            entry.get("group_column"),
            entry.get("time_column"),
            tuple(entry.get("text_columns", ())),
        )

    def read(self) -> pd.DataFrame:
        return pd.read_csv(self.path)

    @property
    def target_options(self) -> list[str]:
        return [word for target in self.targets for word in ("--target", target)]


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--datasets", type=Path, required=True, help="a folder with index.json")
    return parser


def data_sets(folder: Path, names: Sequence[str] = ()) -> list[DataSet]:
    """Those named, or else all."""
    index = folder / "index.json"
    try:
        sets = {each["name"]: DataSet.of(each, folder) for each in json.loads(index.read_bytes())}
    except (OSError, TypeError, ValueError) as error:
        sys.exit(f"Cannot use {index}: {error}. See docs/benchmarks.md.")
    if unknown := [name for name in names if name not in sets]:
        sys.exit(f"{index} has no {', '.join(unknown)}. It has: {', '.join(sets)}.")
    return [sets[name] for name in names or sets]


def add_choice_of_sets(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--suite", default="arena", help="the sets whose `suite` is this")
    parser.add_argument("--sets", nargs="*", default=(), help="these sets, of any suite")
    parser.add_argument("--first", type=int, help="only so many of them")


def chosen_sets(arguments: argparse.Namespace) -> list[DataSet]:
    """Checked for the arena, so that a fault shows before anything is timed."""
    sets = data_sets(arguments.datasets, arguments.sets)
    sets = [data for data in sets if arguments.sets or data.suite == arguments.suite]
    if not sets:
        sys.exit(f"No set in {arguments.datasets} has the suite '{arguments.suite}'.")
    for data in (sets := sets[: arguments.first]):
        if data.task not in _METRICS or data.metric != _METRICS[data.task]:
            pairs = ", ".join(f"{task} with {metric}" for task, metric in _METRICS.items())
            sys.exit(f"The arena cannot take the task or metric of {data.name}. It takes: {pairs}.")
        columns = pd.read_csv(data.path, nrows=0).columns
        for name in filter(None, (*data.targets, data.id_column)):
            if name not in columns:
                sys.exit(f"{data.path} has no column '{name}'. {suggestion(name, list(columns))}")
    return sets


if __name__ == "__main__":
    add_choice_of_sets(parser := parser_for(__doc__))
    print("Sets:", ", ".join(data.name for data in chosen_sets(parser.parse_args())))
