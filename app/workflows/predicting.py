"""Using a registered model."""

from pathlib import Path

import pandas as pd

from ..model.model import Model
from ..problem.errors import StackyardError
from ..problem.metrics import METRICS, get_metric
from ..problem.plugins import find_plugin
from ..settings import Settings
from ..tracking.registry import METRIC, Registry, Version
from .inputs import Output, load_plugins, read
from .observer import SILENT, Observer
from .services import Services, connect


def split_model_reference(reference: str) -> tuple[str | None, str | None]:
    """The name, and the alias or number, in NAME, NAME@ALIAS, NAME/3, @ALIAS or a models:/ URI."""
    reference = reference.removeprefix("models:/")
    name, _, wanted = reference.replace("/", "@").partition("@")
    return name or None, wanted or None


def find_registry(services: Services, name: str | None) -> Registry:
    """The model that an experiment registers into, or else the model of that name."""
    try:
        return Registry(services.tracker, services.experiment(name).model_name)
    except StackyardError:
        if name is None or not Registry(services.tracker, name).exists():
            raise
    return Registry(services.tracker, name)


def find_version(
    services: Services, reference: str | None, experiment: str | None = None
) -> tuple[Registry, Version]:
    """Where no version is named: the champion, else the challenger."""
    name, wanted = split_model_reference(reference or "")
    if not (name and (registry := Registry(services.tracker, name)).exists()):
        registry = find_registry(services, name or experiment)
    return registry, registry.find(wanted)


def load(reference: str | None = None) -> Model:
    """A registered model, as "churn@champion", "churn/3" or "churn"."""
    with connect() as services:
        registry, version = find_version(services, reference)
        return registry.load(version)


def predict_file(
    data: Path, reference: str | None, settings: Settings, observer: Observer = SILENT
) -> pd.DataFrame:
    """Predict every row, and write them to `settings.out` if that is set."""
    output = Output.of(settings, data)
    observer.stage(f"Reading {data}")
    table = read(data, settings)
    plugins = load_plugins(settings)
    with connect() as services:
        observer.stage("Loading the model")
        registry, version = find_version(services, reference, settings.name)
        model = registry.load(version)
    observer.note(f"Using {version}.")
    observer.stage(f"Predicting {len(table):,} rows")
    predictions = model.predict(table)
    for warning in model.schema.encoder.warnings(table):
        observer.warn(warning)
    if output:
        # Only a submission depends on the metric, and so may need the user's code for it.
        name = version.tags[METRIC] if output.sample else None
        wanted = name if name is None or name in METRICS else find_plugin(name, plugins)
        metric = get_metric(wanted, model.schema.task)
        observer.note(output.write(predictions, model.schema, metric))
    return predictions
