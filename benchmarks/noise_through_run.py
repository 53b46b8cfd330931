"""The AUC that `run` reports when the labels are pure noise. An honest one is near 0.5."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_row, stackyard


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--trials", type=int, default=20)
    arguments = parser.parse_args()
    print_row(["Run", "Reported AUC, mean ± standard error", "Fitted AUC"], header=True)
    for name, options in {"`run`": [], "`run --holdout 0.2`": ["--holdout", 0.2]}.items():
        reported, fitted = [], []
        for seed in range(arguments.seeds):
            random = np.random.default_rng(seed)
            table = pd.DataFrame(random.normal(size=(arguments.rows, 10))).add_prefix("x")
            table["y"] = random.integers(2, size=arguments.rows)
            with tempfile.TemporaryDirectory() as folder:
                table.to_csv(Path(folder, "noise.csv"), index=False)
                command = ["run", "noise.csv", "--target", "y", "--no-register", "--seed", seed]
                _, summary = stackyard(
                    Path(folder), *command, "--trials", arguments.trials, *options
                )
            reported.append(summary["score"])
            fitted.append(summary["fitted_score"])
        error = np.std(reported, ddof=1) / np.sqrt(len(reported))
        print_row([name, f"{np.mean(reported):.3f} ± {error:.3f}", f"{np.mean(fitted):.3f}"])


if __name__ == "__main__":
    main()
