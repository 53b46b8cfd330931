"""A model as a pyfunc folder that plain MLflow loads where Stackyard is not installed."""

import hashlib
import platform
import warnings
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from ..model.model import Model
from ..problem.schema import Schema
from ..problem.storing import load_schema

MODEL_FOLDER = "model"
_DATA = "data"
_CARRIED = ("problem", "learners", "model")


def package_model(model: Model, folder: Path) -> None:
    """Write the pyfunc model into `folder`, which must not exist yet."""
    from mlflow.models import Model as MlflowModel
    from mlflow.models import ModelSignature
    from mlflow.models.utils import _save_example
    from mlflow.pyfunc import FLAVOR_NAME, save_model
    from mlflow.types.schema import AnyType, ColSpec
    from mlflow.types.schema import Schema as Columns

    code = _carried_code()
    # Under the name `stackyard` the copy would shadow an install, or lose to one.
    package = (
        "stackyard_model_" + hashlib.sha256(repr(sorted(code.items())).encode()).hexdigest()[:12]
    )
    # Typed columns would let MLflow refuse or round valid input before the model's schema sees it.
    inputs: list[Any] = [
        ColSpec(AnyType(), name, required=False) for name in model.schema.input_columns
    ]
    outputs: list[Any] = [ColSpec(AnyType(), name) for name in model.schema.targets]
    outputs += [ColSpec("double", name) for name in model.schema.probability_columns]
    signature = ModelSignature(Columns(inputs) if inputs else None, Columns(outputs))
    described = MlflowModel(signature=signature)
    save_model(
        str(folder),
        loader_module=f"{package}.model.pyfunc",
        mlflow_model=described,
        conda_env=_environment(model),
    )
    # Written in place: `save_model` would copy the members, and load them to try an example.
    model.save(folder / _DATA)
    for name, source in code.items():
        path = folder / "code" / package / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)
    described.flavors[FLAVOR_NAME].update(data=_DATA, code="code")
    if inputs:
        with warnings.catch_warnings(action="ignore"):  # About MLflow's own use of pandas.
            _save_example(described, model.schema.example(), str(folder))
    described.save(str(folder / "MLmodel"))


def unpack_model(folder: Path) -> Model:
    """Load with the installed code, not the copy that the model carries."""
    return Model.load(folder / _DATA)


def unpack_schema(folder: Path) -> Schema:
    """What the model reads and predicts, without loading its members."""
    return load_schema(folder / _DATA)


def _environment(model: Model) -> dict[str, Any]:
    """Given only requirements, MLflow would complain wherever pip is not installed, as under uv."""
    pins = [f"{name}=={metadata.version(name)}" for name in model.libraries]
    dependencies = [f"python={platform.python_version()}", "pip", {"pip": pins}]
    return {"name": "mlflow-env", "channels": ["conda-forge"], "dependencies": dependencies}


def _carried_code() -> dict[str, bytes]:
    code = {"__init__.py": b""}
    for name in _CARRIED:
        for file in resources.files(f"stackyard.{name}").iterdir():
            if file.name.endswith(".py"):
                code[f"{name}/{file.name}"] = file.read_bytes()
    return code
