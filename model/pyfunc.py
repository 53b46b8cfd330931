"""The entry point that MLflow's pyfunc flavour calls."""

from pathlib import Path

from .model import Model


def _load_pyfunc(path: str) -> Model:
    # Whoever loads a pyfunc model runs its code already, so its plug-ins need no second consent.
    return Model.load(Path(path), import_modules=True)
