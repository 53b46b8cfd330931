"""Made-up rows with a model's answers to them, to show later that it still gives the same."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ..model.model import Model
from ..problem.columns import Column, Kind
from ..problem.features import Features
from ..problem.plugins import load_plugin
from ..problem.schema import Schema
from ..problem.storing import load_features, save_features
from .environment import child_environment
from .packaging import unpack_schema

_ROWS_FILE, _ANSWERS_FILE = "probe_rows.npz", "probe_answers.json"
_ROWS = 64
_SPARSE_ENTRIES = 50
_LETTERS = list("etaoinshrdlucmfwypvbgk      0123456789的一是不了人中大上国")
# Another processor or number of threads changes the last digits of float32.
_TOLERANCE = 1e-4
# Now and then, that tips a row over a split or a tie.
_STRAY_ROWS = 2
_LOAD_SECONDS = 600
_LONGEST_FAULT = 400


@dataclass(frozen=True, eq=False)
class Probe:
    """`rows` come from the schema alone, so they hold none of the user's."""

    schema: Schema
    rows: Features
    answers: dict[str, list[Any]]

    @classmethod
    def of(cls, model: Model, *, gaps: bool = True) -> Self:
        schema = model.schema
        rows = schema.features(_made_up(schema, gaps))
        return cls(schema, rows, _columns(model.predict(schema.to_frame(rows))))

    def save(self, folder: Path) -> None:
        save_features(self.rows, folder / _ROWS_FILE)
        (folder / _ANSWERS_FILE).write_text(json.dumps(self.answers))

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (folder / _ANSWERS_FILE).exists():
            return None
        answers = json.loads((folder / _ANSWERS_FILE).read_bytes())
        return cls(unpack_schema(folder), load_features(folder / _ROWS_FILE), answers)

    @property
    def frame(self) -> pd.DataFrame:
        return self.schema.to_frame(self.rows)

    def mismatch(self, predict: Callable[[Any], pd.DataFrame]) -> str | None:
        """How the answers of `predict` differ from the stored ones, if they do."""
        found = _columns(predict(self.frame))
        if list(found) != list(self.answers):
            return f"It answers with the columns {list(found)}, not {list(self.answers)}."
        for name, stored in self.answers.items():
            if (wrong := np.count_nonzero(~_agree(found[name], stored))) > _STRAY_ROWS:
                return f"'{name}' differs from what was stored in {wrong} of {len(stored)} rows."
        return None


@contextmanager
def trying_elsewhere(folder: Path, plugins: Sequence[str]) -> Iterator[Callable[[], str | None]]:
    """Try the model in a new process, through plain MLflow and the code that it carries.

    Yields a function that waits for that process, and returns what went wrong.
    """

    def fault() -> str | None:
        try:
            errors = process.communicate(timeout=_LOAD_SECONDS)[1]
        except subprocess.TimeoutExpired:
            return f"It did not answer within {_LOAD_SECONDS} s."
        if not process.returncode:
            return None
        last = errors.decode(errors="replace").strip().rpartition("\n")[2]
        return last[:_LONGEST_FAULT] or f"The process ended with code {process.returncode}."

    with tempfile.TemporaryDirectory(prefix="stackyard-", ignore_cleanup_errors=True) as scratch:
        # MLflow unquotes a model's path again after it has resolved it, so no quoting survives.
        if "%" in str(folder):
            folder = shutil.copytree(folder, Path(scratch, "model"))
        with subprocess.Popen(
            [sys.executable, "-P", "-B", "-W", "ignore", "-m", __name__, str(folder), *plugins],
            env=child_environment(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        ) as process:
            try:
                yield fault
            finally:
                process.kill()


def _try_here(folder: str, *plugins: str) -> str | None:
    from mlflow.pyfunc import load_model

    for reference in plugins:
        load_plugin(reference)
    model, probe = load_model(folder, suppress_warnings=True), Probe.load(Path(folder))
    return probe.mismatch(model.predict) if probe else None


def _columns(frame: pd.DataFrame) -> dict[str, list[Any]]:
    return {name: frame[name].to_numpy(object, na_value=None).tolist() for name in frame}


def _agree(found: list[Any], stored: list[Any]) -> Any:
    if not any(isinstance(value, float) for value in stored):
        return np.array(found, dtype=object) == np.array(stored, dtype=object)
    expected = np.array(stored, dtype=float)
    slack = _TOLERANCE * np.nan_to_num(np.median(np.abs(expected)))
    return np.isclose(np.array(found, dtype=float), expected, _TOLERANCE, slack, equal_nan=True)


def _made_up(schema: Schema, gaps: bool) -> Any:
    random = np.random.default_rng(0)
    if (width := schema.encoder.sparse_width) is not None:
        from scipy.sparse import random_array

        return random_array((_ROWS, width), density=min(_SPARSE_ENTRIES / width, 0.5), rng=random)
    # The columns' scales are unknown, so rows take every scale, and trees go down many paths.
    scales = random.permutation(np.logspace(-1, 6, _ROWS))
    # A row that is mostly gaps keeps linear models and networks from saturating.
    emptiness = np.linspace(0, 0.95, _ROWS) * gaps
    return pd.DataFrame(
        {
            column.name: pd.Series(_values(column, scales, random), dtype=object).mask(
                random.random(_ROWS) < emptiness
            )
            for column in schema.columns
        }
    )


def _values(column: Column, scales: Any, random: np.random.Generator) -> Any:
    match column.kind:
        case Kind.NUMBER:
            return random.normal(0.5, 1, _ROWS) * scales
        case Kind.BOOLEAN:
            return random.random(_ROWS) < 0.5
        case Kind.DATE:
            return pd.to_datetime(random.integers(6 * 10**8, 2 * 10**9, _ROWS), unit="s")
        case Kind.CATEGORY:
            levels = column.levels or ("",)
            return [levels[at] for at in random.integers(len(levels), size=_ROWS)]
        case Kind.TEXT:
            return ["".join(random.choice(_LETTERS, 10 + 2 * row)) for row in range(_ROWS)]


if __name__ == "__main__":
    sys.exit(_try_here(*sys.argv[1:]))
