"""Choosing the next trial: a varied opening, then the learners that the ensemble uses."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from ..learners.base import OPENING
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
# A learner that the ensemble does not use is given time as if it had this share of the weight.
_LEAST_SHARE = 0.03
_FRUITLESS_TRIALS_TO_HALVE = 5


@dataclass(frozen=True)
class Proposal:
    """`seconds` is how long it may take, or None when no clock is to be read."""

    config: Config
    seconds: float | None
    prunable: bool


class Scheduler:
    """`shares` gives the trials' parts in the ensemble that a history would make."""

    def __init__(
        self,
        plan: Plan,
        searches: Mapping[str, Search],
        problem: Problem,
        shares: Callable[[Sequence[Claim]], Mapping[Claim, float]],
    ) -> None:
        self._plan, self._searches, self._problem, self._shares = plan, searches, problem, shares
        opening: list[tuple[tuple[bool, float], Config]] = []
        self._later: dict[str, list[tuple[float, Config]]] = defaultdict(list)
        for name, search in searches.items():
            for place, start in enumerate(search.starts if plan.explore else ()):
                config, its_turn = search.config(start.point), plan.take_turns and not place
                if its_turn or start.order < OPENING or plan.sampler == "grid":
                    opening.append(((plan.take_turns and place > 0, start.order), config))
                else:
                    self._later[name].append((start.order, config))
        opening.sort(key=lambda entry: entry[0])
        first = [config for config in plan.first if self._takes(config)]
        self._opening = {config.key: config for config in (*first, *(each[1] for each in opening))}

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
        for key, config in self._opening.items():
            if key not in taken and config.learner in active:
                proposal = propose(config, prunable=False)
                if desperate or self._fits(proposal):
                    yield proposal
        if self._plan.explore and self._plan.sampler != "grid":
            for name in self._by_priority(active, history, taken, timed=left is not None):
                starts = (propose(each, prunable=False) for _, each in self._untried(name, taken))
                drawn = (propose(each, prunable=True) for each in self._draw(name, history, taken))
                yield from (each for each in chain(starts, drawn) if desperate or self._fits(each))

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

    def _untried(self, name: str, taken: set[str]) -> list[tuple[float, Config]]:
        return [(order, config) for order, config in self._later[name] if config.key not in taken]

    def _by_priority(
        self, learners: list[str], history: Sequence[Claim], taken: set[str], *, timed: bool
    ) -> list[str]:
        """Furthest behind first, where each is due the part of the time that it has of the weight.

        That fades with each of its trials since the last that became a member. A good start that
        it has yet to try counts as some weight, and more if it comes early.
        """
        if len(learners) < 2:
            return learners
        shares, now = self._shares(history), max((c.ended or c.started for c in history), default=0)
        due: dict[str, float] = defaultdict(lambda: _LEAST_SHARE)
        spent: dict[str, float] = defaultdict(float)
        fruitless: dict[str, int] = defaultdict(int)
        for claim in history:
            name = claim.config.learner
            due[name] += shares.get(claim, 0)
            spent[name] += (claim.ended or now + 1) - claim.started if timed else 1
            fruitless[name] = 0 if claim in shares else fruitless[name] + 1
        usual = sum(spent.values()) / max(len(history), 1)

        def lead(name: str) -> float:
            promise = max((1.5 / order for order, _ in self._untried(name, taken)), default=0)
            fading = 1 + fruitless[name] / _FRUITLESS_TRIALS_TO_HALVE
            return (spent[name] + usual) / (due[name] / fading + promise)

        return sorted(learners, key=lead)

    def _draw(self, name: str, history: Sequence[Claim], taken: set[str]) -> Iterator[Config]:
        search = self._searches[name]
        past = [claim for claim in history if claim.config.learner == name]
        seed = (self._plan.seed, name, len(history))
        points = draw_points(self._plan.sampler, search.space, past, self._problem.metric, seed)
        drawn = map(search.config, islice(points, _DRAWS))
        yield from (config for config in drawn if config.key not in taken)
        # In a small space a sampler keeps drawing what has been tried, while points remain.
        if grid_size(search.space) <= LARGEST_GRID:
            rest = map(search.config, grid_points(search.space))
            yield from islice((config for config in rest if config.key not in taken), _DRAWS)
