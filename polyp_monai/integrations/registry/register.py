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
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

import polyp_monai
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.inference.models import StoredModel
from polyp_monai.media.stills import encode

_SIGNATURE = ModelSignature(
    Schema([ColSpec("binary", "image")]), Schema([ColSpec("binary", "mask"), ColSpec("string", "polyps")])
)


def register(model: str | Path, name: str) -> str:
    """Add `model` to the registry at `MLFLOW_TRACKING_URI` as a new version of `name`, and return the version.

    It is logged under the run that trained it if that run is in the same store, and else under a new one.
    """
    stored = StoredModel.find(model)
    stored.load()  # a damaged bundle must not reach the registry
    metadata = json.loads((stored.root / "configs" / "metadata.json").read_bytes())
    training = metadata.get("training", {})
    metrics = metadata.get("eval_metrics", {})
    client = mlflow.MlflowClient()
    run_id = _find_run(client, training.get("mlflow_run_id")) or _new_run(client, stored, training)
    with tempfile.TemporaryDirectory() as scratch, mlflow.start_run(run_id):
        bundle, code = Path(scratch) / "bundle", Path(scratch) / "polyp_monai"
        stored.copy_to(bundle)
        # The package is on no index, so the model carries its own copy of the code.
        unneeded = shutil.ignore_patterns("__pycache__", "bundles", "configs")
        shutil.copytree(Path(polyp_monai.__file__).parent, code, ignore=unneeded)
        logged = mlflow.pyfunc.log_model(
            name="model",
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"bundle": str(bundle)},
            code_paths=[str(code)],
            signature=_SIGNATURE,
            input_example=pd.DataFrame({"image": [encode(make_phantom(0)[0], ".png")]}),
            pip_requirements=_exact_requirements(),
        )
        mlflow.log_metrics({f"model_{key}": value for key, value in metrics.items()}, model_id=logged.model_id)
        tags = {key: str(value) for key, value in training.items()}
        return str(mlflow.register_model(logged.model_uri, name, tags=tags).version)


def _find_run(client: mlflow.MlflowClient, run_id: str | None) -> str | None:
    try:
        return run_id if run_id and client.get_run(run_id).info.lifecycle_stage == "active" else None
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def _new_run(client: mlflow.MlflowClient, stored: StoredModel, training: dict[str, Any]) -> str:
    experiment = mlflow.set_experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME", "polyp-monai"))
    tags = {"trained_in_run": training["mlflow_run_id"]} if training.get("mlflow_run_id") else {}
    run_id = client.create_run(experiment.experiment_id, tags=tags).info.run_id
    spec = stored.spec
    for key, value in {"architecture": spec.architecture, "image_size": spec.image_size, **spec.network_args}.items():
        client.log_param(run_id, key, value)
    return run_id


def _exact_requirements() -> list[str]:
    core = (re.split(r"[^\w.-]", line)[0] for line in requires("polyp-monai") or () if "extra ==" not in line)
    names = {*core, "pandas", "torchvision"} - (set() if find_spec("openvino") else {"openvino"})
    return [f"{name}=={version(name).partition('+')[0]}" for name in sorted(names)]
