"""Wall time of every command, and of the Python entry points, on a small and a large table."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from contenders import rest_ms
from harness import STACKYARD, megabytes, print_row, synthetic_table, timed
from scipy.special import expit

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


def commands(seconds: float, folder: Path) -> Iterator[tuple[str, str]]:
    for template in COMMANDS:
        oof = sorted(str(path.relative_to(folder)) for path in folder.glob("exported/oof_*"))
        words = template.format(seconds=seconds, oof=" ".join(oof), first_oof=[*oof, ""][0]).split()
        name = " ".join(words[:2] if "--compare" in words else words[:1])
        yield f"`{name}`", f"{timed([*STACKYARD, *words], folder)[0]:.1f} s"
    yield "Workspace", f"{megabytes(folder / '.stackyard'):.0f} MB"


def functions(train: pd.DataFrame, test: pd.DataFrame) -> Iterator[tuple[str, str]]:
    noise = np.random.default_rng(0).normal(size=(len(train), 6))
    oof = pd.DataFrame(expit(train[["y"]].to_numpy() - 0.5 + noise)).add_prefix("model")
    model, row = stackyard.load(), test[:1]
    actions = {
        "`stackyard.folds`": stackyard.folds,
        "`stackyard.log_oof`": lambda: stackyard.log_oof(
            "train", "noisy", oof["model0"].to_numpy()
        ),
        "`stackyard.blend`, 6 models": lambda: stackyard.blend(oof, train["y"]),
        "`stackyard.load`": stackyard.load,
        "`predict`, the test rows": lambda: model.predict(test),
    }
    for name, action in actions.items():
        yield name, f"{seconds_of(action, 3):.2f} s"
    yield "`predict`, one row", f"{1000 * seconds_of(lambda: model.predict(row), 51):.1f} ms"
    yield "`serve`, one row", f"{rest_ms(Path.cwd(), test):.1f} ms"
    yield "Members", str(len(model.members))


def estimators(
    train: pd.DataFrame, test: pd.DataFrame, seconds: float
) -> Iterator[tuple[str, str]]:
    X, y = train.drop(columns="y"), train["y"]
    for kind, target in (
        (stackyard.StackyardClassifier, y),
        (stackyard.StackyardRegressor, y + X["x4"]),
    ):
        model = kind(time=f"{seconds}s")
        yield f"`{kind.__name__}.fit`", f"{seconds_of(partial(model.fit, X, target)):.1f} s"
        yield f"`{kind.__name__}.predict`", f"{seconds_of(partial(model.predict, test), 3):.2f} s"


def measure(n_rows: int, seconds: float, folder: Path) -> dict[str, str]:
    train, test = synthetic_table(n_rows), synthetic_table(n_rows // 4, seed=1).drop(columns="y")
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    with chdir(folder):
        return dict(
            chain(
                commands(seconds, folder), functions(train, test), estimators(train, test, seconds)
            )
        )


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
