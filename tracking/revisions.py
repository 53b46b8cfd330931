"""A revision: one version of an experiment's rows, features, folds and metric, kept as a run."""

from __future__ import annotations

import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..problem.errors import StackyardError, suggestion
from ..problem.problem import Problem
from ..problem.schema import Schema
from ..problem.storing import (
    Outline,
    load_features,
    load_outline,
    load_schema,
    load_table,
    rebuild_problem,
    restore_problem,
    save_features,
    save_outline,
    save_table,
)
from ..problem.table import Table
from .datasets import DataSource, log_dataset
from .experiments import Experiment
from .runs import KIND, NOTE, REVISION, Run

_NUMBER = "stackyard.revision_number"
_LABEL = "stackyard.label"
_FINGERPRINT = "stackyard.fingerprint"
_ROWS = "stackyard.rows_fingerprint"
_VALUES = "stackyard.values_fingerprint"
_METRIC = "stackyard.metric"
_SOURCE = "stackyard.source"

_OUTLINE = "problem"
_OPTIONS = "options.json"
_FEATURES = "features.npz"
_TEST_TABLE = "test.parquet"


@dataclass(eq=False)
class Revision:
    experiment: Experiment
    run: Run

    @property
    def id(self) -> str:
        return self.run.id

    @property
    def number(self) -> int:
        return int(self.run.tags[_NUMBER])

    @property
    def label(self) -> str:
        """The user's latest name for it, or else its number."""
        return self.labels[-1]

    @property
    def labels(self) -> list[str]:
        """Its number, and each label that it was ever given."""
        return [str(self.number), *self.run.tags.get(_LABEL, "").split()]

    @property
    def fingerprint(self) -> str:
        return self.run.tags[_FINGERPRINT]

    @property
    def rows_fingerprint(self) -> str:
        return self.run.tags[_ROWS]

    @property
    def metric(self) -> str:
        return str(json.loads(self.run.tags[_METRIC])["name"])

    @property
    def greater_is_better(self) -> bool:
        return bool(json.loads(self.run.tags[_METRIC])["greater_is_better"])

    @property
    def source(self) -> DataSource:
        return DataSource.from_json(self.run.tags[_SOURCE])

    @property
    def uploads_table(self) -> bool:
        return self.run.tracker.workspace.uploads_table(self.source.uri)

    @property
    def tags(self) -> dict[str, str]:
        """What marks a run as belonging to this revision."""
        return {REVISION: self.id, _NUMBER: str(self.number)}

    def schema(self) -> Schema:
        return load_schema(self.run.fetch(_OUTLINE))

    def options(self) -> dict[str, Any]:
        """What the user said about the problem. Their own code is there only by name."""
        return dict(json.loads((self.run.fetch(_OUTLINE) / _OPTIONS).read_bytes()))

    def has_inputs_of(self, other: Revision) -> bool:
        """Whether its models can read the other's rows. A column may keep its name and change."""
        same_values = self.run.tags[_VALUES] == other.run.tags[_VALUES]
        return self is other or (same_values and self.schema() == other.schema())

    def outline(self, plugins: Mapping[str, object]) -> Outline:
        return load_outline(self.run.fetch(_OUTLINE), plugins)

    def problem(self, plugins: Mapping[str, object]) -> Problem:
        outline = self.outline(plugins)
        if stored := self._table_file(_FEATURES):
            return restore_problem(outline, load_features(stored), plugins)
        if self.source.uri:
            return rebuild_problem(outline, self.source.read(self.run.tracker), plugins)
        raise StackyardError(
            f"The table of '{self.experiment.name}' is not on this machine, and it goes to a "
            "remote MLflow only when STACKYARD_STORAGE is shared too. Repeat the `run` command "
            "here, or give it --data-uri."
        )

    def test_table(self) -> Table | None:
        stored = self._table_file(_TEST_TABLE)
        return load_table(stored) if stored else None

    def keep_test_table(self, table: Table, schema: Schema) -> None:
        """Only the columns that the model reads: a dropped one may be nobody else's business."""
        read = [name for name in table.positions if name in schema.input_columns]
        table = table if table.unnamed else replace(table, frame=table.frame[read])
        self._keep_table_file(_TEST_TABLE, lambda path: save_table(table, path))

    def _keep_features(self, problem: Problem) -> None:
        if not (self.run.has(_FEATURES) or self._local_copy(_FEATURES).exists()):
            self._keep_table_file(_FEATURES, lambda path: save_features(problem.features, path))

    def _keep_table_file(self, name: str, save: Callable[[Path], None]) -> None:
        tracker = self.run.tracker
        path = Path(tempfile.mkdtemp(dir=tracker.scratch)) / name
        save(path)
        if self.uploads_table:
            self.run.upload(path)
            path.unlink()
        else:
            tracker.workspace.make_root()
            target = self._local_copy(name)
            target.parent.mkdir(parents=True, exist_ok=True)
            Path(shutil.move(path, target.with_suffix(".part"))).replace(target)

    def _local_copy(self, name: str) -> Path:
        return self.run.tracker.workspace.root / "tables" / self.id / name

    def _table_file(self, name: str) -> Path | None:
        if self._local_copy(name).exists():
            return self._local_copy(name)
        return self.run.fetch(name) if self.run.has(name) else None


