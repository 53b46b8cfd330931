"""Time the combiners beside a plain loop and AutoGluon's EnsembleSelection, on the same arrays.

    python benchmarks/combiner_speed.py --peer-python PATH/TO/autogluon/bin/python

The peer runs this same file in its own environment, so Stackyard is imported inside functions.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

PEER_METRICS = {"roc_auc": "roc_auc", "log_loss": "log_loss", "rmse": "root_mean_squared_error"}
PARTS = ("hill_climb", "greedy", "command", "memory")


def library(n_rows, n_models, regression=False):
    """Labels, and models that share most of their error, as real ones do."""
    random = np.random.default_rng(0)
    signal = 1.3 * random.normal(size=n_rows) - 1.5
    factors = random.normal(size=(8, n_rows)).astype(np.float32)
    oof = np.empty((n_rows, n_models), dtype=np.float32, order="F")
    for model in range(n_models):
        shared = random.normal(0, 0.15, 8).astype(np.float32) @ factors
        logits = signal + shared + random.uniform(0.2, 0.6) * random.normal(size=n_rows)
        oof[:, model] = logits if regression else 1 / (1 + np.exp(-logits))
    if regression:
        return oof, signal + random.normal(size=n_rows)
    return oof, (signal + random.logistic(size=n_rows) > 0).astype(np.int64)


def timed(function, repeats=1):
    """The median seconds, and the last result."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - started)
    return float(np.median(seconds)), result


def reference_score(metric, y, oof, weights):
    from sklearn import metrics

    score = {
        "roc_auc": metrics.roc_auc_score,
        "log_loss": metrics.log_loss,
        "rmse": metrics.root_mean_squared_error,
    }[metric]
    return score(y, oof.astype(np.float64) @ np.asarray(weights, dtype=np.float64))


def plain_climb(oof, y):
    from sklearn.metrics import roc_auc_score

    models, eye = oof.T.astype(np.float64), np.eye(oof.shape[1])
    best, first = max((roc_auc_score(y, model), at) for at, model in enumerate(models))
    current, weights, unused = models[first], eye[first], set(range(len(models))) - {first}
    while unused:
        score, at, w = max(
            (roc_auc_score(y, (1 - w) * current + w * models[at]), at, w)
            for at in unused
            for w in np.arange(-50, 51) / 100
        )
        if score <= best:
            break
        best, current = score, (1 - w) * current + w * models[at]
        weights, unused = (1 - w) * weights + w * eye[at], unused - {at}
    return weights


def run_peer(metric, n_rows):
    from autogluon.core.metrics import get_metric
    from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection

    task = "regression" if metric == "rmse" else "binary"
    oof, y = library(n_rows, 100, regression=metric == "rmse")
    selection = EnsembleSelection(25, task, get_metric(PEER_METRICS[metric], task))
    seconds, _ = timed(lambda: selection.fit(list(oof.T), y))
    print(json.dumps({"seconds": seconds, "weights": np.asarray(selection.weights_).tolist()}))


def side_by_side(method, metric, oof, y, peer, peer_seconds, peer_weights):
    from stackyard.workflows.blending import blend

    def search():
        return blend(oof, y, method, metric, cross_fit=False)

    search()
    seconds, result = timed(search, repeats=5)
    ours, theirs = (reference_score(metric, y, oof, w) for w in (result.weights, peer_weights))
    print(
        f"| {method}, {oof.shape[1]} models, {metric} | {peer} | {peer_seconds:.2f} s "
        f"| {seconds * 1000:.0f} ms | {peer_seconds / seconds:.0f} | {theirs:.7f} | {ours:.7f} |",
        flush=True,
    )


def time_command(n_rows):
    import pandas as pd

    oof, y = library(n_rows, 6)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ids = np.arange(n_rows)
        pd.DataFrame({"id": ids, "y": y}).to_csv(folder / "train.csv", index=False)
        for at, model in enumerate(oof.T):
            pd.DataFrame({"id": ids, "y": model}).to_csv(folder / f"oof{at}.csv", index=False)
            test = pd.DataFrame({"id": ids + n_rows, "y": model})[: n_rows * 2 // 3]
            test.to_csv(folder / f"sub{at}.csv", index=False)
        command = [sys.executable, "-c", "from stackyard.cli import main; main()", "blend"]
        command += [f"oof{at}.csv" for at in range(6)]
        command += ["--truth", "train.csv", "--target", "y", "--out", "blend.csv"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}

        def run():
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)

        first, again = timed(run)[0], timed(run)[0]
    print(
        f"\nThe blend command, auto, 6 pairs of files: {first:.1f} s compiling, then {again:.1f} s"
    )


def measure_memory(n_rows, n_models):
    from stackyard.workflows.blending import blend

    oof, y = library(n_rows, n_models)
    tracemalloc.start()
    seconds, result = timed(lambda: blend(oof, y))
    peak = oof.nbytes + tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"\nauto on {n_models} models by {n_rows:,} rows: {seconds:.0f} s, and {peak / 1e9:.2f} GB "
        f"with the matrix, {peak / oof.nbytes:.2f} times its size. AUC {result.score:.5f}, "
        f"best single {result.best_single:.5f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="the Python of an environment with autogluon.core")
    parser.add_argument("--rows", type=int, default=101_763)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--as-peer", choices=PEER_METRICS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_peer:
        run_peer(arguments.as_peer, arguments.rows)
        return
    parts = arguments.only or PARTS
    if "greedy" in parts and not arguments.peer_python:
        parser.error("the greedy part needs --peer-python")
    print("| Search | Peer | Peer's time | Our time | Times faster | Peer's score | Our score |")
    print("| --- " * 7 + "|")
    if "hill_climb" in parts:
        oof, y = library(arguments.rows, 6)
        loop = timed(lambda: plain_climb(oof, y))
        side_by_side("hill_climb", "roc_auc", oof, y, "a roc_auc_score loop", *loop)
    for metric in PEER_METRICS if "greedy" in parts else ():
        command = [arguments.peer_python, __file__, "--as-peer", metric, f"--rows={arguments.rows}"]
        peer = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
        oof, y = library(arguments.rows, 100, regression=metric == "rmse")
        side_by_side("greedy", metric, oof, y, "AutoGluon", peer["seconds"], peer["weights"])
    if "command" in parts:
        time_command(arguments.rows)
    if "memory" in parts:
        measure_memory(1_000_000, 500)


if __name__ == "__main__":
    main()
