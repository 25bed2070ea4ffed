"""Polyp segmentation for colonoscopy stills and video. Research software, not a medical device."""

import os
from typing import TYPE_CHECKING, Any

# These libraries report usage unless told otherwise before they are imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")  # it fills a log at every download

if TYPE_CHECKING:
    from polyp_monai.inference.segmenter import Segmenter
    from polyp_monai.procedure.procedure import Procedure

__version__ = "0.4.0"
__all__ = ["Procedure", "Segmenter", "__version__"]


def __getattr__(name: str) -> Any:
    """Import PyTorch only for those who ask for the `Segmenter` or a `Procedure`."""
    if name == "Segmenter":
        from polyp_monai.inference.segmenter import Segmenter

        return Segmenter
    if name == "Procedure":
        from polyp_monai.procedure.procedure import Procedure

        return Procedure
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
