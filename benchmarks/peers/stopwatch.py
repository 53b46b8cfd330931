"""How long a warm model takes to predict, measured alike for every contender."""

import statistics
import time
from collections.abc import Callable

import pandas as pd

_ROWS = 15


def milliseconds(predict: Callable[[pd.DataFrame], object], rows: pd.DataFrame) -> float:
    started = time.perf_counter()
    predict(rows)
    return 1000 * (time.perf_counter() - started)


def row_ms(predict: Callable[[pd.DataFrame], object], test: pd.DataFrame) -> float:
    """The median over a few rows, each alone. The first call only warms it up."""
    times = [milliseconds(predict, test[row : row + 1]) for row in range(_ROWS + 1)]
    return statistics.median(times[1:])
