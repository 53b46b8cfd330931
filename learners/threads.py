"""Holding BLAS and OpenMP to a trial's threads, and spreading a prediction over the cores."""

import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, lru_cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# The limit is the whole process's, so two callers at once would restore it wrongly.
_one_caller = threading.Lock()


def limited_threads(threads: int) -> AbstractContextManager[Any]:
    limit: AbstractContextManager[Any] = _controller(len(sys.modules)).limit(limits=threads)
    return limit


def on_all_cores(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Like `map`. One thread for each core, and none of the libraries' own."""
    with _one_caller, limited_threads(1), ThreadPoolExecutor(usable_cores()) as threads:
        return list(threads.map(function, items))


@cache
def usable_cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


@lru_cache(maxsize=1)
def _controller(imported_modules: int) -> Any:
    """Finding the thread pools is slow, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
