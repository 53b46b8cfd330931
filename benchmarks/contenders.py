"""Running Stackyard, or a peer, on one data set."""

import json
import re
import subprocess
import time
from collections.abc import Sequence
from contextlib import chdir, closing
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path

import pandas as pd
from contest import Result, errors, is_covered, ring
from harness import STACKYARD, megabytes, timed
from index import DataSet
from peers.stopwatch import milliseconds, row_ms

import stackyard

PEERS = Path(__file__).resolve().parent / "peers"


def run_peer(
    data: DataSet, name: str, program: Sequence[object], limit: float, *more: str
) -> Result:
    """Its time ends when its predictions are written, so it is not charged for exiting."""
    with ring(data) as (folder, truth):
        started = time.time()
        printed = timed([*program, data.targets[0], data.task, data.metric, limit, *more], folder)[
            1
        ]
        found = json.loads(printed.splitlines()[-1])
        error = errors(data, truth, pd.read_csv(folder / "predictions.csv"))[0]
        return Result(data.name, name, limit, found.pop("done") - started, error, **found)


def run_stackyard(data: DataSet, limit: float, *, time_predictions: bool) -> Result:
    command = [*STACKYARD, "run", "train.csv", *data.target_options, "--task", data.task]
    command += ["--metric", data.metric, "--time", limit, "--json"]
    command += ["--test", "test.csv", "--out", "predictions.csv"]
    with ring(data) as (folder, truth):
        seconds, printed = timed(command, folder)
        drawn = errors(data, truth, pd.read_csv(folder / "predictions.csv"))
        covered, size = (
            is_covered(data, json.loads(printed), drawn),
            megabytes(folder / ".stackyard"),
        )
        result = Result(data.name, "Stackyard", limit, seconds, drawn[0], covered, size)
        if not time_predictions:
            return result
        with chdir(folder):
            predict, test = stackyard.load().predict, pd.read_csv("test.csv")
        alone, together = row_ms(predict, test), milliseconds(predict, test)
        return replace(result, row_ms=alone, batch_ms=together, rest_ms=rest_ms(folder, test))


def rest_ms(folder: Path, test: pd.DataFrame) -> float:
    """From a frame to the parsed answer of `stackyard serve`, on one connection."""
    command = [*STACKYARD, "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://(\S+)/invocations", line) for line in server.stderr)
            with closing(HTTPConnection(next(filter(None, found))[1])) as connection:

                def ask(rows: pd.DataFrame) -> object:
                    body = f'{{"dataframe_records": {rows.to_json(orient="records")}}}'
                    headers = {"Content-Type": "application/json"}
                    connection.request("POST", "/invocations", body.encode(), headers)
                    return json.load(connection.getresponse())["predictions"]

                return row_ms(ask, test)
        finally:
            server.terminate()
