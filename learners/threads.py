"""Holding BLAS and OpenMP to a trial's threads."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any


def limited_threads(threads: int) -> AbstractContextManager[Any]:
    limit: AbstractContextManager[Any] = _controller(len(sys.modules)).limit(limits=threads)
    return limit


@lru_cache(maxsize=1)
def _controller(imported_modules: int) -> Any:
    """Finding the thread pools is slow, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
