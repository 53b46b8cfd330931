"""Choosing the next trial: the portfolio first, then whichever learner has earned it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from ..learners.config import Config
from ..problem.problem import Problem
from .claims import Claim, State
from .ledger import Budget
from .plan import Plan
from .sampling import draw_points
from .searches import LARGEST_GRID, Search
from .spaces import grid_points, grid_size

_FAILURES_BEFORE_RETIRING = 3
_DRAWS = 8
# No one trial may crowd out the variety that an ensemble lives on.
_LARGEST_SHARE_OF_TIME = 0.3
# A trial that has to be cut to less than this share of itself is seldom worth keeping.
_SMALLEST_USEFUL_CUT = 0.3


@dataclass(frozen=True)
class Proposal:
    """`seconds` is how long it may take, or None when no clock is to be read."""

    config: Config
    seconds: float | None
    prunable: bool


class Scheduler:
    def __init__(self, plan: Plan, searches: Mapping[str, Search], problem: Problem) -> None:
        self._plan, self._searches, self._problem = plan, searches, problem
        first = [config for config in plan.first if self._takes(config)]
        starts = [
            ((plan.take_turns and place > 0, start.order), search.config(start.point))
            for search in searches.values()
            for place, start in enumerate(search.starts if plan.explore else ())
        ]
        starts.sort(key=lambda entry: entry[0])
        self._portfolio = {config.key: config for config in (*first, *(each[1] for each in starts))}

    def proposals(
        self, budget: Budget, history: Sequence[Claim], left: float | None
    ) -> Iterator[Proposal]:
        """Untried configurations, best first. Another worker may win any of them."""
        latest = {claim.key: claim for claim in history}
        taken = {key for key, claim in latest.items() if not claim.reopens_in(budget.id)}
        allowed = self._time_allowed(budget, history, left)
        active = self._active_learners(budget, history)

        def propose(config: Config, *, prunable: bool) -> Proposal:
            exact = self._searches[config.learner].exact or not self._plan.explore
            return Proposal(config, left if exact else allowed, prunable)

        for claim in latest.values():
            if claim.state in (State.KILLED, State.STOPPED) and self._takes(claim.config):
                yield propose(claim.config, prunable=False)
        # With nothing to show yet, even a trial that looks too long is worth attempting.
        desperate = not any(claim.state in (State.COMPLETE, State.RUNNING) for claim in history)
        for key, config in self._portfolio.items():
            if key not in taken and config.learner in active:
                proposal = propose(config, prunable=False)
                if desperate or self._fits(proposal):
                    yield proposal
        if self._plan.explore and self._plan.sampler != "grid":
            for learner in self._by_priority(active, history, timed=left is not None):
                for config in self._draw(self._searches[learner], history, taken):
                    proposal = propose(config, prunable=True)
                    if desperate or self._fits(proposal):
                        yield proposal

    def _takes(self, config: Config) -> bool:
        search = self._searches.get(config.learner)
        if not self._plan.explore:
            return config in self._plan.first
        return search is not None and search.allows(config)

    def _time_allowed(
        self, budget: Budget, history: Sequence[Claim], left: float | None
    ) -> float | None:
        if left is None or budget.seconds is None:
            return None
        states = {claim.state for claim in history}
        if State.LATE in states and State.COMPLETE not in states:
            return left
        return min(left, _LARGEST_SHARE_OF_TIME * budget.seconds)

    def _fits(self, proposal: Proposal) -> bool:
        if proposal.seconds is None:
            return True
        learner = self._searches[proposal.config.learner].learner
        estimate = learner.estimate_seconds(self._problem, proposal.config)
        return _SMALLEST_USEFUL_CUT * estimate <= proposal.seconds

    def _active_learners(self, budget: Budget, history: Sequence[Claim]) -> list[str]:
        """All but those that only fail. A grid's points each get their turn regardless."""
        failures = Counter(
            claim.config.learner
            for claim in history
            if claim.budget == budget.id and claim.state is State.FAILED
        )
        proven = {claim.config.learner for claim in history if claim.state is State.COMPLETE}
        return [
            name
            for name in self._searches
            if name in proven
            or failures[name] < _FAILURES_BEFORE_RETIRING
            or self._plan.sampler == "grid"
        ]

    def _by_priority(
        self, learners: list[str], history: Sequence[Claim], *, timed: bool
    ) -> list[str]:
        """Furthest behind its share first, where better learners have larger shares."""
        best: dict[str, float] = defaultdict(lambda: math.inf)
        spent: dict[str, float] = defaultdict(float)
        for claim in history:
            learner = claim.config.learner
            if result := claim.outcome.result:
                best[learner] = min(best[learner], self._problem.metric.loss(result.score))
            spent[learner] += (claim.ended or claim.started + 1) - claim.started if timed else 1
        ranked = sorted(learners, key=best.__getitem__)
        return sorted(ranked, key=lambda name: spent[name] * (ranked.index(name) + 1))

    def _draw(self, search: Search, history: Sequence[Claim], taken: set[str]) -> Iterator[Config]:
        name = search.learner.name
        past = [claim for claim in history if claim.config.learner == name]
        seed = (self._plan.seed, name, len(history))
        points = draw_points(self._plan.sampler, search.space, past, self._problem.metric, seed)
        drawn = map(search.config, islice(points, _DRAWS))
        yield from (config for config in drawn if config.key not in taken)
        # In a small space a sampler keeps drawing what has been tried, while points remain.
        if grid_size(search.space) <= LARGEST_GRID:
            rest = map(search.config, grid_points(search.space))
            yield from islice((config for config in rest if config.key not in taken), _DRAWS)
