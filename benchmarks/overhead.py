"""How soon the program answers, and how much of workers' time goes to fitting and predicting."""

import statistics
import tempfile
import time
from pathlib import Path

from harness import STACKYARD, print_row, stackyard, timed
from index import DataSet, data_sets, parser_for

from stackyard.tracking.environment import quiet_mlflow

WORKERS = 2


def refusals(data: DataSet, folder: Path) -> None:
    table, target = data.read(), data.targets[0]
    table.assign(**{target: 1}).to_csv(folder / "constant.csv", index=False)
    helps = [timed([*STACKYARD, "--help"], folder)[0] for _ in range(9)]
    print_row(["`--help`, median of 9", f"{statistics.median(helps):.2f} s"])
    for name, options in {
        "a missing file": ["absent.csv", "--target", target],
        "a misspelt target": [data.path, "--target", target[:-1]],
        "a target with one value": ["constant.csv", "--target", target],
        "an unknown metric": [data.path, "--target", target, "--metric", "acu"],
    }.items():
        seconds, _ = timed([*STACKYARD, "run", *options], folder, code=2)
        print_row([f"Refusing {name}", f"{seconds:.2f} s"])


def utilisation(data: DataSet, folder: Path, limit: float) -> None:
    from mlflow import MlflowClient

    began = time.time()
    options = [*data.target_options, "--time", limit, "--workers", WORKERS]
    seconds, summary = stackyard(folder, "run", data.path, *options)
    client = MlflowClient(summary["tracking_uri"])
    experiment = client.get_experiment_by_name(summary["name"]).experiment_id
    runs = client.search_runs([experiment], "tags.`stackyard.kind` = 'trial'")
    first = min(run.info.start_time for run in runs) / 1000
    last = max(run.info.end_time for run in runs) / 1000
    busy = sum(
        run.data.metrics.get(key, 0) for run in runs for key in ("fit_seconds", "predict_seconds")
    )
    print_row([f"`run --time {limit:g}s`, {len(runs)} trials", f"{seconds:.1f} s"])
    print_row(["The first trial starts after", f"{first - began:.1f} s"])
    print_row(["After the last trial", f"{began + seconds - last:.1f} s"])
    share = busy / (WORKERS * (last - first))
    print_row(["Workers fitting and predicting, first trial to last", f"{share:.1%}"])
    print_row(["The same, of the whole command", f"{busy / (WORKERS * seconds):.1%}"])


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--set", default="adult")
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    (data,) = data_sets(arguments.datasets, [arguments.set])
    print_row(["What", "Measured"], header=True)
    with tempfile.TemporaryDirectory() as folder, quiet_mlflow():
        refusals(data, Path(folder))
        utilisation(data, Path(folder), arguments.seconds)


if __name__ == "__main__":
    main()
