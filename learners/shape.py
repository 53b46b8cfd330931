"""The sizes of a problem that portfolios, spaces and cost estimates depend on."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from ..problem.problem import Problem
from .block import MOST_CELLS
from .category_blocks import DENSE_LEVELS, coded_columns
from .number_blocks import count_numbers, has_wide_matrix
from .screened_block import MOST_SCREENED
from .tokens import MOST_CHARACTERS


@dataclass(frozen=True)
class Shape:
    """`rows` train one fit, on average. `tokens` is a row's entries from text or a wide matrix."""

    rows: int
    fits: int
    outputs: int
    numbers: int
    categories: int
    levels: int
    coded: int
    coded_levels: int
    tokens: int
    text: bool
    wide: bool
    regression: bool

    @property
    def columns(self) -> int:
        return self.numbers + self.categories

    @property
    def discrete(self) -> int:
        return self.categories + self.coded

    @property
    def sparse(self) -> bool:
        return self.text or self.wide

    @property
    def many_outputs(self) -> bool:
        """Boosters and linear models pay for each output; networks and kernels hardly do."""
        return self.outputs >= 6

    @property
    def many_numbers(self) -> bool:
        """Too many for each to have bins, and enough that most may be noise."""
        return self.numbers > 2 * MOST_SCREENED and not self.wide

    @property
    def binned_view(self) -> str:
        """The richest view of scaled numbers that the table offers."""
        return next(filter(self.offers, ("bin_targets", "bins")), "robust")

    def offers(self, view: str) -> bool:
        """Whether the view adds something, on this table, to a simpler one."""
        room_for_bins = 4 * self.rows * self.numbers <= MOST_CELLS and not self.many_numbers
        needs = {
            "encoded": self.categories > 0 or self.text,
            "targets": self.coded > 0,
            "bin_targets": room_for_bins and (self.coded > 0 or (self.text and self.columns > 0)),
            "stressed": self.text,
            "screened": self.many_numbers,
            "weighted": self.columns > 1,
            "pair_targets": self.discrete >= 2,
            "pairs": self.discrete >= 2,
            "ratios": self.numbers >= 2,
            "bins": room_for_bins and self.numbers > 0,
            "robust": self.columns > 0,
        }
        return needs.get(view, True)

    def width(self, view: str) -> int:
        """Roughly how many entries a row has in the view, apart from `tokens`."""
        encoded = min(self.outputs, 8) + 1
        pairs = self.discrete + min(self.discrete * (self.discrete - 1) // 2, 66)
        ramps = min(12 * self.numbers, 400, MOST_CELLS // self.rows)
        scaled = self.numbers + min(self.levels, DENSE_LEVELS)
        widths = {
            "raw": self.columns,
            "encoded": self.columns + self.categories * encoded,
            "targets": self.columns + min(self.discrete * encoded, 160),
            "pair_targets": self.columns + min(pairs * encoded, 160),
            "ratios": self.columns + min(3 * self.numbers * (self.numbers - 1) // 2, 84),
            "bins": scaled + ramps,
            "bin_targets": scaled + ramps + min(self.discrete * encoded, 160),
            "pairs": self.numbers + ramps + pairs,
            "screened": scaled - max(self.numbers - MOST_SCREENED, 0),
            "counts": ramps + self.categories,
        }
        return max(widths.get(view, scaled) + self.text * min(self.outputs, 32), 1)


_shapes: WeakKeyDictionary[Problem, Shape] = WeakKeyDictionary()


def shape_of(problem: Problem) -> Shape:
    if problem not in _shapes:
        features, splits = problem.features, problem.folds.splits
        sample = features.texts[:: -(-len(features) // 500)]
        letters = sum(min(len(text), MOST_CHARACTERS) for text in sample.ravel().tolist()) / len(
            sample
        )
        coded = coded_columns(features)
        wide = has_wide_matrix(features)
        stored = features.sparse.nnz / len(features) if wide and features.sparse is not None else 0
        _shapes[problem] = Shape(
            rows=max(sum(len(split.train) for split in splits) // len(splits), 1),
            fits=len(splits) + 2 * problem.folds.forward,
            outputs=problem.labels.n_outputs,
            numbers=count_numbers(features),
            categories=len(features.levels),
            levels=sum(features.levels),
            coded=len(coded),
            coded_levels=sum(len(np.unique(features.numbers[:20_000, j])) for j in coded),
            tokens=round(2.5 * letters + stored),
            text=features.texts.shape[1] > 0,
            wide=wide,
            regression=not problem.labels.classes,
        )
    return _shapes[problem]
