"""What the benchmarks share: a synthetic table, timed commands, and Markdown tables."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

STACKYARD = (sys.executable, "-P", "-m", "stackyard")

# A benchmark works in workspaces of its own, even where these point at a team's servers.
for _name in ("STACKYARD_STORAGE", "STACKYARD_WORKSPACE", "MLFLOW_TRACKING_URI"):
    os.environ.pop(_name, None)


def synthetic_table(
    n_rows: int, n_columns: int = 20, n_classes: int = 2, seed: int = 0
) -> pd.DataFrame:
    """A fifth of the columns are categories, of 3 to 500 levels. The target is `y`."""
    random, n_categories = np.random.default_rng(seed), n_columns // 5
    rows = pd.DataFrame(random.normal(size=(n_rows, n_columns - n_categories)).round(4))
    rows = rows.add_prefix("x")
    codes = random.integers(np.resize([50, 3, 10, 500], n_categories), size=(n_rows, n_categories))
    signal = rows["x0"] * rows["x1"] + np.sin(2 * rows["x2"]) + rows["x3"] + np.cos(codes[:, 0])
    y = pd.qcut(signal + random.logistic(size=n_rows), n_classes, labels=False)
    return pd.concat(
        [rows, "k" + pd.DataFrame(codes).add_prefix("c").astype(str), y.rename("y")], axis=1
    )


def timed(command: Sequence[object], folder: Path, code: int = 0) -> tuple[float, str]:
    """The whole process's wall time, and what it printed."""
    started = time.perf_counter()
    done = subprocess.run(
        [str(word) for word in command], cwd=folder, capture_output=True, text=True
    )
    if done.returncode != code:
        raise RuntimeError(f"{command} ended with {done.returncode}:\n{done.stderr[-2000:]}")
    return time.perf_counter() - started, done.stdout


def stackyard(folder: Path, *arguments: object) -> tuple[float, Any]:
    seconds, printed = timed([*STACKYARD, *arguments, "--json"], folder)
    return seconds, json.loads(printed)


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*")) / 1e6


def print_row(cells: Iterable[object], *, header: bool = False) -> None:
    texts = [f"{cell:.5g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)
    if header:
        print("|" + " --- |" * len(texts))
