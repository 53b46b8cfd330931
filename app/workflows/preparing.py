"""Reading and checking everything that tuning needs, before anything is stored."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..learners.base import Learner
from ..learners.catalogue import LEARNER_NAMES
from ..learners.config import Config
from ..problem.building import build_problem, check_spec
from ..problem.errors import StackyardError
from ..problem.problem import Problem
from ..problem.reading import read_table
from ..problem.schema import Schema
from ..problem.table import Table
from ..settings import Settings, parse_seconds
from ..studies.plan import Plan
from ..studies.searches import Search, find_learner
from ..tracking.datasets import DataSource
from ..tracking.experiments import check_name, name_from
from ..tracking.revisions import check_label
from ..tracking.workspace import Workspace
from .inputs import fitted_to_header, load_plugins, problem_spec, read, read_options
from .observer import Observer
from .services import check_addresses

_DATA_SUFFIXES = {
    ".csv",
    ".tsv",
    ".txt",
    ".parquet",
    ".pq",
    ".xlsx",
    ".jsonl",
    ".ndjson",
    ".json",
    ".npy",
}
_HOLDS_ROWS = (
    "their models hold training rows, and the table does not go to MLflow. "
    "To use them all the same, name them in --learners"
)
_COMPRESSED_SUFFIXES = {".gz", ".bz2", ".xz", ".zip", ".zst"}


@dataclass(frozen=True, eq=False)
class Prepared:
    name: str
    problem: Problem
    source: DataSource
    test: Table | None = None

    def is_withheld(self, workspace: Workspace) -> bool:
        """Whether runs go to a server that the table does not go to."""
        return not (workspace.tracks_locally or workspace.uploads_table(self.source.uri))


def prepare(
    settings: Settings, workspace: Workspace, observer: Observer, optional: Collection[str] = ()
) -> Prepared:
    if settings.name is None and workspace.on_server:
        raise StackyardError("On a shared MLflow server, name the experiment with --name.")
    if settings.data_uri and settings.extra_train:
        raise StackyardError("Workers cannot read --extra-train from --data-uri. Leave out one.")
    check_names(settings)
    data = _data_file(settings)
    source = DataSource(data.name, settings.data_uri, read_options(settings))
    test = read(settings.test, settings) if settings.test else None
    check_addresses(workspace)
    problem = read_problem(settings, observer, optional)
    if test is not None:
        check_test_rows(test, problem.schema, observer)
    return Prepared(settings.name or default_name(data), problem, source, test)


def read_problem(settings: Settings, observer: Observer, optional: Collection[str] = ()) -> Problem:
    """Build the problem, and say what was inferred. The table may lack `optional` columns."""
    data, spec = _data_file(settings), problem_spec(settings)
    check_spec(spec)
    observer.stage(f"Reading {data}")
    # A name with a comma may be several, which only the header can tell.
    required = [name for name in spec.named_columns if "," not in name and name not in optional]
    table = read_table(data, read_options(settings), required)
    extra = read(settings.extra_train, settings) if settings.extra_train else None
    problem = build_problem(table, fitted_to_header(spec, table, optional), extra)
    for note in problem.notes:
        observer.note(note)
    for warning in problem.warnings:
        observer.warn(warning)
    return problem


def check_test_rows(test: Table, schema: Schema, observer: Observer) -> None:
    """Now, so that a column that cannot be read does not fail after all the work."""
    schema.features(test)
    for warning in schema.encoder.warnings(test):
        observer.warn(warning)


def _data_file(settings: Settings) -> Path:
    if settings.data is None:
        raise StackyardError("Name the table, as in: stackyard run train.csv --target COLUMN")
    return settings.data


def check_names(settings: Settings) -> None:
    if settings.name is not None:
        check_name(settings.name)
    if settings.model_name is not None:
        check_name(settings.model_name, "--model-name")
    if settings.label is not None:
        check_label(settings.label)


def default_name(data: Path) -> str:
    """The file's name without its extensions: sales.2024.csv.gz gives sales.2024."""
    for suffixes in (_COMPRESSED_SUFFIXES, _DATA_SUFFIXES):
        if data.suffix.lower() in suffixes:
            data = data.with_suffix("")
    return name_from(data.name)


def make_plan(
    settings: Settings,
    problem: Problem,
    observer: Observer,
    *,
    withheld: bool = False,
    only: Sequence[Config] = (),
) -> Plan:
    """The learners that suit the problem, with their spaces checked. With `only`, no search.

    Where the table is `withheld` from MLflow, its rows must not get there inside a model either.
    """
    plugins, spaces, fixed = load_plugins(settings), settings.space or {}, settings.fixed or {}
    for name in (*spaces, *fixed):
        find_learner(name, plugins)
    learners: list[Learner] = []
    skipped: dict[str, list[str]] = {}
    named = _named_learners(settings, plugins)
    wanted = [config.learner for config in only] or named or _usual_learners(settings, plugins)
    for learner in (find_learner(name, plugins) for name in dict.fromkeys(wanted)):
        reason = learner.unsuitable(problem)
        if withheld and learner.holds_rows and learner.name not in named:
            reason = reason or _HOLDS_ROWS
        if reason:
            skipped.setdefault(reason, []).append(learner.name)
        else:
            learners.append(learner)
    reasons = [f"{', '.join(each)}: {reason}." for reason, each in skipped.items()]
    if not learners:
        raise StackyardError(f"None of these learners suits the table. {' '.join(reasons)}")
    for reason in reasons:
        observer.note(f"Skipping {reason}")
    names = tuple(learner.name for learner in learners)
    plan = Plan(
        learners=names,
        sampler=settings.sampler,
        seed=settings.seed,
        # Whoever names learners or counts trials expects to see each learner tried.
        take_turns=bool(settings.learners or settings.trials),
        spaces=spaces,
        fixed=fixed,
        first=tuple(config for config in only if config.learner in names),
        explore=not only,
        trial_timeout=parse_seconds(settings.trial_timeout, "--trial-timeout"),
    )
    for learner in learners:
        Search.of(learner, plan, problem)
    return plan


def _named_learners(settings: Settings, plugins: Mapping[str, object]) -> list[str]:
    chosen = (
        plugins.get(each, each) if isinstance(each, str) else each for each in settings.learners
    )
    return [str(getattr(each, "name", each)) for each in chosen]


def _usual_learners(settings: Settings, plugins: Mapping[str, object]) -> list[str]:
    own = [plugin.name for plugin in plugins.values() if isinstance(plugin, Learner)]
    if settings.sampler == "grid":
        return [*(settings.space or {}), *own] or list(LEARNER_NAMES)
    return [*LEARNER_NAMES, *own, *(settings.space or {})]