def all_revisions(experiment: Experiment) -> list[Revision]:
    """Oldest first."""
    found = [Revision(experiment, run) for run in experiment.finished_runs("revision")]
    return sorted(found, key=lambda revision: revision.number)


def find_revision(experiment: Experiment, label: str | None = None) -> Revision:
    """The revision with this label or number, or else the one that was last tuned."""
    revisions = all_revisions(experiment)
    if not revisions:
        raise StackyardError(f"Experiment '{experiment.name}' has no data yet. Run it again.")
    if label is None:
        current = experiment.tags.get(REVISION)
        return next((each for each in revisions if each.id == current), revisions[-1])
    for revision in revisions:
        if label in revision.labels:
            return revision
    known = [revision.label for revision in revisions]
    raise StackyardError(
        f"'{experiment.name}' has no revision '{label}'. {suggestion(label, known)}"
    )


def chosen_revisions(
    experiment: Experiment, labels: Sequence[str], main: Revision | None = None
) -> list[Revision]:
    """The main revision first: unless given, the current one if it is named, else the newest."""
    current = main or find_revision(experiment)
    if "all" in labels:
        same_rows = current.rows_fingerprint
        chosen = [each for each in all_revisions(experiment) if each.rows_fingerprint == same_rows]
    else:
        chosen = [find_revision(experiment, label) for label in labels] or [current]
    distinct = {revision.id: revision for revision in filter(None, (*chosen, main))}.values()
    first, *others = sorted(distinct, key=lambda each: (each.id != current.id, -each.number))
    for other in others:
        if other.rows_fingerprint != first.rows_fingerprint:
            raise StackyardError(
                f"Revisions {first.label} and {other.label} have different rows, labels or "
                "folds, so their predictions cannot be compared or blended."
            )
    return [first, *others]


def check_label(label: str, what: str = "--label") -> None:
    if label == "all" or label.isdecimal() or not re.fullmatch(r"[\w.+-]{1,100}", label):
        raise StackyardError(
            f"{what} '{label}' will not do. Use letters, digits and . + - _, such as v7, "
            "but not a plain number or 'all'."
        )


def ensure_revision(
    experiment: Experiment, problem: Problem, source: DataSource, label: str | None
) -> Revision:
    """Find or create the problem's revision, and make it current. The caller holds the lock."""
    revisions = all_revisions(experiment)
    revision = next((each for each in revisions if each.fingerprint == problem.fingerprint), None)
    for other in revisions:
        if label in other.labels and other is not revision:
            raise StackyardError(
                f"--label '{label}' names revision {other.number}, whose data, folds or metric "
                "differ from these. Choose another label."
            )
    if revision is None:
        revision = _create(experiment, problem, source)
    elif source.uri:
        revision.run.log(tags={_SOURCE: source.to_json()})
    revision._keep_features(problem)
    if label is not None and label not in revision.labels:
        revision.run.log(tags={_LABEL: " ".join([*revision.labels[1:], label])})
    if revision.run.status != "FINISHED":
        revision.run.end()
    experiment.set_tag(REVISION, revision.id)
    return revision


def _create(experiment: Experiment, problem: Problem, source: DataSource) -> Revision:
    tracker, metric = experiment.tracker, problem.metric
    number = 1
    for run in tracker.search(experiment.id, {KIND: "revision"}):
        if run.status == "FINISHED":
            number = max(number, int(run.tags[_NUMBER]) + 1)
        elif run.status == "RUNNING":
            run.end("KILLED")
    run = experiment.start_run(
        "revision",
        f"revision-{number}",
        {
            _NUMBER: str(number),
            _FINGERPRINT: problem.fingerprint,
            _ROWS: problem.rows_fingerprint,
            _VALUES: hashlib.sha256(problem.row_hashes.tobytes()).hexdigest(),
            _METRIC: json.dumps(
                {"name": metric.name, "greater_is_better": metric.greater_is_better}
            ),
            _SOURCE: source.to_json(),
            NOTE: "The schema, labels and folds that this revision's trials share.",
        },
    )
    run.log(
        params={
            "task": problem.labels.task,
            "metric": metric.name,
            "rows": len(problem.labels),
            "columns": len(problem.schema.columns),
            "splits": len(problem.folds.splits),
        }
    )
    folder = Path(tempfile.mkdtemp(dir=tracker.scratch)) / _OUTLINE
    folder.mkdir()
    save_outline(problem.outline, folder)
    (folder / _OPTIONS).write_text(
        json.dumps(problem.spec.stated if problem.spec else {}, default=str)
    )
    run.upload(folder)
    log_dataset(run, source, problem.outline)
    return Revision(experiment, run)
