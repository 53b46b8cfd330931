"""Run whole data sets with the options that their index entries imply, and time each command."""

import tempfile
from pathlib import Path

from harness import print_row, stackyard
from index import DataSet, data_sets, parser_for


def implied_options(data: DataSet) -> list[str]:
    named = [("--id", data.id_column), ("--group", data.group_column)]
    named += [("--time-column", data.time_column), *(("--text", c) for c in data.text_columns)]
    return [word for flag, column in named if column for word in (flag, column)]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--sets", nargs="*", help="default: all")
    parser.add_argument("--seconds", type=float, default=20)
    arguments = parser.parse_args()
    sets, limit = data_sets(arguments.datasets, arguments.sets), arguments.seconds
    print_row(
        ["Set", "Wall (s)", "In time", "Trials", "Metric", "Score", "Best single"], header=True
    )
    for data in sets:
        with tempfile.TemporaryDirectory() as folder:
            options = [*data.target_options, *implied_options(data), "--time", limit]
            seconds, run = stackyard(Path(folder), "run", data.path, *options)
        in_time = "yes" if seconds <= 1.05 * limit + 2 else "NO"
        scores = [run[key] for key in ("trials", "metric", "score", "best_single")]
        print_row([data.name, f"{seconds:.1f}", in_time, *scores])
        for failure in run["failures"]:
            print(f"  {failure['learner']} failed: {failure['error']}")


if __name__ == "__main__":
    main()
