"""Store a small workspace, with a model of every learner, for later releases to open.

Run it once for each new format, and never again for an old one:

    python tests/stored/make_workspace.py tests/stored/format-2.tar.xz
"""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from stackyard.learners.catalogue import LEARNER_NAMES


def table(n_rows, seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": random.normal(size=n_rows).round(3)})
    rows["plan"] = random.choice(["basic", "plus", "pro"], n_rows)
    rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        random.integers(300, size=n_rows), "D"
    )
    words = ["late", "cold", "fine", "good", "slow", "warm", "fresh", "plain"]
    rows["note"] = [" ".join(random.choice(words, 6)) for _ in range(n_rows)]
    rows["y"] = np.where(rows["x"] + random.normal(size=n_rows) > 0, "yes", "no")
    return rows


def main(archive):
    with tempfile.TemporaryDirectory(prefix="stored-") as name:
        folder = Path(name)
        table(60, 0).to_csv(folder / "orders.csv", index=False)
        table(8, 1).drop(columns="y").to_csv(folder / "new.csv", index=False)
        run = f"run orders.csv --target y --folds 2 --workers 1 --trials {len(LEARNER_NAMES)}"
        run += " --method mean --test new.csv --out expected.csv"
        subprocess.run([sys.executable, "-m", "stackyard", *run.split()], cwd=folder, check=True)
        with tarfile.open(archive, "w:xz") as stored:
            stored.add(folder, ".", filter=anonymous)


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    main(sys.argv[1])
