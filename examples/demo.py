"""Tune, ensemble, register and predict on the handwritten digits that scikit-learn bundles.

The data is from Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak (UCI).
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

FOLDER = Path("build", "demo")
PROGRAM = Path(sys.executable).with_name("stackyard")


def stackyard(*arguments: str) -> None:
    print(f"\n$ {shlex.join(['stackyard', *arguments])}", flush=True)
    if code := subprocess.run([PROGRAM, *arguments], cwd=FOLDER).returncode:
        sys.exit(code)


def main() -> None:
    # The demo keeps to its own folder, even where these point at a team's servers.
    for name in ("STACKYARD_STORAGE", "STACKYARD_WORKSPACE", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)
    table = load_digits(as_frame=True).frame.rename(columns={"target": "digit"})
    train, new = train_test_split(table, test_size=0.2, random_state=0, stratify=table["digit"])
    FOLDER.mkdir(parents=True, exist_ok=True)
    train.to_csv(FOLDER / "digits.csv", index=False)
    new.drop(columns="digit").to_csv(FOLDER / "new.csv", index=False)

    stackyard("run", "digits.csv", "--target", "digit", "--folds", "5", "--time", "40s")
    stackyard("leaderboard", "--top", "8")
    stackyard("predict", "new.csv", "--out", "predictions.csv")
    print(
        f"\nTo browse the runs in the MLflow UI:\n  cd {FOLDER} && {shlex.quote(str(PROGRAM))} ui"
    )


if __name__ == "__main__":
    main()
