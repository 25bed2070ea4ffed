"""Bundles within MLflow's logged models."""

import atexit
import shutil
import tempfile
from pathlib import Path

from polyp_monai.errors import PolypError


def is_uri(model: str | Path) -> bool:
    return str(model).startswith(("models:/", "runs:/"))


def download_bundle(uri: str) -> Path:
    """It is fetched anew each time, because an alias can move."""
    from mlflow.artifacts import download_artifacts
    from mlflow.exceptions import MlflowException

    folder = tempfile.mkdtemp(prefix="polyp-model-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        return Path(download_artifacts(uri, dst_path=folder)) / "artifacts" / "bundle"
    except MlflowException as error:
        raise PolypError(f"Cannot fetch {uri}; is MLFLOW_TRACKING_URI set? {error.message}") from error
