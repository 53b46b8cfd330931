"""Wall time of every command, and of the Python entry points, on a small and a large table."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from harness import STACKYARD, megabytes, print_row, synthetic_table, timed

import stackyard

COMMANDS = (
    "init train.csv --target y --file unused.toml",
    "profile train.csv --target y --out profile.html",
    "run train.csv --target y --time {seconds} --test test.csv --out p.csv",
    "status",
    "leaderboard",
    "ensemble",
    "ensemble --compare",
    "folds --out folds.csv",
    "export --out exported",
    "import {first_oof} --as outside",
    "blend {oof} --truth train.csv --target y --out blend.csv",
    "versions",
    "promote --version 1",
    "predict test.csv --out again.csv",
    "report --out report.html",
    "gc",
)


def seconds_of(action: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def measure(n_rows: int, seconds: float, folder: Path) -> dict[str, str]:
    test = synthetic_table(n_rows // 4, seed=1).drop(columns="y")
    synthetic_table(n_rows).to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    found = {}
    for template in COMMANDS:
        oof = sorted(str(path.relative_to(folder)) for path in folder.glob("exported/oof_*"))
        words = template.format(seconds=seconds, oof=" ".join(oof), first_oof=[*oof, ""][0]).split()
        name = " ".join(words[:2] if "--compare" in words else words[:1])
        found[f"`{name}`"] = f"{timed([*STACKYARD, *words], folder)[0]:.1f} s"
    with chdir(folder):
        found["`stackyard.folds`"] = f"{seconds_of(stackyard.folds, 3):.2f} s"
        found["`stackyard.load`"] = f"{seconds_of(stackyard.load, 3):.2f} s"
        model, row = stackyard.load(), test[:1]
    found["`predict`, one row"] = f"{1000 * seconds_of(lambda: model.predict(row), 51):.1f} ms"
    found["`predict`, the test rows"] = f"{seconds_of(lambda: model.predict(test), 3):.2f} s"
    size = megabytes(folder / ".stackyard")
    return found | {"Members": str(len(model.members)), "Workspace": f"{size:.0f} MB"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 200_000])
    parser.add_argument("--seconds", type=float, default=30)
    arguments = parser.parse_args()
    columns = []
    for n_rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(measure(n_rows, arguments.seconds, Path(folder)))
    print_row(["", *(f"{n_rows:,} rows" for n_rows in arguments.rows)], header=True)
    for name in columns[0]:
        print_row([name, *(column[name] for column in columns)])


if __name__ == "__main__":
    main()
