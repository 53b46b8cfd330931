"""Does the reported score foretell the error on unseen subjects, and on later months?

Each split is run twice: with folds by group or by time, and with shuffled folds.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_row, stackyard
from index import DataSet, data_sets, parser_for
from sklearn.model_selection import GroupShuffleSplit

_TEST_MONTHS = 3


def splits(data: DataSet, count: int) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    table = data.read()
    if data.group_column:
        splitter = GroupShuffleSplit(count, test_size=0.25, random_state=0)
        for train, test in splitter.split(table, groups=table[data.group_column]):
            yield table.iloc[train], table.iloc[test]
        return
    month = pd.factorize(pd.to_datetime(table[data.time_column]).dt.to_period("M"), sort=True)[0]
    for back in range(1, count + 1):
        cut = month.max() + 1 - back * _TEST_MONTHS
        yield table[month < cut], table[(month >= cut) & (month < cut + _TEST_MONTHS)]


def reported_and_real(
    data: DataSet, train: pd.DataFrame, test: pd.DataFrame, options: list[object]
) -> tuple[float, float]:
    target = data.targets[0]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train.to_csv(folder / "train.csv", index=False)
        test.drop(columns=target).to_csv(folder / "test.csv", index=False)
        files = ["train.csv", "--target", target, "--test", "test.csv", "--out", "p.csv"]
        _, summary = stackyard(folder, "run", *files, *options)
        errors = pd.read_csv(folder / "p.csv")[target].to_numpy() - test[target].to_numpy()
    return summary["score"], float(np.sqrt(np.mean(errors**2)))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--sets", nargs="+", default=["parkinsons", "bike_sharing"])
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--trials", type=int, default=4)
    arguments = parser.parse_args()
    sets = data_sets(arguments.datasets, arguments.sets)
    print_row(["Set", "Folds", "Reported RMSE", "Real RMSE", "Mean distance"], header=True)
    for data in sets:
        kinds = {"by time": ["--time-column", data.time_column], "shuffled": []}
        if group := data.group_column:
            kinds = {"by group": ["--group", group], "shuffled": ["--drop", group]}
        for kind, options in kinds.items():
            options += ["--trials", arguments.trials]
            pairs = [reported_and_real(data, *s, options) for s in splits(data, arguments.splits)]
            reported, real = np.array(pairs).T
            means = (reported.mean(), real.mean(), np.abs(reported - real).mean())
            print_row([data.name, kind, *(f"{mean:.1f}" for mean in means)])


if __name__ == "__main__":
    main()
