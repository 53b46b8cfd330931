"""What a worker keeps between trials: token counts, folds' views and binned data."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from ..problem.problem import Problem

T = TypeVar("T")

_MOST_BYTES = 400_000_000


class Cache:
    """Forgets what was used longest ago once it holds more than `most_bytes`."""

    def __init__(self, most_bytes: int = _MOST_BYTES) -> None:
        self._most_bytes = most_bytes
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._kept: dict[Hashable, Any] = {}
        self.bytes = 0

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        """Like `get`, for a value that is never forgotten."""
        if key not in self._kept:
            self._kept[key] = make()
        value: T = self._kept[key]
        return value

    def get(self, key: Hashable, make: Callable[[], T], size: Callable[[T], int]) -> T:
        value: T
        if key in self._entries:
            self._entries.move_to_end(key)
            value = self._entries[key][0]
            return value
        value = make()
        # One huge entry would push out many that are each dearer to make again.
        if (taken := size(value)) <= self._most_bytes // 3:
            self._entries[key] = (value, taken)
            self.bytes += taken
            while self.bytes > self._most_bytes:
                self.bytes -= self._entries.popitem(last=False)[1][1]
        return value


_local = threading.local()


def cache_of(problem: Problem) -> Cache:
    """This thread's cache, which lasts until the problem is dropped or another is trained on."""
    if problem not in getattr(_local, "caches", ()):
        _local.caches = WeakKeyDictionary({problem: Cache()})
    cache: Cache = _local.caches[problem]
    return cache
