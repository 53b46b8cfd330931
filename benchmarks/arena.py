"""Test error against wall time, for Stackyard and AutoGluon side by side.

Each contender gets three quarters of a set's rows, the task and the metric, and writes predictions
for the rest. The whole process is timed. Error is 1 - AUC, log loss or RMSE.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import STACKYARD, DataSet, data_sets, parser_for, print_row, timed
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

PEER = Path(__file__).resolve().parent / "peers" / "autogluon_run.py"
PRESETS = ("best_quality_v150", "medium_quality")
_DRAWS = 200


def split(data: DataSet, folder: Path) -> pd.Series:
    """Writes train.csv and test.csv, and returns the test labels."""
    table, target = data.read(), data.targets[0]
    table = table.drop(columns=[data.id_column] if data.id_column else [])
    classes = None if data.task == "regression" else table[target]
    train, test = train_test_split(table, test_size=0.25, random_state=0, stratify=classes)
    train.to_csv(folder / "train.csv", index=False)
    test.drop(columns=target).to_csv(folder / "test.csv", index=False)
    return test[target]


def errors(data: DataSet, truth: pd.Series, predictions: pd.DataFrame) -> np.ndarray:
    """The test error, and then the errors on resampled test rows."""
    labels, n = truth.to_numpy(), len(truth)
    draws = [np.arange(n), *np.random.default_rng(0).integers(n, size=(_DRAWS, n))]
    if data.metric == "rmse":
        squares = (labels - predictions[data.targets[0]].to_numpy()) ** 2
        return np.sqrt([squares[rows].mean() for rows in draws])
    classes = np.unique(labels)
    names = [f"proba_{label}" for label in classes]
    probabilities = predictions.reindex(columns=names, fill_value=0).to_numpy()
    if data.metric == "roc_auc":
        positive, scores = labels == classes[1], probabilities[:, 1]
        return np.array([1 - roc_auc_score(positive[rows], scores[rows]) for rows in draws])
    losses = -np.log(probabilities[np.arange(n), np.searchsorted(classes, labels)].clip(1e-15))
    return np.array([losses[rows].mean() for rows in draws])


def is_covered(data: DataSet, summary: dict[str, object], drawn: np.ndarray) -> bool:
    """Whether the reported interval, widened by the test rows' own noise, holds the test error."""
    score, low, high = np.array([summary["score"], *summary["interval"]])
    reported = 1 - score if data.metric == "roc_auc" else score
    return bool(abs(drawn[0] - reported) <= np.hypot((high - low) / 2, 1.96 * drawn[1:].std()))


def contest(data: DataSet, command: list[object]) -> tuple[float, np.ndarray, str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        truth = split(data, folder)
        seconds, printed = timed(command, folder)
        return seconds, errors(data, truth, pd.read_csv(folder / "predictions.csv")), printed


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--suite", default="arena")
    parser.add_argument("--sets", nargs="*", help="default: the suite's")
    parser.add_argument("--seconds", type=float, nargs="+", default=[60])
    parser.add_argument("--peer-python", type=Path, help="Python with AutoGluon installed")
    parser.add_argument("--peer-seconds", type=float, default=120)
    parser.add_argument("--presets", nargs="+", default=PRESETS)
    arguments = parser.parse_args()
    sets = data_sets(arguments.datasets)
    names = arguments.sets or [name for name, data in sets.items() if data.suite == arguments.suite]
    ratios: dict[float, list[float]] = {limit: [] for limit in arguments.seconds}
    print_row(["Set", "Contender", "Wall (s)", "Test error", "Ratio", "In interval"], header=True)
    for data in map(sets.__getitem__, names):
        problem, peer_errors = [data.targets[0], data.task, data.metric], []
        # AutoGluon reads unsegmented text as a category, so a win there would say nothing.
        for preset in arguments.presets if arguments.peer_python and not data.text_columns else ():
            peer = [
                arguments.peer_python.absolute(),
                PEER,
                *problem,
                arguments.peer_seconds,
                preset,
            ]
            seconds, drawn, _ = contest(data, peer)
            peer_errors.append(drawn[0])
            print_row([data.name, f"AutoGluon {preset}", f"{seconds:.0f}", drawn[0], "", ""])
        for limit in arguments.seconds:
            command = [*STACKYARD, "run", "train.csv", *data.target_options, "--task", data.task]
            command += ["--metric", data.metric, "--time", limit, "--json"]
            command += ["--test", "test.csv", "--out", "predictions.csv"]
            seconds, drawn, printed = contest(data, command)
            ratio = ""
            if peer_errors:
                ratios[limit].append(drawn[0] / min(peer_errors))
                ratio = f"{ratios[limit][-1]:.3f}"
            covered = "yes" if is_covered(data, json.loads(printed), drawn) else "no"
            print_row(
                [data.name, f"Stackyard {limit:g} s", f"{seconds:.1f}", drawn[0], ratio, covered]
            )
    for limit, found in ratios.items():
        if found:
            mean, wins = np.exp(np.log(found).mean()), sum(ratio < 1 for ratio in found)
            print(
                f"\nAt {limit:g} s: geometric mean ratio {mean:.3f}, {wins} wins of {len(found)}."
            )


if __name__ == "__main__":
    main()
