"""Every setting, declared once: the command line, stackyard.toml and Python all read this."""

# ruff: noqa: RUF009 (`_option` returns a dataclass field)

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from pathlib import Path
from typing import Any

from .ensemble.names import METHOD_NAMES
from .learners.catalogue import LEARNER_NAMES
from .problem.errors import StackyardError, suggestion

DEFAULT_SECONDS = 300.0
SAMPLERS = ("tpe", "random", "grid")
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_MOST_WORKERS = 512


class Group(StrEnum):
    EXPERIMENT = "Experiment"
    FILES = "Reading files"
    PROBLEM = "Problem"
    FOLDS = "Folds"
    SEARCH = "Search"
    WORKERS = "Workers"
    ENSEMBLE = "Ensemble"
    METHOD = "Options of methods"
    OUTPUT = "Test predictions"


@dataclass(frozen=True)
class Option:
    """`kind` is its type in a file or on the command line. Python may also pass objects."""

    name: str
    group: Group
    kind: Any
    metavar: str | None
    example: Any
    help: str

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def on_command_line(self) -> bool:
        return self.metavar != "TABLE"


def _option(group: Group, metavar: str | None, example: Any, help: str, default: Any = None) -> Any:
    """The example shows in the file that `init` writes, and gives the option its type."""
    kinds: dict[type, Any] = {list: list[str], dict: dict[str, dict[str, Any]]}
    kind = Path if isinstance(example, Path) else kinds.get(type(example), type(example))
    described = {"group": group, "kind": kind, "metavar": metavar, "example": example, "help": help}
    return field(default=() if isinstance(example, list) else default, metadata=described)


_E, _R, _P, _F, _S, _W, _N, _M, _O = Group


