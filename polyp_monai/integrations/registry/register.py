"""Logging a bundle as a registered model."""

import json
import os
import re
import shutil
import tempfile
from importlib.metadata import requires, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.models.model import ModelInfo
from mlflow.types import ColSpec, Schema

import polyp_monai
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.inference.models import StoredModel
from polyp_monai.media.stills import encode

_OUTPUTS = [
    ColSpec("binary", "mask"),
    ColSpec("string", "polyps"),
    ColSpec("boolean", "usable"),
    ColSpec("string", "reason"),
]
_SIGNATURE = ModelSignature(Schema([ColSpec("binary", "image")]), Schema(list(_OUTPUTS)))


def register(model: str | Path, name: str) -> str:
    """Add `model` to the registry at `MLFLOW_TRACKING_URI` as a new version of `name`, and return the version.

    It is logged under the run that trained it if that run is in the same store, and else under a new one.
    """
    with tempfile.TemporaryDirectory() as scratch:
        # Everything that is uploaded is read from this copy, which holds no path of the user's.
        bundle = Path(scratch) / "bundle"
        original = StoredModel.find(model)
        original.load()  # a damaged bundle must not reach the registry
        original.copy_to(bundle)
        metadata = json.loads((bundle / "configs" / "metadata.json").read_bytes())
        training = metadata.get("training", {})
        client = mlflow.MlflowClient()
        params = _describe(StoredModel.find(bundle))
        run_id = _find_run(client, training.get("mlflow_run_id")) or _new_run(client, params, training)
        with mlflow.start_run(run_id) as run:
            # Left to itself, MLflow would add the program's path, and the run's parameters, which can hold others.
            entry = client.create_logged_model(run.info.experiment_id, "model", run_id, params=params)
            logged = _log(entry.model_id, bundle, Path(scratch) / "polyp_monai")
            metrics = {f"model_{key}": value for key, value in metadata.get("eval_metrics", {}).items()}
            mlflow.log_metrics(metrics, model_id=logged.model_id)
            tags = {key: str(value) for key, value in training.items()}
            return str(mlflow.register_model(logged.model_uri, name, tags=tags).version)


def _log(model_id: str, bundle: Path, code: Path) -> ModelInfo:
    # The package is on no index, so the model carries its own copy of the code.
    unneeded = shutil.ignore_patterns("__pycache__", "bundles", "configs")
    shutil.copytree(Path(polyp_monai.__file__).parent, code, ignore=unneeded)
    return Model.log(
        artifact_path=None,
        name="model",
        flavor=_PathlessPyfunc,
        model_id=model_id,
        python_model=str(Path(__file__).with_name("pyfunc.py")),
        artifacts={"bundle": str(bundle)},
        code_paths=[str(code)],
        signature=_SIGNATURE,
        input_example=pd.DataFrame({"image": [encode(make_phantom(0)[0], ".png")]}),
        pip_requirements=_exact_requirements(),
    )


class _PathlessPyfunc:
    """MLflow's pyfunc flavour, less its record of where on this machine the files came from."""

    @staticmethod
    def save_model(path: str, mlflow_model: Model, **arguments: Any) -> None:
        mlflow.pyfunc.save_model(path, mlflow_model=mlflow_model, **arguments)
        flavor = mlflow_model.flavors[mlflow.pyfunc.FLAVOR_NAME]
        flavor["model_code_path"] = Path(flavor["model_code_path"]).name
        for artifact in flavor["artifacts"].values():
            artifact["uri"] = artifact["path"]
        mlflow_model.artifact_path = "model"
        mlflow_model.save(str(Path(path) / "MLmodel"))


def _find_run(client: mlflow.MlflowClient, run_id: str | None) -> str | None:
    try:
        return run_id if run_id and client.get_run(run_id).info.lifecycle_stage == "active" else None
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def _describe(stored: StoredModel) -> dict[str, str]:
    spec = stored.spec
    settings = {"architecture": spec.architecture, "image_size": spec.image_size, **spec.network_args}
    return {key: str(value) for key, value in settings.items()}


def _new_run(client: mlflow.MlflowClient, params: dict[str, str], training: dict[str, Any]) -> str:
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "polyp-monai")
    experiment = client.get_experiment_by_name(name)
    experiment_id = experiment.experiment_id if experiment else client.create_experiment(name)
    tags = {"trained_in_run": training["mlflow_run_id"]} if training.get("mlflow_run_id") else {}
    run_id = client.create_run(experiment_id, tags=tags).info.run_id
    for key, value in params.items():
        client.log_param(run_id, key, value)
    return run_id


def _exact_requirements() -> list[str]:
    core = (re.split(r"[^\w.-]", line)[0] for line in requires("polyp-monai") or () if "extra ==" not in line)
    # OpenVINO is not on every machine, and MONAI's transformers need einops.
    optional = {"openvino", "einops"}
    names = {*core, "pandas", "torchvision"} - optional | {name for name in optional if find_spec(name)}
    return [f"{name}=={version(name).partition('+')[0]}" for name in sorted(names)]
