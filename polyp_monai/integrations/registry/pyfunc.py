"""The model that MLflow loads and serves. This file is logged as its code."""

import json
import logging
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

from polyp_monai import Segmenter
from polyp_monai.errors import MediaError
from polyp_monai.integrations.registry.serving import ImageError, file_content, keep_requests_out_of_errors
from polyp_monai.media.stills import encode


class PolypModel(PythonModel):
    """Each row's `image`, the bytes of an image file, gives a PNG `mask`, `polyps` in JSON, `usable` and `reason`."""

    def load_context(self, context: Any) -> None:
        self.segmenter = Segmenter.load(context.artifacts["bundle"])
        keep_requests_out_of_errors()

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        files = [file_content(cell) for cell in model_input["image"]]
        return pd.DataFrame([self._segment(row, content) for row, content in enumerate(files)])

    def _segment(self, row: int, content: bytes) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "image"
            path.write_bytes(content)
            try:
                result = self.segmenter(path)
            except MediaError as error:
                raise ImageError(str(error).replace(str(path), f"image {row}")) from None
            except Exception as error:
                logging.getLogger("polyp_monai").exception("The model failed")
                raise ImageError(f"image {row}: the model failed with {type(error).__name__}; see its log") from error
        return {
            "mask": encode(result.mask, ".png"),
            "polyps": json.dumps([one.as_json() for one in result.polyps]),
            "usable": result.usable,
            "reason": result.reason or "",
        }


set_model(PolypModel())
