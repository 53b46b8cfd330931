"""What the benchmarks of the team service share: its servers, a table, and a member's commands."""

import json
import os
import signal
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import psutil
from sklearn.datasets import make_classification

from stackyard.tracking.environment import MLFLOW_DEFAULTS

os.environ.update(MLFLOW_DEFAULTS)
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.service.audit import audit, read_claims
from tests.service.command import Command
from tests.service.stack import Stack

# Unwind as on Ctrl-C, so that no command outlives the benchmark.
signal.signal(signal.SIGTERM, signal.default_int_handler)

SERVERS = ("postgres", "mlflow", "s3")
LOCAL = {"STACKYARD_STORAGE": "", "MLFLOW_TRACKING_URI": ""}


class Study:
    """One experiment in a folder and a study database of its own. With no stack, it is local."""

    def __init__(self, folder, stack, rows):
        self.folder, self.name, self.commands = folder, folder.name, []
        X, self.truth = make_classification(rows, 20, n_informative=8, random_state=0)
        table = pd.DataFrame(X).add_prefix("x").assign(target=self.truth)
        table.to_parquet(folder / "table.parquet")
        self.storage_url = f"sqlite:///{folder}/.stackyard/optuna.db"
        self.tracking_uri = f"sqlite:///{folder}/.stackyard/mlflow.db"
        self.variables = LOCAL | {"STACKYARD_WORKSPACE": str(folder / ".stackyard")}
        if stack:
            self.storage_url, self.tracking_uri = stack.fresh_storage_url(), stack.url("mlflow")
            self.variables |= stack.client_environment() | {"STACKYARD_STORAGE": self.storage_url}

    def tune(self, **settings):
        common = {"name": self.name, "data": "table.parquet", "target": ["target"]}
        settings = common | {"metric": "log_loss", "repeats": 1} | settings
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        (self.folder / "stackyard.toml").write_text("".join(lines))
        return self.start(self.folder, "tune")

    def start(self, folder, *arguments, **variables):
        self.commands.append(Command(folder, arguments, self.variables | variables))
        return self.commands[-1]

    def claims(self):
        return read_claims(self.storage_url)

    def audit(self):
        return audit(self.storage_url, self.tracking_uri, self.name, self.truth)


@contextmanager
def study(stack, rows):
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        made = Study(Path(folder), stack, rows)
        try:
            yield made
        finally:
            for command in made.commands:
                command.kill()


@contextmanager
def servers(**settings):
    """PostgreSQL, MLflow and S3 on loopback, with this process signed in as a member."""
    with Stack(**settings) as stack:
        os.environ.update(stack.up().client_environment())
        yield stack


def cpu_seconds(stack):
    """By server, counting processes that have ended, such as PostgreSQL's for each connection."""
    return {name: sum(map(_cpu_seconds, stack.family(name))) for name in SERVERS}


def _cpu_seconds(process):
    try:
        return sum(process.cpu_times()[:4])
    except psutil.NoSuchProcess:
        return 0.0
