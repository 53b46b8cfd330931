"""The top of a report: the honest score, the gain, and what was registered."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from ..ensemble.pool import Step, Tried
from ..tracking.registry import Version
from .formats import counted, number, signed
from .page import Card


@dataclass(frozen=True)
class Share:
    """A member. `weight` is None in a non-linear stack."""

    name: str
    run_id: str
    weight: float | None
    score: float
    config: str | None


@dataclass(frozen=True)
class Answer:
    """A registered ensemble, as its run recorded it."""

    version: Version
    members: tuple[Share, ...]
    methods_tried: tuple[Tried, ...]
    steps: tuple[Step, ...]
    metric: str
    score: float
    interval: tuple[float, float]
    best_single: float
    gain: float
    gain_interval: tuple[float, float]
    scored_on: str
    cross_fitted_score: float
    fitted_score: float
    method: str
    latency_ms: float
    notes: tuple[str, ...]

    @classmethod
    def of(cls, record: Mapping[str, Any], version: Version) -> Self:
        parts = {
            name: tuple(
                kind(**{part.name: each[part.name] for part in fields(kind)})
                for each in record[name]
            )
            for name, kind in (("members", Share), ("methods_tried", Tried), ("steps", Step))
        }
        whole = {**record, **parts, "version": version}
        return cls(**{part.name: whole[part.name] for part in fields(cls)})

    @property
    def on_holdout(self) -> bool:
        return self.scored_on == "holdout"

    @property
    def verdict(self) -> str:
        rows = "held-out rows" if self.on_holdout else "rows that it was not fitted on"
        scores = f"scores {self.metric} {number(self.score)} on {rows}"
        if len(self.members) == 1:
            return f"The registered model is {self.members[0].name} alone. It {scores}."
        low, high = self.gain_interval
        if low > 0:
            judgement = "It beats the best single model by more than noise."
        elif high < 0:
            judgement = "It loses to the best single model by more than noise."
        elif self.gain == 0:
            judgement = "It is level with the best single model."
        else:
            side = "ahead of" if self.gain > 0 else "behind"
            judgement = f"It is {side} the best single model, but within noise."
        return f"The ensemble of {len(self.members)} models {scores}. {judgement}"

    def cards(self, greater_is_better: bool) -> list[Card]:
        (low, high), (least, most) = self.interval, self.gain_interval
        aliases = "".join(f" @{alias}" for alias in self.version.aliases)
        return [
            Card(
                f"{self.metric}, {self.scored_on}",
                number(self.score),
                f"95% interval {number(low)} to {number(high)}; {better(greater_is_better)}",
            ),
            Card(
                "Gain over the best single model",
                signed(self.gain),
                f"95% interval {signed(least)} to {signed(most)}; that model scores "
                f"{number(self.best_single)}",
            ),
            Card(
                f"Registered{aliases and ', now' + aliases}",
                f"Version {self.version.number}",
                f"{self.version.uri}: {self.method} of {counted(len(self.members), 'member')}, "
                f"about {self.latency_ms:,.1f} ms for one row",
            ),
        ]

    @property
    def caveat(self) -> str:
        if self.on_holdout:
            return (
                "The held-out rows trained nothing and chose nothing. On the other rows the "
                f"cross-fitted score is {number(self.cross_fitted_score)}."
            )
        return (
            "Cross-fitted: each fold is scored by members and weights chosen without it. So is the "
            "best single model, which may therefore score worse than the top of the leaderboard. "
            f"On the rows that fitted it, the ensemble would score {number(self.fitted_score)}. "
            "Tuning saw every row, which leaves a little optimism; --holdout removes it."
        )


def better(greater_is_better: bool) -> str:
    return f"{'higher' if greater_is_better else 'lower'} is better"
