"""Users' own estimators and transformers, saved with skops."""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, Self

from ..problem.errors import StackyardError
from .packing import Packed

_LIBRARIES = frozenset({"sklearn", "numpy", "scipy", "pandas", "lightgbm", "xgboost", "catboost"})
_STANDARD_TYPES = frozenset(
    {"functools.partial", "collections.OrderedDict", "collections.defaultdict", "builtins.object"}
)


@dataclass(frozen=True, eq=False)
class Foreign(Packed):
    """A skops file. Loading it imports no module but the libraries and those the caller trusts."""

    data: bytes
    types: tuple[str, ...]

    @classmethod
    def of(cls, fitted: Any) -> Self:
        from skops.io import dumps, get_untrusted_types

        try:
            data = dumps(fitted)
        except Exception as error:
            raise StackyardError(
                f"{type(fitted).__name__} cannot be saved without pickle: {error}. Keep its fitted "
                "state in arrays, numbers and scikit-learn objects."
            ) from error
        types = tuple(get_untrusted_types(data=data))
        if unnamed := [name for name in types if name.endswith("<lambda>")]:
            raise StackyardError(
                f"{type(fitted).__name__} holds a lambda ({unnamed[0]}), which cannot be saved. "
                "Use a function defined at the top of a module."
            )
        saved = cls(data, types)
        vars(saved)["fitted"] = fitted
        return saved

    @property
    def modules(self) -> set[str]:
        """The modules that define the classes and functions in it."""
        return {name.rpartition(".")[0] for name in self.types if name not in _STANDARD_TYPES}

    @property
    def own_modules(self) -> set[str]:
        return {name for name in self.modules if name.partition(".")[0] not in _LIBRARIES}

    def admit(self, trusted: Collection[str]) -> None:
        """Refuse code that the user has neither imported nor named."""
        for module in sorted(self.own_modules):
            if module in trusted:
                import_module(module)
            elif module.partition(".")[0] in sys.stdlib_module_names or module not in sys.modules:
                raise StackyardError(
                    f"This model runs code from the module '{module}'. If you trust it, pass "
                    f"--plugin {module}, or import it before loading the model."
                )

    @cached_property
    def fitted(self) -> Any:
        from skops.io import loads

        self.admit(())
        try:
            return loads(self.data, trusted=list(self.types))
        except AttributeError as error:
            raise StackyardError(
                f"This model needs code that is no longer there: {error}. Put it back, or retrain."
            ) from error


def distributions(modules: Collection[str]) -> set[str]:
    """The installed distributions that provide `modules`."""
    from importlib.metadata import packages_distributions

    providers = packages_distributions() if modules else {}
    return {name for module in modules for name in providers.get(module.partition(".")[0], ())}
