"""Time `stackyard profile` on 100,000 rows by 23 columns, against limits of 10 s and 5 MB.

python benchmarks/profile_speed.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 100_000
REPEATS = 3
MOST_SECONDS, MOST_MEGABYTES = 10, 5


def make_table(rows: int, seed: int) -> pd.DataFrame:
    """An id, 18 correlated and mostly skewed numbers, two categories, a date and a target."""
    random = np.random.default_rng(seed)
    hidden = random.normal(size=(rows, 4))
    values = hidden @ np.random.default_rng(0).normal(size=(4, 18)) / 2
    values += random.normal(size=values.shape) / 2
    values[:, :12] = np.exp(values[:, :12] + 2)
    values[:, :6] = values[:, :6].round()
    values[random.random(values.shape) < 0.01] = np.nan
    table = pd.DataFrame(values.round(4)).add_prefix("x")
    table.insert(0, "id", np.arange(rows) + seed * rows)
    table["plan"] = random.choice(["basic", "plus", "pro"], rows)
    table["town"] = [f"town_{number}" for number in random.zipf(1.5, rows) % 2_000]
    table["joined"] = np.datetime64("2020-01-01") + random.integers(0, 1_500, rows)
    table["target"] = (hidden[:, 0] + random.logistic(size=rows) > 1).astype(int)
    return table


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_table(ROWS, 0).to_csv(folder / "train.csv", index=False)
        make_table(ROWS // 2, 1).drop(columns="target").to_csv(folder / "test.csv", index=False)
        command = [sys.executable, "-m", "stackyard", "profile", "train.csv", "--target", "target"]
        within_limits = True
        for label, more in (("alone", []), ("with 50,000 test rows", ["--test", "test.csv"])):
            times = []
            for _ in range(REPEATS):
                began = time.perf_counter()
                subprocess.run([*command, *more], cwd=folder, check=True, capture_output=True)
                times.append(time.perf_counter() - began)
            seconds, megabytes = np.median(times), (folder / "profile.html").stat().st_size / 1e6
            print(f"{label}: {seconds:.1f} s (median of {REPEATS}), {megabytes:.2f} MB")
            within_limits &= bool(seconds < MOST_SECONDS and megabytes < MOST_MEGABYTES)
    return 0 if within_limits else 1


if __name__ == "__main__":
    sys.exit(main())
