"""From settings to what the lower layers take. Nothing here opens a workspace."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from ..ensemble.recipe import Recipe
from ..problem.errors import StackyardError
from ..problem.metrics import Metric
from ..problem.plugins import plugin_reference, resolve_plugin
from ..problem.reading import read_table
from ..problem.schema import Schema
from ..problem.spec import ProblemSpec
from ..problem.submission import follow_submission, submission_columns
from ..problem.table import ReadOptions, Table
from ..problem.writing import check_writable, write_table
from ..settings import Group, Settings

_COLUMN_LISTS = ("target", "drop", "text", "categorical")


def read_options(settings: Settings) -> ReadOptions:
    return ReadOptions(**settings.given(Group.FILES))


def read(path: Path, settings: Settings) -> Table:
    return read_table(path, read_options(settings))


def problem_spec(settings: Settings) -> ProblemSpec:
    """An empty value stands for none, which is how an option overrides a key or `--like`."""
    given: dict[str, Any] = {}
    for name in (each.name for each in fields(ProblemSpec)):
        value = getattr(settings, name)
        if not (isinstance(value, str | tuple) and value in ("", ("",))):
            given[name] = value
    return ProblemSpec(**given)


def fitted_to_header(
    spec: ProblemSpec, table: Table, optional: Collection[str] = ()
) -> ProblemSpec:
    """`--drop a,b` means two columns, unless the table has one called "a,b"."""

    def split(names: Sequence[str]) -> tuple[str, ...]:
        parts = ([name] if name in table.positions else name.split(",") for name in names)
        flat = (part for some in parts for part in some)
        return tuple(name for name in flat if name in table.positions or name not in optional)

    changed: dict[str, Any] = {key: split(getattr(spec, key)) for key in _COLUMN_LISTS}
    if spec.id in optional and spec.id not in table.positions:
        changed["id"] = None
    return replace(spec, **changed)


def load_plugins(settings: Settings) -> dict[str, object]:
    """The user's own code by reference, from their command line, file or program."""
    others = filter(None, (settings.metric, settings.transform, *settings.learners))
    own = [each for each in others if not isinstance(each, str) or ":" in each]
    plugins: dict[str, object] = {}
    for each in (*settings.plugin, *own):
        # Learners made by one class would share a reference, so they go by their own names.
        reference = getattr(each, "name", None) or plugin_reference(each)
        plugins[reference] = resolve_plugin(each)
    return plugins


def make_recipe(settings: Settings) -> Recipe:
    options = settings.given(Group.METHOD)
    try:
        if settings.weights:
            pairs = (text.rpartition("=") for text in settings.weights)
            options["weights"] = {name: float(weight) for name, _, weight in pairs}
            if "" in options["weights"]:
                raise ValueError
    except ValueError:
        raise StackyardError("--weights takes NAME=WEIGHT pairs, such as a=0.7,b=0.3.") from None
    try:
        if settings.weight_range:
            low, high = map(float, settings.weight_range)
            options["weight_range"] = (low, high)
    except ValueError:
        raise StackyardError("--weight-range takes two numbers, such as -0.5,0.5.") from None
    return Recipe(seed=settings.seed, max_latency_ms=settings.max_latency_ms, **options)


@dataclass(frozen=True, eq=False)
class Output:
    """Where predictions go, checked before the work that makes them."""

    path: Path
    sample: Table | None

    @classmethod
    def of(cls, settings: Settings, *inputs: Path | None) -> Self | None:
        if settings.out is None:
            if settings.sample_submission:
                raise StackyardError("--sample-submission needs --out, the file to write.")
            return None
        sources = (settings.data, settings.test, settings.extra_train, settings.sample_submission)
        check_not_an_input(settings.out, *sources, *inputs)
        sample = settings.sample_submission
        return cls(settings.out, read(sample, settings) if sample else None)

    def check(self, schema: Schema, metric: Metric) -> None:
        if self.sample is not None:
            submission_columns(self.sample, schema, metric)

    def write(self, predictions: Any, schema: Schema, metric: Metric) -> str:
        """Returns a sentence for the summary."""
        holds = ""
        if self.sample is not None:
            predictions, holds = follow_submission(predictions, self.sample, schema, metric)
        write_table(predictions, self.path)
        return f"Wrote {len(predictions):,} rows to {self.path}. {holds}".strip()


def check_not_an_input(out: Path, *inputs: Path | None) -> None:
    check_writable(out)
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise StackyardError(f"--out {out} would overwrite an input. Name another file.")
