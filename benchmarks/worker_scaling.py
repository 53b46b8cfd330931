"""Trials a second with one worker and with more, and how many workers one server carries.

    python benchmarks/worker_scaling.py

Every trial costs the same: a grid of LightGBM penalties too small to matter. Rates run from the
first trial's start to the last one's end. It needs the programs of .ci/install-services.
"""

import argparse
import time
from dataclasses import dataclass

from team import SERVERS, cpu_seconds, servers, study

# Queues grow quickly once a server is busier than this.
SAFE_LOAD = 0.7
TRIAL_SECONDS = (10, 60)
QUIET_SECONDS = 4


@dataclass(frozen=True)
class Measured:
    """`cost` is each server's CPU seconds a trial."""

    rate: float
    cost: dict


def start(experiment, workers, trials):
    search = {
        "space.lightgbm.reg_lambda": [1 + index * 1e-9 for index in range(trials)],
        "fixed.lightgbm.n_estimators": 100,
    }
    command = experiment.tune(learners=["lightgbm"], sampler="grid", workers=workers, **search)
    command.wait_for("Tuning")
    while not experiment.claims():
        assert command.process.poll() is None, command.output
        time.sleep(0.2)
    return command


def measure(stack, workers, options):
    trials = workers * options.trials
    with study(stack, options.rows) as experiment:
        command = start(experiment, workers, trials)
        before = cpu_seconds(stack) if stack else {}
        command.finish()
        cost = {name: (cpu_seconds(stack)[name] - before[name]) / trials for name in before}
        claims = experiment.claims()
        assert [attempt.state for attempt in experiment.audit()] == ["complete"] * trials
    seconds = max(claim.ended for claim in claims) - claims[0].started
    return Measured(trials / seconds, cost)


def load(stack):
    """Each server's share of one core over the next few seconds."""
    before = cpu_seconds(stack)
    time.sleep(QUIET_SECONDS)
    return {name: (now - before[name]) / QUIET_SECONDS for name, now in cpu_seconds(stack).items()}


def cost_of_watching(stack, options):
    """The load and the connections of a command whose one worker is in a long fit."""
    idle = load(stack)
    with study(stack, options.rows) as experiment:
        command = start(experiment, 1, 1000)
        while len(experiment.claims()) < 2:
            assert command.process.poll() is None, command.output
            time.sleep(0.2)
        for worker in command.workers():
            worker.suspend()
        watching = load(stack)
        query = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'optuna'"
        connections = int(stack.psql(f"--command={query}"))
    return {name: max(0.0, watching[name] - idle[name]) for name in SERVERS}, connections


def compare(place, stack, options):
    one, more = (measure(stack, workers, options) for workers in (1, options.workers))
    print(
        f"{place}: {one.rate:.3f} trials/s with 1 worker, {more.rate:.3f} with {options.workers}: "
        f"{more.rate / one.rate:.2f} times",
        flush=True,
    )
    return more


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--trials", type=int, default=16, help="for each worker")
    parser.add_argument("--rows", type=int, default=10_000)
    options = parser.parse_args()

    compare("Local workspace", None, options)
    with servers() as stack:
        measured = compare("Team service on the same cores", stack, options)
        watching, connections = cost_of_watching(stack, options)
    print(f"\nWorkers that load one core of a server to {SAFE_LOAD:.0%}, each in its own command:")
    print("server    CPU ms a trial  CPU ms/s a command  " + "  ".join(
        f"{seconds} s trials" for seconds in TRIAL_SECONDS
    ))  # fmt: skip
    for name in SERVERS:
        cost, steady = measured.cost[name], watching[name]
        carried = (f"{SAFE_LOAD / (cost / each + steady):11.0f}" for each in TRIAL_SECONDS)
        print(f"{name:8}  {1000 * cost:14.0f}  {1000 * steady:18.1f}  " + "  ".join(carried))
    print(f"A command with one worker holds {connections} connections to PostgreSQL.")


if __name__ == "__main__":
    main()
