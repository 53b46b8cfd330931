"""The entry point that MLflow's pyfunc flavour calls."""

from pathlib import Path

from .model import Model


def _load_pyfunc(path: str) -> Model:
    return Model.load(Path(path))
