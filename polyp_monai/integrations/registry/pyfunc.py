"""The model that MLflow loads and serves. This file is logged as its code."""

import json
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

from polyp_monai import Segmenter
from polyp_monai.errors import MediaError
from polyp_monai.media.stills import encode


class PolypModel(PythonModel):
    """Each row's `image`, the bytes of an image file, gives a `mask` as PNG bytes and its `polyps` as JSON."""

    def load_context(self, context: Any) -> None:
        self.segmenter = Segmenter.load(context.artifacts["bundle"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        return pd.DataFrame([self._segment(row, content) for row, content in enumerate(model_input["image"])])

    def _segment(self, row: int, content: bytes) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "image"
            path.write_bytes(content)
            try:
                result = self.segmenter(path)
            except MediaError as error:
                raise MlflowException.invalid_parameter_value(str(error).replace(str(path), f"image {row}")) from None
        return {"mask": encode(result.mask, ".png"), "polyps": json.dumps([one.as_json() for one in result.polyps])}


set_model(PolypModel())
