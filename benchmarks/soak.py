"""Many workers on PostgreSQL, MLflow and S3, while workers, machines and servers are killed.

    python benchmarks/soak.py
    python benchmarks/soak.py --trials 200 --machines 2 --workers 2 --kills 10

A machine is a `stackyard worker` command with its own disk, so the others learn of its death
only from its silence. It needs the programs of .ci/install-services, and fails on any breach.
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import sqlalchemy as sa
from team import SERVERS, servers, study

GRACE_SECONDS = 15


class Chaos:
    def __init__(self, stack, experiment, options):
        self.stack, self.experiment, self.options = stack, experiment, options
        self.random = random.Random(options.seed)
        self.give_up = time.monotonic() + 60 * options.minutes
        self.engine = sa.create_engine(experiment.storage_url, pool_pre_ping=True)
        self.machines = [self.start_machine() for _ in range(options.machines)]
        self.done = Counter()

    def start_machine(self):
        disk = tempfile.mkdtemp(dir=self.experiment.folder)
        return self.experiment.start(
            Path(disk),
            *("worker", self.experiment.name, "--workers", self.options.workers),
            TMPDIR=disk,
            STACKYARD_WORKSPACE="",
            STACKYARD_GRACE_SECONDS=str(GRACE_SECONDS),
        )

    def run(self):
        """Faults are spread over the first 85% of the trials, however fast those go."""
        faults = [self.kill_worker] * self.options.kills
        faults += [self.kill_machine] * self.options.machine_kills
        self.random.shuffle(faults)
        for place, server in enumerate(SERVERS, start=1):
            faults.insert(len(faults) * place // 4, lambda server=server: self.restart(server))
        for index, fault in enumerate(faults, start=1):
            self.wait_for_trials(0.85 * self.options.trials * index / len(faults))
            fault()
        self.wait_for_trials(self.options.trials)
        for machine in self.machines:
            machine.finish()

    def finished(self):
        query = "SELECT count(*) FROM stackyard_claims WHERE state NOT IN ('running', 'killed')"
        with self.engine.connect() as connection:
            return connection.execute(sa.text(query)).scalar()

    def wait_for_trials(self, count):
        while self.finished() < count:
            assert time.monotonic() < self.give_up, f"Only {self.finished()} trials finished."
            for machine in self.machines:
                assert not machine.process.poll(), machine.output
            time.sleep(0.2)

    def kill_worker(self):
        while self.finished() < self.options.trials and time.monotonic() < self.give_up:
            workers = [worker for machine in self.machines for worker in machine.workers()]
            with suppress(IndexError, psutil.NoSuchProcess):
                if (victim := self.random.choice(workers)).status() != psutil.STATUS_ZOMBIE:
                    victim.kill()
                    self.done["workers"] += 1
                    return
            time.sleep(0.2)

    def kill_machine(self):
        index = self.random.randrange(len(self.machines))
        self.machines[index].kill()
        self.machines[index] = self.start_machine()
        self.done["machines"] += 1

    def restart(self, server):
        print(f"Killing and restarting {server} after {self.finished()} trials", flush=True)
        self.stack.restart(server, kill=True)
        self.done["servers"] += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--machines", type=int, default=2)
    parser.add_argument("--workers", type=int, default=8, help="on each machine")
    parser.add_argument("--kills", type=int, default=50, help="of single workers")
    parser.add_argument("--machine-kills", type=int, default=1)
    parser.add_argument("--no-pruning", action="store_true", help="every trial uploads files")
    parser.add_argument("--minutes", type=float, default=20, help="fail after this long")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    began = time.monotonic()
    with servers() as stack, study(stack, rows=200) as experiment:
        search = {"learners": ["linear"], "sampler": "random", "folds": 2}
        if options.no_pruning:
            values = [(1 + index) / options.trials for index in range(options.trials)]
            search |= {"sampler": "grid", "space.linear.C": values}
        experiment.tune(**search, trials=options.trials, workers=0).finish()
        tuning_began = time.monotonic()
        chaos = Chaos(stack, experiment, options)
        chaos.run()
        seconds = time.monotonic() - tuning_began
        attempts = experiment.audit()

    states = Counter(attempt.state for attempt in attempts)
    retried = states.pop("killed", 0)
    assert states.total() == options.trials, states
    # A trial fails here only by being killed twice.
    assert all("Its worker" in each.reason for each in attempts if each.state == "failed")
    assert chaos.done["workers"] == options.kills, "The trials ran out before the kills did."
    print(f"Workers: {options.machines * options.workers}, on {options.machines} machines")
    print("SIGKILLed: " + ", ".join(f"{count} {what}" for what, count in chaos.done.items()))
    print(f"Trials: {states.total()} of {options.trials}, {dict(states)}; {retried} were retried")
    print(f"Finished runs whose OOF gives their score: {states['complete']}; none left running")
    print(f"Tuning took {seconds:.0f} s, and everything {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
