"""The profile of a table: what to know first, then the sections."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..problem import diagnostics
from ..problem.columns import Kind
from ..problem.errors import listed
from ..problem.labels import Task
from .association import explained_share, target_matrix
from .columns import class_counts, columns_section, target_section, text_section
from .drift import Drift, drift_section
from .formats import brief, clipped, counted, percent
from .page import Card, Page, Section
from .relations import numeric_columns, relations_section
from .structure import structure_sections
from .survey import Role, Survey, row_codes

_MOSTLY_MISSING = 0.5
_NOTABLE_DUPLICATES = 0.01
_SUSPICIOUS_SHARE = 0.9
_NOTABLE_ORDER = 0.1
_FEWEST_ROWS_TO_JUDGE = 50
_MOST_WARNINGS_OF_A_KIND = 10


@dataclass(frozen=True)
class Duplicates:
    """Rows that repeat an earlier one: wholly, and apart from id and target.

    `conflicting` counts those of the second kind whose target is new to their copies.
    """

    exact: int
    apart_from_id_and_target: int
    conflicting: int


@dataclass(frozen=True, eq=False)
class Profile:
    survey: Survey
    drift: Drift | None

    @cached_property
    def duplicates(self) -> Duplicates:
        rows = len(self.survey.table)

        def repeats(*ignored: Role) -> int:
            kept = [each for each in self.survey.variables if each.role not in ignored]
            return rows - 1 - int(row_codes(kept, rows).max()) if kept else 0

        alike = repeats(Role.ID, Role.TARGET)
        return Duplicates(repeats(), alike, max(alike - repeats(Role.ID), 0))

    @cached_property
    def missing_share(self) -> float:
        return float(np.mean([each.missing.mean() for each in self.survey.variables]))

    @cached_property
    def kinds(self) -> str:
        counts = Counter(
            str(each.kind if each.role is Role.FEATURE else each.role)
            for each in self.survey.variables
        )
        return ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common())

    @cached_property
    def cards(self) -> list[Card]:
        survey, duplicates = self.survey, self.duplicates
        gappy = sum(bool(each.missing.any()) for each in survey.variables)
        alike = f"{duplicates.apart_from_id_and_target:,} apart from id and target"
        if duplicates.conflicting:
            alike += f", {duplicates.conflicting:,} of them with another target"
        shape = f"{len(survey.table):,} \N{MULTIPLICATION SIGN} {len(survey.variables):,}"
        return [
            Card("Rows and columns", shape, self.kinds),
            *self._target_card(),
            Card("Missing cells", percent(self.missing_share), f"in {counted(gappy, 'column')}"),
            Card("Duplicate rows", f"{duplicates.exact:,} exact", alike),
        ]

    def _target_card(self) -> Iterator[Card]:
        if (labels := self.survey.labels) is None:
            return
        if labels.task is Task.REGRESSION:
            value = f"median {brief(float(np.median(labels.y)))}"
            detail = f"from {brief(labels.y.min())} to {brief(labels.y.max())}"
        elif labels.task is Task.BINARY:
            value = percent(labels.y.mean())
            detail = f"in the positive class, {clipped(labels.classes[1])}"
        else:
            counts = class_counts(labels)
            value = counted(len(counts), "label" if labels.y.ndim == 2 else "class")
            detail = f"of {counts.min():,} to {counts.max():,} rows each"
        yield Card(f"Target ({labels.task})", value, detail)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        leaks = self.survey.leaks()
        kinds = (self.survey.complaints, leaks, self._doubts(" ".join(leaks)), self._drift())
        return tuple(line for lines in kinds for line in _first_few(list(lines)))

    def _doubts(self, already_said: str) -> Iterator[str]:
        survey, rows = self.survey, len(self.survey.table)
        if (labels := survey.sample_labels) and len(labels) >= _FEWEST_ROWS_TO_JUDGE:
            strong = (name for name, share in survey.strengths.items() if share > _SUSPICIOUS_SHARE)
            if suspects := [name for name in strong if f"'{name}'" not in already_said]:
                yield (
                    f"Columns that alone explain over {_SUSPICIOUS_SHARE:.0%} of the target: "
                    f"{listed(suspects)}. Check that they are known when you predict."
                )
            by_order = explained_share(survey.sample.astype(np.float64), target_matrix(labels))
            if by_order > _NOTABLE_ORDER:
                yield (
                    f"A row's place in the file explains {by_order:.0%} of the target. Sorting is "
                    "harmless, but rows in time order or in groups need --time-column or --group."
                )
        if survey.labels:
            yield from diagnostics.doubtful_classes(survey.labels)
        if unlabelled := rows - len(survey.labelled):
            yield f"The target is missing in {counted(unlabelled, 'row')}, which runs leave out."
        if (alike := self.duplicates.apart_from_id_and_target) >= _NOTABLE_DUPLICATES * rows:
            yield (
                f"{percent(alike / rows)} of the rows repeat an earlier one, apart from id and "
                "target. If they are copies, scores will be too good: remove them, or pass --group."
            )
        if empty := [v.name for v in survey.features() if v.missing.mean() > _MOSTLY_MISSING]:
            yield f"More than half of the values are missing in: {listed(empty)}."

    def _drift(self) -> Iterator[str]:
        if self.drift:
            if self.drift.drifted:
                yield f"The test rows differ from the others in: {listed(self.drift.drifted)}."
            yield from self.drift.complaints

    def page(self) -> Page:
        survey, omissions = self.survey, list[str]()
        sections: list[Section] = []
        if survey.labels:
            sections.append(target_section(survey, survey.labels))
        else:
            omissions.append("With --target, the page also looks for leaks and colours its plots.")
        if self.drift and self.drift.shifts:
            sections.append(drift_section(self.drift))
        sections.append(columns_section(survey))
        if texts := survey.features(Kind.TEXT):
            sections.append(text_section(survey, texts))
        numeric, values, used = numeric_columns(survey)
        if len(numeric) > 1:
            names = [each.name for each in numeric]
            sections.append(relations_section(survey, numeric, values, used))
            sections += structure_sections(names, values, survey.sample_labels, used)
        else:
            omissions.append("Correlations, components and clusters need two numeric columns.")
        targets = clipped(", ".join(survey.target.names), 120) if survey.target else ""
        return Page(
            kind="Data profile",
            title=survey.table.source,
            subtitle=f"Target: {targets}." if targets else "No target was named.",
            verdict=self.verdict,
            cards=self.cards,
            warnings=self.warnings,
            notes=survey.notes,
            sections=sections,
            omissions=omissions,
        )

    @property
    def verdict(self) -> str:
        if self.warnings:
            return f"{counted(len(self.warnings), 'thing')} to check before you train."
        looked = ["leaks"] * bool(self.survey.strengths) + ["drift"] * bool(self.drift)
        return (
            f"The checks for {', '.join([*looked, 'duplicates'])} and gaps found nothing notable."
        )


def _first_few(lines: list[str]) -> list[str]:
    rest = len(lines) - _MOST_WARNINGS_OF_A_KIND
    return lines[:_MOST_WARNINGS_OF_A_KIND] + [f"And {rest:,} more like that."] * (rest > 0)
