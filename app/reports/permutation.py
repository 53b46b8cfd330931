"""What the score loses when a raw column is shuffled, on rows that the models never trained on."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..ensemble.auto import joined
from ..model.model import Model
from ..problem.columns import Kind
from ..problem.errors import StackyardError
from ..problem.features import Features
from ..problem.labels import Prediction, Rows
from ..problem.problem import Problem
from .association import explained_share, target_matrix
from .formats import brief, counted, signed
from .page import Grid, Panel, Section, bars
from .sampling import sample_rows

_MOST_COLUMNS = 120
_MOST_SHOWN = 20
_FEWEST_ROWS, _MOST_ROWS = 200, 20_000
_MOST_SHUFFLES = 5
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class Unseen:
    """Models, each with rows that it did not train on. `how` tells the reader which."""

    parts: Sequence[tuple[Model, Rows]]
    how: str


@dataclass(frozen=True, eq=False)
class Importance:
    """`losses` is shuffles by columns. Above 0, the score got worse."""

    names: Sequence[str]
    losses: NDArray[np.float64]
    n_columns: int
    n_rows: int
    how: str


@dataclass(frozen=True)
class _Place:
    """Where a raw column is in `Features`. A date fills several columns, shuffled together."""

    name: str
    block: str
    at: slice

    def of(self, features: Features) -> NDArray[Any]:
        block: NDArray[Any] = getattr(features, self.block)
        return block[:, self.at]


def fold_models(model: Model, problem: Problem) -> Unseen:
    """The blend of each fold's own models, with that fold's validation rows."""
    parts = []
    for at, split in enumerate(problem.folds.splits):
        if split.repeat == 0 and len(split.valid):
            members = tuple(replace(each, models=(each.models[at],)) for each in model.members)
            parts.append((replace(model, members=members), split.valid))
    return Unseen(parts, "validation rows, each predicted by the fold models that left it out")


def measure_importance(problem: Problem, unseen: Unseen, seconds: float) -> Importance:
    places = _screened(problem, list(_places(problem)))
    if not places:
        raise StackyardError("A sparse matrix has no named columns.")
    deadline, random = time.monotonic() + seconds, np.random.default_rng(0)
    affordable = seconds / _seconds_per_row(problem, unseen) / (len(places) + 1)
    available = sum(len(rows) for _, rows in unseen.parts)
    share = float(np.clip(affordable / 2, _FEWEST_ROWS, _MOST_ROWS)) / available
    parts = [
        (model, rows[sample_rows(len(rows), int(np.ceil(share * len(rows))))])
        for model, rows in unseen.parts
    ]
    labels = problem.labels.take(np.concatenate([rows for _, rows in parts]))
    inputs = [(model, problem.features.take(rows)) for model, rows in parts]

    def loss(predictions: Sequence[Prediction]) -> float:
        pooled = joined(list(predictions))
        return problem.metric.loss(problem.metric.score(labels, pooled.scores, pooled.decisions))

    baseline = loss([model.predict_features(features) for model, features in inputs])
    if not np.isfinite(baseline):
        raise StackyardError(f"{problem.metric.name} is undefined on the sampled rows.")
    losses: list[list[float]] = []
    ends = 0.0
    while len(losses) < _MOST_SHUFFLES and ends < deadline:
        began = time.monotonic()
        by_part = [_shuffled(model, features, places, random) for model, features in inputs]
        losses.append([loss(column) - baseline for column in zip(*by_part, strict=True)])
        ends = 2 * time.monotonic() - began
    names, n_columns = [place.name for place in places], len(problem.schema.columns)
    return Importance(names, np.array(losses), n_columns, len(labels), unseen.how)


def _places(problem: Problem) -> Iterator[_Place]:
    filled = {"numbers": 0, "categories": 0, "texts": 0}
    for column in problem.schema.columns:
        block = {Kind.CATEGORY: "categories", Kind.TEXT: "texts"}.get(column.kind, "numbers")
        start = filled[block]
        filled[block] += len(column.number_names) or 1
        yield _Place(column.name, block, slice(start, filled[block]))


def _screened(problem: Problem, places: list[_Place]) -> list[_Place]:
    """Of very many columns, the texts and those that say most about the target alone."""
    if len(places) <= _MOST_COLUMNS:
        return places
    rows = problem.folds.training[sample_rows(len(problem.folds.training), 2_000)]
    features, targets = problem.features.take(rows), target_matrix(problem.labels.take(rows))

    def promise(place: _Place) -> float:
        return 1 if place.block == "texts" else explained_share(place.of(features)[:, 0], targets)

    return sorted(places, key=promise, reverse=True)[:_MOST_COLUMNS]


def _seconds_per_row(problem: Problem, unseen: Unseen) -> float:
    model, rows = unseen.parts[0]
    model.predict_features(problem.features.take(rows[:1]))  # The first call loads the models.
    probe, began = problem.features.take(np.resize(rows, 2 * _FEWEST_ROWS)), time.perf_counter()
    model.predict_features(probe)
    return (time.perf_counter() - began) / len(probe)


def _shuffled(
    model: Model, features: Features, places: Sequence[_Place], random: np.random.Generator
) -> Iterator[Prediction]:
    """A prediction for each place. Copies are predicted together, since each call has a cost."""
    size = len(features)
    width = features.numbers.shape[1] + len(features.levels) + len(model.schema.classes)
    at_once = max(_CELLS_AT_ONCE // (size * (width + 20)), 1)
    for start in range(0, len(places), at_once):
        batch = places[start : start + at_once]
        copies = features.take(np.tile(np.arange(size), len(batch)))
        spans = [slice(at * size, (at + 1) * size) for at in range(len(batch))]
        for place, span in zip(batch, spans, strict=True):
            place.of(copies)[span] = place.of(features)[random.permutation(size)]
        predicted = model.predict_features(copies)
        yield from (Prediction(predicted.scores[s], predicted.decisions[s]) for s in spans)


def importance_section(importance: Importance, metric: str) -> Section:
    losses, means = importance.losses, importance.losses.mean(axis=0)
    order = np.argsort(-means, kind="stable")[:_MOST_SHOWN]
    lengths = bars(means[order].tolist(), [brief(means[at], 2) for at in order])
    rows = [
        (
            importance.names[at],
            bar,
            f"{signed(losses[:, at].min())} to {signed(losses[:, at].max())}",
        )
        for at, bar in zip(order, lengths, strict=True)
    ]
    headers = ("Column", f"Worsens {metric} by", ">Range over shuffles")[
        : 3 if len(losses) > 1 else 2
    ]
    caption = (
        f"The mean of {counted(len(losses), 'shuffle')}, on {importance.n_rows:,} "
        f"{importance.how}. Columns that carry the same information hide each other's importance."
    )
    if len(importance.names) < importance.n_columns:
        caption += (
            f" Only the {len(importance.names)} of {importance.n_columns:,} columns that say most "
            "about the target on their own were shuffled."
        )
    if len(order) < len(means):
        caption += f" The top {len(order)} of {len(means)} are shown."
    grid = Grid(headers, [row[: len(headers)] for row in rows])
    panel = Panel("Permutation importance", caption, grid, span=6)
    lead = "How much worse the score gets when one column's values are shuffled."
    return Section("Which columns matter", lead, [panel])
