"""Time and peak memory of each stage as rows, columns, classes and trials grow tenfold."""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from harness import STACKYARD, megabytes, print_row, synthetic_table

BASE = {"n_rows": 8000, "n_columns": 20, "n_classes": 3}
LEARNERS = "lightgbm,mlp,gaussian_process,linear"
STAGES = {
    "`tune`": f"tune train.csv --target y --trials 4 --learners {LEARNERS}",
    "`ensemble`": "ensemble",
    "`predict`": "predict train.csv --out p.csv",
}
# A grid is never pruned, so each trial is complete and a candidate for the ensemble.
QUICK_TRIALS = "tune train.csv --target y --sampler grid --folds 2 --trials"


def watched(command: str, folder: Path) -> tuple[float, float]:
    """Seconds, and the peak gigabytes of all its processes, with shared pages counted once."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen(
            [*STACKYARD, *command.split()], cwd=folder, stdout=output, stderr=subprocess.STDOUT
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                family = (process, *process.children(recursive=True))
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
            with suppress(psutil.TimeoutExpired):
                process.wait(min(0.1 + (time.perf_counter() - started) / 50, 0.5))
        if process.wait():
            output.seek(0)
            raise RuntimeError(f"{command} failed: {output.read()[-2000:]!r}")
    return time.perf_counter() - started, peak / 1e9


def cells(costs: Sequence[tuple[float, float]]) -> list[str]:
    return [f"{seconds:.1f} s, {gigabytes:.2f} GB" for seconds, gigabytes in costs]


def shapes(folder: Path) -> None:
    print_row(["Rows, columns, classes", *STAGES], header=True)
    for shape in (BASE, *(BASE | {name: 10 * size} for name, size in BASE.items())):
        here = Path(tempfile.mkdtemp(dir=folder))
        synthetic_table(**shape).to_csv(here / "train.csv", index=False)
        costs = [watched(command, here) for command in STAGES.values()]
        print_row([" x ".join(f"{size:,}" for size in shape.values()), *cells(costs)])


def trials(folder: Path) -> None:
    commands, done = ("status", "leaderboard", "ensemble"), 0
    synthetic_table(500, 10).to_csv(folder / "train.csv", index=False)
    grid = np.random.default_rng(0).permutation(np.geomspace(1e-3, 10, 5000))
    (folder / "stackyard.toml").write_text(f"[space.linear]\nC = {grid.tolist()}\n")
    print_row(["Trials", "`tune`, for the new ones", *(f"`{c}`" for c in commands)], header=True)
    for total in (500, 5000):
        costs = [watched(each, folder) for each in (f"{QUICK_TRIALS} {total - done}", *commands)]
        print_row([f"{total:,}", *cells(costs)])
        done = total


def million(folder: Path) -> None:
    synthetic_table(1_000_000, 50).to_csv(folder / "train.csv", index=False)
    cost = watched("run train.csv --target y --time 10m", folder)
    size = megabytes(folder / ".stackyard")
    print(f"1,000,000 rows by 50 columns: {cells([cost])[0]}, a workspace of {size:.0f} MB.")
    subprocess.run([*STACKYARD, "versions"], cwd=folder, check=True)


def main() -> None:
    parts = {part.__name__: part for part in (shapes, trials, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
        print()


if __name__ == "__main__":
    main()
