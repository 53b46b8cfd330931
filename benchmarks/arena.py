"""Test error against wall time, for Stackyard and its peers side by side.

Each contender gets three quarters of a set's rows, the task and the metric, and writes predictions
for the rest. The whole process is timed. Error is 1 - AUC, log loss or RMSE.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from contenders import PEERS, run_peer, run_stackyard
from contest import Result
from index import DataSet, add_choice_of_sets, chosen_sets, parser_for
from standings import show

PRESETS = ("best_quality_v150", "medium_quality")


def contests(data: DataSet, arguments: argparse.Namespace) -> Iterator[Result]:
    # Both peers read unsegmented text as a category, so a win there would say nothing.
    if not data.text_columns:
        limit = arguments.peer_seconds
        for preset in arguments.presets if arguments.peer_python else ():
            program = [arguments.peer_python.absolute(), PEERS / "autogluon_run.py"]
            yield run_peer(data, f"AutoGluon {preset}", program, limit, preset)
        if arguments.script:
            yield run_peer(data, "Script", [sys.executable, PEERS / "obvious_script.py"], limit)
    for limit in arguments.seconds:
        yield run_stackyard(data, limit, time_predictions=limit == max(arguments.seconds))


def main() -> None:
    parser = parser_for(__doc__)
    add_choice_of_sets(parser)
    parser.add_argument("--seconds", type=float, nargs="+", default=[30, 60], help="our limits")
    parser.add_argument("--peer-python", type=Path, help="Python with AutoGluon installed")
    parser.add_argument("--peer-seconds", type=float, default=120, help="the peers' limit")
    parser.add_argument("--presets", nargs="+", default=PRESETS, help="AutoGluon's")
    parser.add_argument("--script", action="store_true", help="also run the hand-written script")
    parser.add_argument("--results", type=Path, default=Path("build/arena.jsonl"), help="replaced")
    arguments = parser.parse_args()
    sets = chosen_sets(arguments)
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    with arguments.results.open("w") as file:
        for data in sets:
            for result in contests(data, arguments):
                print(json.dumps(asdict(result)), file=file, flush=True)
                found = f"{result.error:.5g} in {result.seconds:.0f} s"
                print(f"{data.name}, {result.contender}: {found}", file=sys.stderr)
    show(arguments.results)


if __name__ == "__main__":
    main()
