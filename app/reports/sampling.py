"""Taking no more rows than a chart needs, and saying so."""

import numpy as np

from ..problem.labels import Rows


def sample_rows(count: int, most: int) -> Rows:
    """Ascending positions, the same on every call."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def rows_used(used: int, count: int) -> str:
    return f"all {count:,} rows" if used >= count else f"a random {used:,} of {count:,} rows"
