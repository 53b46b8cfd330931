"""Describing a table. It needs no workspace, and loads neither MLflow nor Optuna."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..problem.errors import StackyardError
from ..problem.table import Table
from ..reports.drift import measure_drift
from ..reports.profile import Duplicates, Profile
from ..reports.survey import survey_table
from ..settings import Settings
from .inputs import fitted_to_header, problem_spec, read
from .observer import SILENT, Observer
from .page_files import check_page_path, write_page


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    kind: str
    role: str
    missing: int
    distinct: int


@dataclass(frozen=True)
class Profiled:
    """`drifted` names the columns that differ in the test rows, if any were given."""

    path: Path
    rows: int
    task: str | None
    columns: tuple[ColumnSummary, ...]
    duplicates: Duplicates
    drifted: tuple[str, ...]
    summary: tuple[str, ...]
    warnings: tuple[str, ...]
    learnable: bool


def profile(settings: Settings, out: Path, observer: Observer = SILENT) -> Profiled:
    if settings.data is None:
        raise StackyardError("Name the table, as in: stackyard profile train.csv --target COLUMN")
    check_page_path(out)
    observer.stage(f"Reading {settings.data}")
    table = _read(settings.data, settings)
    test = _read(settings.test, settings) if settings.test else None
    survey = survey_table(table, fitted_to_header(problem_spec(settings), table))
    observer.stage("Drawing the page")
    found = Profile(survey, None if test is None else measure_drift(survey, test))
    write_page(found.page().html(), out)
    return Profiled(
        path=out,
        rows=len(table),
        task=survey.target.task if survey.target else None,
        columns=tuple(
            ColumnSummary(each.name, each.kind, each.role, int(each.missing.sum()), each.distinct)
            for each in survey.variables
        ),
        duplicates=found.duplicates,
        drifted=tuple(found.drift.drifted) if found.drift else (),
        summary=(found.verdict, *(f"{c.label}: {c.value} ({c.detail})" for c in found.cards)),
        warnings=found.warnings,
        learnable=not survey.complaints,
    )


def _read(path: Path, settings: Settings) -> Table:
    """The page goes to others, so it names files without their folders."""
    return replace(read(path, settings), source=path.name)
