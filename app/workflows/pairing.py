"""Finding rows that neither champion nor challenger learnt from, and both their predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..ensemble.aligning import aligned, read_output
from ..ensemble.gate import ASK_FOR_ROWS, IncomparableError, Paired
from ..model.model import Model
from ..problem.errors import StackyardError, listed
from ..problem.extra_rows import labelled_rows
from ..problem.features import Features
from ..problem.hashing import row_hashes
from ..problem.labels import Labels, Prediction, Rows, Task
from ..problem.metrics import METRICS, Reads
from ..problem.problem import Outline
from ..problem.roles import with_roles
from ..problem.schema import Schema
from ..problem.table import Table, as_table
from ..settings import Settings
from ..tracking.evidence import Duel, Evidence
from ..tracking.outside_models import OutsideModel
from ..tracking.packaging import unpack_model, unpack_schema
from ..tracking.revisions import Revision

_SOURCE = "the challenger's table"
_MOST_ROWS = 200_000
_ENOUGH_IN_NEW_GROUPS = 100


@dataclass(frozen=True, eq=False)
class Contender:
    """A version that Stackyard made. Its parts load when they are first needed."""

    run_id: str
    folder: Path

    @cached_property
    def schema(self) -> Schema:
        return unpack_schema(self.folder)

    @cached_property
    def model(self) -> Model:
        return unpack_model(self.folder)

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence.load(self.folder)

    def trained_on(self, table: Table) -> NDArray[np.bool_]:
        return np.isin(row_hashes(self.schema, table), self.evidence.training_hashes)

    def predict(self, table: Table, terms: Schema) -> Prediction:
        features = self.schema.features(table)
        try:
            return aligned(self.model.predict_features(features), self.schema.target, terms.target)
        except StackyardError as error:
            raise IncomparableError(str(error)) from error
        except Exception as error:
            raise IncomparableError(f"A model failed: {type(error).__name__}: {error}") from error


def on_file(
    champion: Contender | OutsideModel,
    challenger: Contender,
    outline: Outline,
    table: Table,
    settings: Settings,
) -> Paired:
    schema, metric = challenger.schema, outline.metric
    table, labels = labelled_rows(schema, table)
    seen = challenger.trained_on(table)
    if isinstance(champion, Contender):
        seen |= champion.trained_on(_with_targets(table, schema, champion.schema))
    if seen.all():
        raise IncomparableError(
            f"Champion or challenger trained on every row of {table.source}. {ASK_FOR_ROWS}"
        )
    basis = table.source + (f", less {seen.sum():,} that were trained on" if seen.any() else "")
    rows = np.flatnonzero(~seen)
    table = table.take(rows)
    labels = with_roles(
        labels.take(rows), table, settings.weight, settings.group, settings.time_column
    )
    if isinstance(champion, Contender):
        old = champion.predict(table, schema)
    else:
        extra = {*schema.targets, schema.id_column, settings.weight}
        extra -= {*(champion.input_columns or ())}
        inputs = replace(table, frame=table.frame.drop(columns=[*extra & {*table.positions}]))
        try:
            old, scored = read_output(*champion.predict(inputs), schema.target, len(table))
        except StackyardError as error:
            raise IncomparableError(str(error)) from error
        if not scored and metric.reads is not Reads.DECISIONS:
            metric, basis = METRICS["accuracy"], f"{basis}; the champion gives only labels"
    return Paired(basis, metric, labels, old, challenger.predict(table, schema))


def on_record(
    champion: Contender | OutsideModel,
    challenger: Contender,
    outline: Outline,
    revision: Revision,
    plugins: Mapping[str, object],
) -> Paired:
    """From what the two were built on, with no file from the user."""
    if not isinstance(champion, Contender):
        raise IncomparableError(
            f"Stackyard did not make the champion, so what it trained on is unknown. {ASK_FOR_ROWS}"
        )
    old, new = champion.evidence, challenger.evidence
    if share_folds(old, new):
        labels = outline.labels.take(new.rows)
        basis = "cross-fitted, on the same folds"
        return Paired(basis, outline.metric, labels, old.prediction, new.prediction)
    found = Duel.load(challenger.folder)
    if found is None or found.champion_run != champion.run_id:
        try:
            features = revision.problem(plugins).features
        except StackyardError as error:
            raise IncomparableError(
                "The challenger's table is not at hand, and it has no record of this champion's "
                f"predictions. {ASK_FOR_ROWS}"
            ) from error
        try:
            found = duel(champion, challenger, outline, features)
        except StackyardError as error:
            raise IncomparableError(f"{error} {ASK_FOR_ROWS}") from error
    labels, basis = outline.labels.take(found.rows), "new since the champion"
    if not len(labels):
        raise IncomparableError(
            "The two have different folds, and the challenger has no rows that are new since the "
            f"champion. {ASK_FOR_ROWS}"
        )
    return Paired(basis, outline.metric, labels, found.champion, found.challenger)


def share_folds(first: Evidence, second: Evidence) -> bool:
    same_problem = first.rows_fingerprint == second.rows_fingerprint
    return same_problem and np.array_equal(first.rows, second.rows)


def duel(
    champion: Contender,
    challenger: Contender,
    outline: Outline,
    features: Features,
    most_rows: int = _MOST_ROWS,
) -> Duel:
    """The challenger answers with its cross-fitted predictions, and its model on a holdout."""
    evidence, schema = challenger.evidence, outline.schema
    has = {column.name for column in schema.columns}
    if lost := [column.name for column in champion.schema.columns if column.name not in has]:
        raise StackyardError(
            f"The champion reads {listed(lost)}, which the challenger's table lacks."
        )
    rows = np.union1d(evidence.rows, outline.folds.holdout)
    rows = _unseen(rows, _seen(champion, outline, features), outline.labels)
    if len(rows) > most_rows:
        rows = np.sort(np.random.default_rng(0).choice(rows, most_rows, replace=False))
    held = np.isin(rows, outline.folds.holdout)
    rows = np.concatenate([rows[~held], rows[held]])
    at = np.flatnonzero(np.isin(evidence.rows, rows))
    new = Prediction(evidence.prediction.scores[at], evidence.prediction.decisions[at])
    if not len(rows):
        return Duel(champion.run_id, rows, new, new)
    if held.any():
        more = challenger.model.predict_features(features.take(rows[len(at) :]))
        new = Prediction(
            np.concatenate([new.scores, more.scores]),
            np.concatenate([new.decisions, more.decisions]),
        )
    old = champion.predict(as_table(schema.to_frame(features.take(rows)), _SOURCE), schema)
    return Duel(champion.run_id, rows, old, new)


def _seen(champion: Contender, outline: Outline, features: Features) -> NDArray[np.bool_]:
    """Which of the outline's rows the champion trained on, or may have."""
    schema, hashes = outline.schema, outline.row_hashes
    unsure = np.zeros(len(hashes), dtype=bool)
    if _hashed_parts(champion.schema) != _hashed_parts(schema):
        table = _labelled_table(outline, features)
        # Features forget a few things, such as the rarest categories. Those rows cannot be traced.
        unsure = row_hashes(schema, table, features) != hashes
        hashes = row_hashes(champion.schema, _with_targets(table, schema, champion.schema))
    # Identical rows are common where columns have few values. Only the surplus ones are new.
    copy = pd.Series(hashes).groupby(hashes).cumcount().to_numpy()
    known = np.sort(champion.evidence.training_hashes)
    copies_seen = np.searchsorted(known, hashes, "right") - np.searchsorted(known, hashes)
    return np.asarray(unsure | (copy < copies_seen))


