"""Feature views: the ways to turn a table into one matrix, each fitted inside a fold."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from ..problem.features import Features
from ..problem.labels import Labels
from .block import Block, Fitter
from .category_blocks import OneHot, TargetMeans
from .matrices import Matrix, side_by_side
from .number_blocks import (
    Plain,
    Ramps,
    Ratios,
    Robust,
    Standard,
    WideMatrix,
    count_numbers,
    has_wide_matrix,
)
from .packing import Packed
from .screened_block import Screened
from .text_blocks import TextScores, TfIdf
from .weighted_block import Weighted

_MOST_COEFFICIENTS = 1_500_000


@dataclass(frozen=True)
class Layout:
    """`sparse` views pass text and wide matrices on as they are, to learners that can take them.

    The others, and any view for a learner that cannot, sum text up in a few dense columns.
    `native` views declare their category codes to the learner. `stressed` ones weigh tokens by
    what they say about the labels.
    """

    fitters: tuple[Fitter, ...]
    sparse: bool = False
    native: bool = False
    stressed: bool = False


def _plain(features: Features, labels: Labels) -> Block:
    return Plain("float64")


def _compact(features: Features, labels: Labels) -> Block:
    """For wide views, where a float64 block would double the size of all the others."""
    return Plain("float32")


_many_levels = partial(TargetMeans.fit_categories, more_levels_than=12)
_scaled = (Robust.fit, OneHot.fit_commonest, _many_levels)

VIEWS = {
    "raw": Layout((_plain,), sparse=True, native=True),
    "encoded": Layout((_plain, TargetMeans.fit_categories)),
    "targets": Layout((_compact, TargetMeans.fit_discrete)),
    "pair_targets": Layout((_compact, partial(TargetMeans.fit_discrete, pairs=True))),
    "ratios": Layout((_compact, Ratios.fit, TargetMeans.fit_categories)),
    "standard": Layout((Standard.fit, OneHot.fit_all), sparse=True),
    "stressed": Layout((Standard.fit, OneHot.fit_all), sparse=True, stressed=True),
    "robust": Layout(_scaled, sparse=True),
    "weighted": Layout((partial(Weighted.fit, _scaled),)),
    "screened": Layout((partial(Screened.fit, _scaled),)),
    "bins": Layout((Robust.fit, Ramps.fit, OneHot.fit_commonest, _many_levels), sparse=True),
    "bin_targets": Layout((Robust.fit, Ramps.fit, OneHot.fit_commonest, TargetMeans.fit_discrete)),
    "pairs": Layout((Robust.fit, Ramps.fit, OneHot.fit_pairs), sparse=True),
    "counts": Layout((partial(Ramps.fit, centred=False), OneHot.fit_all), sparse=True),
}


@dataclass(frozen=True, eq=False)
class View(Packed):
    blocks: tuple[Block, ...]
    categorical: tuple[int, ...]

    @classmethod
    def fit(
        cls, name: str, features: Features, labels: Labels, vocabulary: int
    ) -> tuple[Self, Matrix]:
        """The view and its training matrix. A `vocabulary` of zero asks for a dense one."""
        layout = VIEWS[name]
        fitters = [
            OneHot.fit_commonest if fit == OneHot.fit_all and not vocabulary else fit
            for fit in layout.fitters
        ]
        blocks = [fit(features, labels) for fit in fitters]
        if features.texts.shape[1]:
            blocks.append(_text_block(layout, features, labels, vocabulary))
        if has_wide_matrix(features) and vocabulary:
            blocks.append(WideMatrix())
        parts = {block: block.apply_to_training(features, labels) for block in blocks}
        parts = {block: part for block, part in parts.items() if part.shape[1]}
        if not parts:
            parts = {Nothing(): Nothing().apply(features)}
        first = count_numbers(features)
        categorical = range(first, first + len(features.levels) * layout.native)
        return cls(tuple(parts), tuple(categorical)), side_by_side(list(parts.values()))

    def apply(self, features: Features, shared: dict[str, Matrix] | None = None) -> Matrix:
        """`shared` remembers what other views have already made of the same rows."""
        if shared is None:
            return side_by_side([block.apply(features) for block in self.blocks])
        key = "".join(block.digest for block in self.blocks)
        if key not in shared:
            for block in self.blocks:
                if block.digest not in shared:
                    shared[block.digest] = block.apply(features)
            shared[key] = side_by_side([shared[block.digest] for block in self.blocks])
        return shared[key]


def _text_block(layout: Layout, features: Features, labels: Labels, vocabulary: int) -> Block:
    if not (layout.sparse and vocabulary):
        return TextScores.fit(features, labels)
    tfidf = TfIdf.fit(features, min(vocabulary, _MOST_COEFFICIENTS // labels.n_outputs))
    return tfidf.stressed(features, labels) if layout.stressed else tfidf


@dataclass(frozen=True, eq=False)
class Nothing(Block):
    """A column of zeros for a fold with no usable feature: libraries refuse an empty matrix."""

    def apply(self, features: Features) -> Matrix:
        return np.zeros((len(features), 1), dtype=np.float32)
