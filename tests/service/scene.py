"""A folder with a table and the misbehaving learner, on whichever databases the test is given."""

import json
import shutil
import sqlite3
import time
import tomllib
import uuid
from contextlib import closing, nullcontext
from pathlib import Path

from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from stackyard.settings import Settings
from stackyard.studies.pool import Pool
from stackyard.workflows import running

from .audit import audit, read_claims
from .command import Command


class Scene:
    def __init__(self, program, table, wait_until):
        self.program, self.folder, self.wait_until = program, program.folder, wait_until
        self.name = f"faults-{uuid.uuid4().hex[:8]}"
        self.truth = (table["churned"] == "yes").to_numpy()
        table.to_csv(self.folder / "churn.csv", index=False)
        shutil.copy(Path(__file__).with_name("faulty.py"), self.folder)
        self._commands = []
        self.configure()

    def configure(self, acts=None):
        """Write stackyard.toml. With `acts`, there is one trial for each, in this order."""
        settings = {"name": self.name, "data": "churn.csv", "target": ["churned"], "workers": 1}
        settings |= {"metric": "log_loss", "folds": 2, "repeats": 1, "learners": ["scripted"]}
        settings["plugin"] = ["faulty:learner"]
        if acts:
            settings |= {"sampler": "grid", "space.scripted.act": acts}
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items()]
        (self.folder / "stackyard.toml").write_text("".join(lines))

    def start(self, *arguments, **variables):
        command = Command(self.folder, arguments, self.program.environment | variables)
        self._commands.append(command)
        return command

    def tune(self, workers=0, **changes):
        """As the command would, but from this process, which has already paid for its imports."""
        written = tomllib.loads((self.folder / "stackyard.toml").read_text())
        settings = Settings(**written | {"data": Path("churn.csv"), "workers": workers} | changes)
        with Pool(1) if workers else nullcontext() as pool:
            return running.tune(settings, pool, time.monotonic())

    def states(self):
        return [claim.state for claim in read_claims(self.program.storage_url)]

    def can_write(self):
        """False while a process holds SQLite's one write lock, which no other can take from it."""
        if "STACKYARD_STORAGE" in self.program.environment:
            return True
        try:
            with closing(sqlite3.connect(self.folder / ".stackyard/optuna.db")) as database:
                database.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return False
        return True

    def audit(self):
        return audit(self.program.storage_url, self.program.tracking_uri, self.name, self.truth)

    def states_by_act(self):
        states = {}
        for attempt in self.audit():
            states.setdefault(attempt.params["act"], []).append(attempt.state)
        return states

    def artifacts(self, run_info):
        return get_artifact_repository(run_info.artifact_uri, self.program.tracking_uri)

    def wait_at_gate(self, gate="gate"):
        """Wait until one more worker stands at the gate."""
        marker, commands = self.folder / f"at-{gate}", self._commands
        self.wait_until(lambda: marker.exists() or all(c.process.poll() for c in commands))
        assert marker.exists(), commands[-1].output
        marker.unlink()

    def open_gate(self, gate="gate"):
        (self.folder / f"open-{gate}").touch()

    def close(self):
        for command in self._commands:
            command.kill()