@dataclass(frozen=True, kw_only=True)
class Settings:
    # fmt: off
    name: str | None = _option(
        _E, "NAME", "churn",
        "The experiment and its model. Default: the data file's name, or the only experiment.")
    plugin: Sequence[Any] = _option(
        _E, "MODULE[:NAME]", ["my_code:my_learner"],
        "A module of yours that the experiment uses, or one learner to add. Repeatable.")

    decimal: str | None = _option(_R, "MARK", ",", "The decimal mark, where 1,250 is ambiguous.")
    encoding: str | None = _option(_R, "NAME", "cp1252", "For text files that are not UTF-8.")
    date_order: str | None = _option(
        _R, "ORDER", "dmy", "dmy, mdy or ymd, where 01/02/2024 is ambiguous.")

    data: Path | None = _option(
        _P, "DATA", Path("train.csv"), "The table: CSV, TSV, Parquet, xlsx or JSON Lines.")
    target: Sequence[str] = _option(
        _P, "COLUMN", ["churned"], "The column to predict. Repeat it for multilabel.")
    task: str | None = _option(
        _P, "TASK", "binary", "binary, multiclass, regression or multilabel. Default: inferred.")
    metric: Any = _option(
        _P, "METRIC", "log_loss",
        "A metric's name, or module:function. Default: roc_auc, log_loss or rmse, by task.")
    positive: str | None = _option(_P, "LABEL", "yes", "The positive class of a binary target.")
    id: str | None = _option(_P, "COLUMN", "customer_id", "The id column. Default: inferred.")
    drop: Sequence[str] = _option(_P, "COLUMN", ["leak"], "Columns to leave out. Repeatable.")
    text: Sequence[str] = _option(_P, "COLUMN", ["review"], "Columns of free text. Repeatable.")
    categorical: Sequence[str] = _option(
        _P, "COLUMN", ["zip_code"], "Columns whose numbers are codes. Repeatable.")
    weight: str | None = _option(_P, "COLUMN", "exposure", "Row weights, for fits and scores.")
    transform: Any = _option(
        _P, "MODULE:FACTORY", "my_code:make_transformer",
        "Makes a scikit-learn transformer, which is fitted inside each fold.")
    extra_train: Path | None = _option(
        _P, "FILE", Path("more.csv"), "Rows for the training side of every fold, never scored.")
    label: str | None = _option(_P, "LABEL", "v7", "A name for this revision of the data.")
    data_uri: str | None = _option(
        _P, "URI", "s3://bucket/train.csv", "Where workers read the table. It is not uploaded.")

    folds: int | None = _option(_F, "N", 5, "Folds. Default: by the table's size.")
    repeats: int | None = _option(_F, "N", 2, "Repeats of the folds. Default: by size.")
    seed: int = _option(_F, "N", 0, "The seed of folds, samplers and models. Default: 0.", 0)
    holdout: float | None = _option(
        _F, "SHARE", 0.2, "A share of rows that trains nothing, and gives the headline score.")
    group: str | None = _option(_F, "COLUMN", "patient", "Keep each group on one side of a fold.")
    time_column: str | None = _option(_F, "COLUMN", "date", "Always validate on later rows.")
    gap: str | None = _option(_F, "SPAN", "60d", "Time left out before each validation block.")
    fold_column: str | None = _option(_F, "COLUMN", "fold", "Your own fold of each row.")
    splitter: Any = _option(_F, "MODULE:NAME", "my_code:splitter", "A scikit-learn splitter.")

    time: str | float | None = _option(
        _S, "SPAN", "10m", "Wall time for the whole command: 90s, 10m, 2h. Default: 5m.")
    trials: int | None = _option(_S, "N", 100, "Add exactly this many trials, in any time.")
    learners: Sequence[Any] = _option(
        _S, "A,B", ["lightgbm", "linear"],
        f"Default: all that suit the table, of {', '.join(LEARNER_NAMES)}.")
    sampler: str = _option(_S, "NAME", "tpe", "tpe (the default), random or grid.", "tpe")
    like: str | None = _option(
        _S, "MODEL", "churn@champion",
        "Only retrain the members of NAME@ALIAS, or of the revision with this label.")
    trial_timeout: str | float | None = _option(
        _S, "SPAN", "30m", "Take a trial for hung after this long. Default: 6h, or half of --time.")
    space: Mapping[str, Mapping[str, Any]] | None = _option(_S, "TABLE", {}, "Search spaces.")
    fixed: Mapping[str, Mapping[str, Any]] | None = _option(_S, "TABLE", {}, "Fixed parameters.")

    workers: int | None = _option(
        _W, "N", 4, "Worker processes on this machine. Default: one a core, within memory.")
    threads: int = _option(_W, "N", 1, "Threads for each worker. Default: 1.", 1)

    revisions: Sequence[str] = _option(
        _N, "A,B", ["v5", "v7"], "Revisions by label or number, or all. Default: the current one.")
    runs: Sequence[str] = _option(
        _N, "A,B", ["lightgbm-3", "linear"], "Use only these runs (names or ids) or learners.")
    exclude: Sequence[str] = _option(_N, "A,B", ["knn"], "Leave out these runs or learners.")
    max_latency_ms: float | None = _option(
        _N, "MS", 20.0, "The most that the members together may take to predict one row.")
    register: bool = _option(_N, None, False, "Register the model (the default).", True)
    model_name: str | None = _option(
        _N, "NAME", "churn-model", "Register under this name, adopting the model if it exists.")

    method: str = _option(
        _M, "METHOD", "greedy", f"One of {', '.join(METHOD_NAMES)}. Default: auto.", "auto")
    max_members: int | None = _option(_M, "N", 5, "The most members that the ensemble may have.")
    weights: Sequence[str] = _option(
        _M, "NAME=W,...", ["lightgbm-3=0.7", "linear-2=0.3"],
        "weighted, weighted_vote: the weights. Default: fitted.")
    weight_range: Sequence[str] = _option(
        _M, "LOW,HIGH", ["-0.5", "0.5"], "hill_climb: the weights tried. Default: -0.5,0.5.")
    weight_step: float | None = _option(_M, "STEP", 0.01, "hill_climb: their step. Default: 0.01.")
    per_fold: bool | None = _option(_M, None, True, "hill_climb: climb on each fold, and average.")
    steps: int | None = _option(_M, "N", 25, "greedy: selections. Default: 25.")
    scale: bool | None = _option(_M, None, True, "greedy: min-max scale each member first.")
    bags: int | None = _option(_M, "N", 10, "greedy: average over this many samples of members.")
    restarts: int | None = _option(_M, "N", 5, "restart: climbs. Default: 5.")
    evaluations: int | None = _option(_M, "N", 1500, "anneal, genetic: tries. Default: 1500.")
    stacker: Any = _option(
        _M, "NAME", "tree", "stack: linear (the default), tree, lightgbm or module:estimator.")
    passthrough: bool | None = _option(_M, None, True, "stack: give it the features too.")
    calibrate: bool | None = _option(
        _M, None, True, "Calibrate probabilities. Default: with auto, where it helps.")
    threshold: bool | None = _option(
        _M, None, True, "Fit a decision threshold. Default: with auto, where it helps.")

    test: Path | None = _option(_O, "FILE", Path("test.csv"), "Rows to predict. They are kept.")
    out: Path | None = _option(_O, "FILE", Path("predictions.csv"), "Where to write predictions.")
    sample_submission: Path | None = _option(
        _O, "FILE", Path("sample_submission.csv"), "Follow this file's columns and row order.")
    # fmt: on

    def __post_init__(self) -> None:
        for name in ("learners", "revisions", "runs", "exclude", "weights", "weight_range"):
            object.__setattr__(self, name, _split(getattr(self, name)))
        for name in ("plugin", "target", "drop", "text", "categorical"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        if self.sampler not in SAMPLERS:
            raise StackyardError(
                f"Unknown sampler '{self.sampler}'. {suggestion(self.sampler, SAMPLERS)}"
            )
        if self.trials is not None and self.trials < 1:
            raise StackyardError("--trials must be at least 1.")
        if not 0 <= (self.workers or 0) <= _MOST_WORKERS:
            raise StackyardError(f"--workers must be from 0 to {_MOST_WORKERS}.")
        if not 1 <= self.threads <= _MOST_WORKERS:
            raise StackyardError(f"--threads must be from 1 to {_MOST_WORKERS}.")
        parse_seconds(self.time, "--time")
        parse_seconds(self.trial_timeout, "--trial-timeout")

    @property
    def seconds(self) -> float | None:
        """The time limit. A count, a grid and `like` each end by themselves."""
        ends_by_itself = self.trials is not None or self.sampler == "grid" or self.like is not None
        return parse_seconds(self.time, "--time") or (None if ends_by_itself else DEFAULT_SECONDS)

    def given(self, *groups: Group) -> dict[str, Any]:
        """The settings of these groups that have a value."""
        values = {name: getattr(self, name) for name in OPTIONS if OPTIONS[name].group in groups}
        return {name: value for name, value in values.items() if value is not None and value != ()}


OPTIONS = {each.name: Option(each.name, **each.metadata) for each in fields(Settings)}


def parse_seconds(span: str | float | None, flag: str) -> float | None:
    if span is None:
        return None
    text = str(span).lower().replace(" ", "")
    parts = re.findall(r"(\d+(?:\.\d+)?)([smhd]|$)", text)
    seconds = sum(float(count) * _SECONDS_IN[unit] for count, unit in parts)
    if "".join(map("".join, parts)) != text or seconds <= 0:
        raise StackyardError(f"{flag} '{span}' is not a length of time. Write 90s, 10m or 2h.")
    return seconds


def _split(given: Any) -> tuple[Any, ...]:
    """Lists may be repeated options, or one option with commas."""
    items: list[Any] = []
    for item in [given] if isinstance(given, str) else given:
        items += filter(None, map(str.strip, item.split(","))) if isinstance(item, str) else [item]
    return tuple(items)
