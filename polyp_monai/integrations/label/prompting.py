"""Clicks and boxes, as Label's clients send them."""

import hashlib
import threading
from pathlib import Path
from typing import Any

import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from polyp_monai.inference.outliner import Outliner
from polyp_monai.inference.recent import Recent
from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.integrations.label import formats
from polyp_monai.integrations.label.grids import VOLUME_SUFFIXES, Grid
from polyp_monai.integrations.label.served import ServedModel
from polyp_monai.integrations.label.tasks import answer_with

_KEPT_FRAMES = 4


class Prompted(InferTask):
    """Points are on the grid of the mask that is asked for: upright for a PNG, and as ITK reads the image otherwise."""

    def __init__(self, served: ServedModel) -> None:
        super().__init__(InferType.DEEPGROW, {"polyp": 1}, 2, "Outlines the polyp that clicks or a box point at")
        self.served = served
        self._frames: Recent[Outliner] = Recent(_KEPT_FRAMES)
        self._lock = threading.Lock()

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
        image = Path(request["image"])
        segmenter = self.served.segmenter()
        outline = self._outliner(segmenter, image)
        grid = Grid.of(image) if request.get("result_extension") in VOLUME_SUFFIXES else Grid()
        clicks = [
            (*grid.upright_point(point[:2], outline.shape), polyp)
            for name, polyp in (("foreground", True), ("background", False))
            for point in request.get(name) or ()
        ]
        box = _box(request["roi"], grid, outline.shape) if request.get("roi") else None
        result = outline(box, clicks)
        path, answer = answer_with(result, segmenter, request)
        return path, answer if path else answer | {"mask": formats.as_runs(result.mask)}

    def _outliner(self, segmenter: Segmenter, image: Path) -> Outliner:
        """A frame is known by its content, since CVAT uploads it anew with every click."""
        with image.open("rb") as file:
            key = segmenter.fingerprint, hashlib.file_digest(file, "sha256").digest()
        with self._lock:
            return self._frames.get(key, lambda: segmenter.prompt(image))


def _box(roi: list[float], grid: Grid, shape: tuple[int, int]) -> list[float]:
    """Four numbers are the edges left, top, right and bottom. Slicer's six are two pixels on each axis, unsorted."""
    corners = np.reshape(roi, (2, 2)) - 0.5 if len(roi) == 4 else np.reshape(roi, (3, 2))[:2].T
    upright = np.array([grid.upright_point(corner, shape) for corner in corners]) + 0.5
    return [*upright.min(axis=0), *upright.max(axis=0)]
