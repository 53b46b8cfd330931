"""One learner's search: its space, and the configurations it tries before sampling."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Self

from ..learners.base import Learner, Start
from ..learners.catalogue import get_learner
from ..learners.config import Config
from ..learners.space import VIEW, Params, Space
from ..problem.errors import StackyardError
from ..problem.problem import Problem
from .plan import Plan
from .spaces import grid_points, grid_size, parse_space, part_inside

LARGEST_GRID = 100_000


def find_learner(name: str, plugins: Mapping[str, object]) -> Learner:
    """A plug-in that the user gave this process, or else an installed learner."""
    for plugin in plugins.values():
        for each in vars(plugin).values() if isinstance(plugin, ModuleType) else [plugin]:
            if isinstance(each, Learner) and each.name == name:
                return each
    return get_learner(name)


@dataclass(frozen=True, eq=False)
class Search:
    """`exact` is set where the user chose the parameters, which are then never adapted."""

    learner: Learner
    space: Space
    starts: tuple[Start, ...]
    exact: bool
    seed: int

    @classmethod
    def of(cls, learner: Learner, plan: Plan, problem: Problem) -> Self:
        name = learner.name
        written, fixed = plan.spaces.get(name), plan.fixed.get(name, {})
        learner.check_params(problem, [*(written or {}), *fixed])
        pinned = parse_space(fixed, f"fixed.{name}")
        if grid_size(pinned) > 1:
            raise StackyardError(f"fixed.{name} takes single values. Put ranges in space.{name}.")
        own = learner.space(problem) if written is None else parse_space(written, f"space.{name}")
        space = {**own, **pinned}
        if plan.sampler == "grid":
            starts = _grid(name, space)
        elif written is None:
            point = next(grid_points(pinned))
            starts = [
                Start({**each.point, **point}, each.order) for each in learner.starts(problem)
            ]
        else:
            starts = []
        exact = written is not None or bool(fixed) or plan.sampler == "grid"
        return cls(learner, space, tuple(starts), exact, plan.seed)

    def config(self, point: Params) -> Config:
        return Config.from_point(self.learner.name, point, self.seed)

    def allows(self, config: Config) -> bool:
        """Whether a configuration from elsewhere respects this table and the user's choices."""
        inside = part_inside(self.space, config.point)
        if self.exact:
            return inside.keys() == self.space.keys() and self.config(inside).key == config.key
        return config.view is None or VIEW in inside


def _grid(name: str, space: Space) -> list[Start]:
    if grid_size(space) > LARGEST_GRID:
        raise StackyardError(
            f"--sampler grid needs lists of values for {name}, with at most {LARGEST_GRID:,} "
            f"combinations. Give them under [space.{name}] in stackyard.toml."
        )
    return [Start(point, order) for order, point in enumerate(grid_points(space))]