def _unseen(rows: Rows, seen: NDArray[np.bool_], labels: Labels) -> Rows:
    rows = rows[~seen[rows]]
    if labels.groups is None:
        return rows
    # A group that it knows favours the champion. Where all groups last, that is the lesser evil.
    strangers = rows[~np.isin(labels.groups[rows], labels.groups[seen])]
    return strangers if len(strangers) >= _ENOUGH_IN_NEW_GROUPS else rows


def _hashed_parts(schema: Schema) -> object:
    columns = {(column.name, column.kind, column.has_clock) for column in schema.columns}
    return columns, schema.targets, schema.task


def _labelled_table(outline: Outline, features: Features) -> Table:
    schema, y = outline.schema, outline.labels.y
    if schema.task in (Task.BINARY, Task.MULTICLASS):
        y = np.array(schema.classes, dtype=object)[y]
    table = as_table(schema.to_frame(features), _SOURCE)
    targets = pd.DataFrame(y, columns=list(schema.targets))
    return replace(table, frame=pd.concat([table.frame, targets], axis=1))


def _with_targets(table: Table, given: Schema, wanted: Schema) -> Table:
    """An adopted model's experiments may call the target by different names."""
    if len(wanted.targets) > 1 or wanted.targets[0] in table.positions:
        return table
    frame = table.frame.assign(**{wanted.targets[0]: table.frame[given.targets[0]]})
    return replace(table, frame=frame)
