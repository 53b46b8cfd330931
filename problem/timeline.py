"""Forward-chaining folds: every split trains on the past and validates on what comes next."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .columns import Kind, infer_column
from .dates import may_lack_years, moments_of
from .errors import StackyardError
from .folds import Split
from .labels import Rows
from .table import Cells

_UNITS = {"min": "minutes"} | {
    spelling: unit
    for unit in ("seconds", "minutes", "hours", "days", "weeks")
    for spelling in (unit[0], unit[:-1], unit)
}
_GAP = re.compile(r"(\d{1,18}(?:\.\d+)?) ?([a-z]*)")
_GROUP_TURNS = 3


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each row's time, and the gap in the same unit: microseconds for dates."""

    times: NDArray[np.float64]
    gap: float
    is_dated: bool

    @classmethod
    def read(cls, cells: Cells, gap: str | float | None) -> Self:
        column = infer_column(cells)
        is_dated = column.kind is not Kind.NUMBER
        if is_dated:
            if column.kind is not Kind.DATE and may_lack_years(cells.distinct[0]):
                raise cells.error(0, "could end in a day or a year. Write the years in full")
            moments = moments_of(cells)
            times = np.where(np.isnat(moments), np.nan, moments.astype(np.int64))
        else:
            times = column.numbers(cells)[:, 0]
            if (days := _packed_dates(times)) is not None:
                times, is_dated = days, True
        if (unknown := ~np.isfinite(times)).any():
            raise cells.error(
                int(unknown.argmax()), "is no time. --time-column needs one in every row"
            )
        return cls(
            times, 0 if gap is None else _gap_length(str(gap), cells.name, is_dated), is_dated
        )

    def splits(self, rows: Rows, count: int, groups: NDArray[np.int64] | None) -> list[Split]:
        """Blocks of about equal size, of which the first only trains."""
        stamps, sizes = np.unique(self.times[rows], return_counts=True)
        if len(stamps) <= count:
            raise StackyardError(
                f"{count} folds by time need {count + 1} different times, and --time-column has "
                f"{len(stamps)}. Pass fewer --folds, or a finer column."
            )
        first = int(np.searchsorted(stamps, stamps[0] + self.gap, side="right"))
        if len(stamps) - first < count:
            raise StackyardError("--gap leaves too few times to validate on. Pass a shorter one.")
        # The first block is counted without the rows in the gap, which it cannot train on.
        before = np.cumsum(sizes) - sizes
        skipped = before[first] if self.gap else 0
        wanted = skipped + (len(rows) - skipped) * np.arange(1, count + 1) / (count + 1)
        steps = np.arange(count)
        starts = np.maximum.accumulate(np.maximum(np.searchsorted(before, wanted) - steps, first))
        edges = [*stamps[np.minimum(starts, len(stamps) - count) + steps], np.inf]
        return [self._split(rows, edges[at], edges[at + 1], groups, at) for at in range(count)]

    def latest(self, rows: Rows, share: float, groups: NDArray[np.int64] | None) -> Split:
        """The last rows, and those that may train a model for them."""
        times = np.sort(self.times[rows])
        start = times[min(round(len(rows) * (1 - share)), len(rows) - 1)]
        return self._split(rows, start, np.inf, groups, 0)

    def _split(
        self, rows: Rows, start: float, end: float, groups: NDArray[np.int64] | None, turn: int
    ) -> Split:
        times = self.times[rows]
        train, valid = rows[times < start - self.gap], rows[(times >= start) & (times < end)]
        if groups is not None:
            shared = np.intersect1d(groups[train], groups[valid])
            # Where groups last, holding them all out leaves too little to train on: take turns.
            if np.isin(groups[train], shared).sum() > len(train) / 2:
                held = shared[turn % min(_GROUP_TURNS, len(shared)) :: _GROUP_TURNS]
                valid = valid[~np.isin(groups[valid], np.setdiff1d(shared, held))]
            train = train[~np.isin(groups[train], groups[valid])]
        if not len(train):
            raise StackyardError(
                "A split by --time-column has no earlier rows to train on. Pass fewer --folds, a "
                "smaller --holdout or --gap, or leave out --group."
            )
        return Split(train, valid)


def _packed_dates(numbers: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Microseconds, if every number is a date such as 20240131."""
    if not ((numbers > 1900_00_00) & (numbers < 2100_00_00) & (numbers % 1 == 0)).all():
        return None
    days = pd.to_datetime(numbers.astype(np.int64).astype(str), format="%Y%m%d", errors="coerce")
    return None if days.hasnans else np.asarray(days.as_unit("us").asi8, dtype=np.float64)


def _gap_length(gap: str, column: str, is_dated: bool) -> float:
    parts = _GAP.fullmatch(gap.strip().replace("D", "d").replace("H", "h").replace("W", "w"))
    if parts and (float(parts[1]) == 0 or not (is_dated or parts[2])):
        return float(parts[1])
    if parts and is_dated and (unit := _UNITS.get(parts[2])):
        return float(parts[1]) * (timedelta(**{unit: 1}) / timedelta(microseconds=1))
    holds, example = ("dates", "60d, 12h or 2w") if is_dated else ("numbers", "3, in its own unit")
    raise StackyardError(
        f"Cannot use --gap {gap}: column '{column}' holds {holds}, so pass one such as {example}."
    )
