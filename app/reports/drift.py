"""How test rows differ from training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..problem.columns import Kind, category_column
from ..problem.errors import StackyardError, listed
from ..problem.table import Table
from .formats import brief, clipped, percent
from .page import Bar, Grid, Panel, Section, Tagged
from .sampling import sample_rows
from .survey import Role, Survey, Variable, read_variable

_MOST_ROWS = 20_000
_MOST_CLASSIFIED_ROWS = 3_000
_MOST_CLASSIFIED_COLUMNS = 200
_FEWEST_CLASSIFIED_ROWS = 40
_MOST_LISTED = 15
_COMMON_LEVELS = 20
_NOTABLE_DISTANCE = 0.1
_SIGNIFICANCE = 0.01


@dataclass(frozen=True, eq=False)
class Shift:
    """`distance` is from 0 to 1. `p_value` is the chance of one so large without any drift."""

    name: str
    distance: float
    p_value: float
    train: str
    test: str
    values: tuple[NDArray[Any], NDArray[Any]]


@dataclass(frozen=True)
class Drift:
    """`auc` is how well a model tells test rows from training rows; 0.5 is not at all."""

    source: str
    rows: int
    shifts: tuple[Shift, ...]
    auc: float | None
    complaints: tuple[str, ...]

    @property
    def drifted(self) -> list[str]:
        """Differences that are both large and beyond chance, given how many were looked at."""
        return [
            shift.name
            for shift in self.shifts
            if shift.distance >= _NOTABLE_DISTANCE
            and shift.p_value < _SIGNIFICANCE / len(self.shifts)
        ]


def measure_drift(survey: Survey, test: Table) -> Drift:
    sampled, shifts, complaints = test.take(sample_rows(len(test), _MOST_ROWS)), [], []
    if absent := [each.name for each in survey.features() if each.name not in test.positions]:
        complaints.append(f"{test.source} lacks these columns: {listed(absent)}.")
    for train in (each for each in survey.features() if each.name in test.positions):
        try:
            shifts.append(_shift(train, survey.sample, sampled))
        except StackyardError as error:
            complaints.append(str(error))
    shifts.sort(key=lambda shift: -shift.distance)
    return Drift(test.source, len(test), tuple(shifts), _tell_apart(shifts), tuple(complaints))


def _shift(train: Variable, rows: NDArray[np.intp], table: Table) -> Shift:
    from scipy import stats

    test = read_variable(table, train.column, Role.FEATURE)
    before, after = train.measures[rows], test.measures
    if train.kind is not Kind.CATEGORY:
        # Missing sorts first, so that a change in how much is missing counts too.
        pair = [np.nan_to_num(values, nan=-np.inf) for values in (before, after)]
        with np.errstate(divide="ignore", invalid="ignore"):  # One row gives no p-value.
            result = stats.ks_2samp(*pair, method="asymp")
        described = _middle(train, before), _middle(train, after)
        return Shift(train.name, result.statistic, result.pvalue, *described, (before, after))
    empty = read_variable(table, category_column(table.cells(train.name)), Role.FEATURE).missing
    # Missing becomes 0, and the last code is for values that no other training row has. Many test
    # values are new without any drift, if as many training values occur only once.
    size = len(train.column.levels) + 2
    only_once = (np.bincount(train.values + 1)[before + 1] == 1) & (before >= 0)
    before = np.where(only_once, size - 1, before + 1)
    after = np.where(test.missing & ~empty, size - 1, after + 1)
    pooled = np.bincount(np.r_[before, after], minlength=size)
    ranks = np.argsort(np.argsort(-pooled, kind="stable")).clip(max=_COMMON_LEVELS)
    counts = np.array([np.bincount(ranks[c], minlength=size) for c in (before, after)])
    counts = counts[:, counts.any(axis=0)]
    distance = np.abs(counts[0] / len(before) - counts[1] / len(after)).sum() / 2
    shares = [np.bincount(codes, minlength=size) / len(codes) for codes in (before, after)]
    moved = int(np.abs(shares[0] - shares[1]).argmax())
    level = clipped(("missing", *train.column.levels, "one-off or new")[moved], 24)
    was, now = (f"{level}: {percent(share[moved])}" for share in shares)
    if shares[1][-1] and moved != size - 1:
        now += f"; new: {percent(shares[1][-1])}"
    p_value = stats.chi2_contingency(counts).pvalue
    return Shift(train.name, distance, p_value, was, now, (ranks[before], ranks[after]))


def _middle(variable: Variable, values: NDArray[np.float64]) -> str:
    if not len(present := values[~np.isnan(values)]):
        return "all missing"
    low, median, high = np.quantile(present, [0.25, 0.5, 0.75])
    text = f"median {brief(median)} ({brief(low)} to {brief(high)})"
    if variable.kind is Kind.DATE:
        text = f"median {np.datetime64(int(median), 's').astype('M8[D]')}"
    elif variable.kind is Kind.BOOLEAN:
        text = f"true in {percent(present.mean())}"
    elif variable.kind is Kind.TEXT:
        text += " characters"
    missing = 1 - len(present) / len(values)
    return f"{text}; {percent(missing)} missing" if missing else text


def _tell_apart(shifts: list[Shift]) -> float | None:
    """None for a wide table: picking its columns by distance would flatter the model."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    if not shifts or min(map(len, shifts[0].values)) < _FEWEST_CLASSIFIED_ROWS:
        return None
    if len(shifts) > _MOST_CLASSIFIED_COLUMNS:
        return None
    sides = [np.column_stack([shift.values[side] for shift in shifts]) for side in (0, 1)]
    sides = [side[sample_rows(len(side), _MOST_CLASSIFIED_ROWS)] for side in sides]
    X, is_test = np.vstack(sides), np.repeat([0, 1], [len(side) for side in sides])
    model = HistGradientBoostingClassifier(max_iter=25, max_leaf_nodes=8, max_bins=32)
    folds = StratifiedKFold(2, shuffle=True, random_state=0)
    X = np.nan_to_num(X, nan=float(np.finfo(np.float32).min))
    return float(cross_val_score(model, X, is_test, cv=folds, scoring="roc_auc").mean())


def drift_section(drift: Drift) -> Section:
    drifted = set(drift.drifted)
    lead = f"{len(drifted)} of {len(drift.shifts):,} columns differ clearly in {drift.source}."
    if drift.auc is not None:
        lead += (
            f" A small model tells test rows from training rows with AUC {drift.auc:.2f}, where "
            "0.5 means that it cannot."
        )
    rows = [
        (
            Tagged(clipped(shift.name), "drifts" * (shift.name in drifted)),
            *(Bar(f"{shift.distance:.2f}", shift.distance), shift.train, shift.test),
        )
        for shift in drift.shifts[:_MOST_LISTED]
    ]
    caption = (
        "Distance is Kolmogorov-Smirnov for numbers, dates and the lengths of texts, and total "
        f"variation over the {_COMMON_LEVELS} commonest levels for categories, on at most "
        f"{_MOST_ROWS:,} rows of each table. A column drifts if it is at least "
        f"{_NOTABLE_DISTANCE} and beyond chance. Brackets hold the middle half."
    )
    grid = Grid(("Column", "Distance", "Training rows", "Test rows"), rows)
    return Section("Drift", lead, [Panel("Largest differences", caption, grid, span=6)])
