"""A table read as `run` would read it, but with every column kept and bad values forgiven."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..problem import diagnostics
from ..problem.columns import Column, Kind, category_column
from ..problem.encoding import Encoder, fit_column
from ..problem.errors import StackyardError
from ..problem.features import Features
from ..problem.labels import Labels, Rows, Task
from ..problem.roles import Roles, assign_roles
from ..problem.schema import Schema
from ..problem.spec import ProblemSpec
from ..problem.spelling import name_of
from ..problem.table import Table, require_columns
from ..problem.targets import Target, infer_target
from .association import explained_share, target_matrix
from .sampling import sample_rows

_MOST_SAMPLED_ROWS, _FEWEST_SAMPLED_ROWS = 20_000, 2_000
_MOST_SAMPLED_CELLS = 4_000_000


class Role(StrEnum):
    FEATURE = "feature"
    TARGET = "target"
    ID = "id"
    LEFT_OUT = "left out"


@dataclass(frozen=True, eq=False)
class Variable:
    """A column and its values: floats (a date's are seconds), category codes, or texts."""

    column: Column
    role: Role
    features: Features

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def kind(self) -> Kind:
        return self.column.kind

    @cached_property
    def values(self) -> NDArray[Any]:
        blocks = (self.features.numbers, self.features.categories, self.features.texts)
        return next(block[:, 0] for block in blocks if block.shape[1])

    @cached_property
    def missing(self) -> NDArray[np.bool_]:
        if self.kind is Kind.TEXT:
            return np.asarray(self.values == "")
        return np.asarray(self.values < 0 if self.kind is Kind.CATEGORY else np.isnan(self.values))

    @cached_property
    def codes(self) -> Rows:
        """The same for equal values."""
        return np.asarray(pd.factorize(self.values, use_na_sentinel=False)[0])

    @property
    def distinct(self) -> int:
        return int(self.codes.max()) + 1 - bool(self.missing.any())

    @cached_property
    def measures(self) -> NDArray[Any]:
        """The values, with each text's length in its place."""
        if self.kind is not Kind.TEXT:
            return self.values
        return np.where(self.missing, np.nan, np.fromiter(map(len, self.values), float))


@dataclass(frozen=True, eq=False)
class Survey:
    """`labelled` are the rows that `labels` is for: with no target, all of them."""

    table: Table
    variables: tuple[Variable, ...]
    target: Target | None
    labels: Labels | None
    labelled: Rows
    complaints: tuple[str, ...]
    notes: tuple[str, ...]

    def features(self, *kinds: Kind) -> list[Variable]:
        chosen = (each for each in self.variables if each.role is Role.FEATURE)
        return [each for each in chosen if not kinds or each.kind in kinds]

    @cached_property
    def _sampled(self) -> Rows:
        most = _MOST_SAMPLED_CELLS // len(self.variables)
        most = min(max(most, _FEWEST_SAMPLED_ROWS), _MOST_SAMPLED_ROWS)
        return sample_rows(len(self.labelled), most)

    @cached_property
    def sample(self) -> Rows:
        """The labelled rows that relations between columns are measured on."""
        return self.labelled[self._sampled]

    @cached_property
    def sample_labels(self) -> Labels | None:
        return self.labels.take(self._sampled) if self.labels else None

    @cached_property
    def strengths(self) -> dict[str, float]:
        """The share of the target that each feature explains alone, largest first."""
        if self.sample_labels is None:
            return {}
        targets = target_matrix(self.sample_labels)
        shares = {
            each.name: explained_share(each.values[self.sample], targets)
            for each in self.features()
            if each.kind is not Kind.TEXT
        }
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def leaks(self) -> list[str]:
        if self.target is None or self.sample_labels is None or not (used := self.features()):
            return []
        parts = [each.features.take(self.sample) for each in used]
        features = Features(
            np.hstack([part.numbers for part in parts]),
            np.hstack([part.categories for part in parts]),
            tuple(level for part in parts for level in part.levels),
            np.hstack([part.texts for part in parts]),
        )
        schema = Schema(self.target, Encoder(tuple(each.column for each in used)))
        rows = np.arange(len(self.sample))
        return list(diagnostics.leaks(schema, features, self.sample_labels, rows))


def survey_table(table: Table, spec: ProblemSpec) -> Survey:
    require_columns(spec.named_columns, table.positions, table.source)
    target, labels, labelled = None, None, np.arange(len(table))
    if spec.target:
        task = None if spec.task is None else Task(spec.task)
        target = infer_target(table, spec.target, task, spec.positive)
        labels, labelled = target.labels(table)
    complaints = []
    try:
        roles = assign_roles(table, table, spec, guess=True)
        fitted = {column.name: column for column in roles.encoder.columns}
        used = set(fitted)
    except StackyardError as error:
        complaints.append(str(error))
        roles, fitted = Roles(Encoder(()), spec.id, ()), {}
        used = set(table.positions) - {spec.id, *spec.drop}
    variables = []
    for name in table.positions:
        role = Role.FEATURE if name in used else Role.LEFT_OUT
        role = Role.TARGET if name in spec.target else Role.ID if name == roles.id_column else role
        try:
            column = fitted.get(name) or _column(table, name, role, spec, target)
            variables.append(read_variable(table, column, role))
        except StackyardError as error:
            complaints += [str(error)] * (role is Role.FEATURE)
            variables.append(read_variable(table, category_column(table.cells(name)), role))
    notes = (*table.notes, *roles.notes)
    return Survey(
        table, tuple(variables), target, labels, labelled, tuple(dict.fromkeys(complaints)), notes
    )


def read_variable(table: Table, column: Column, role: Role) -> Variable:
    return Variable(column, role, Encoder((column,)).features(table))


def _column(
    table: Table, name: str, role: Role, spec: ProblemSpec, target: Target | None
) -> Column:
    if role is Role.ID:  # As numbers, long ids would lose the digits that tell them apart.
        return Column(name, Kind.TEXT)
    if role is Role.TARGET and target and target.task in (Task.BINARY, Task.MULTICLASS):
        # Read as classes, "None" and "NA" may be words and not gaps.
        return Column(name, Kind.CATEGORY, tuple(map(name_of, target.classes)))
    return fit_column(table, name, spec.text, spec.categorical)


def row_codes(variables: list[Variable], rows: int) -> Rows:
    """The same for rows that are equal in all these columns."""
    codes = np.zeros(rows, dtype=np.intp)
    for each in variables:
        if codes.max() < rows - 1:
            codes = pd.factorize(codes * rows + each.codes)[0]
    return codes
