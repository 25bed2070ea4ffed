"""The Python entry point."""

import hashlib
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from polyp_monai.errors import UsageError
from polyp_monai.inference.devices import pick_device
from polyp_monai.inference.findings import Result
from polyp_monai.inference.models import StoredModel
from polyp_monai.inference.window import FrameInferer
from polyp_monai.media.pixels import check_size, to_rgb
from polyp_monai.media.sources import read_image
from polyp_monai.media.stills import pil_pixels
from polyp_monai.media.view import prepare

MAX_TILES = 8


class Segmenter:
    """Finds polyps in one frame at a time. Several threads may share one.

    Example:
        >>> result = Segmenter.load("accurate")("frame.png")
        >>> result.mask, result.probability, result.polyps
    """

    def __init__(self, model: StoredModel, device: str, threshold: float | None, tiles: int) -> None:
        self.model, self.tiles = model, tiles
        self.threshold = model.spec.threshold if threshold is None else threshold
        if not 0 < self.threshold < 1:
            raise UsageError(f"threshold must lie between 0 and 1, not {self.threshold}")
        if not 1 <= tiles <= MAX_TILES:
            raise UsageError(f"tiles must be from 1 to {MAX_TILES}, not {tiles}")
        self.device = pick_device(device)
        self.network = model.load().eval().to(self.device)
        self.inferer = FrameInferer(model.spec.image_size)

    @classmethod
    def load(
        cls, model: str | Path = "accurate", *, device: str = "auto", threshold: float | None = None, tiles: int = 1
    ) -> "Segmenter":
        """Open a model.

        Args:
            model: `accurate`, `realtime`, a bundle folder or an MLflow URI.
            device: `auto`, `cpu`, `cuda` or `cuda:N`.
            threshold: the probability above which a pixel is polyp; by default the model's own.
            tiles: above 1, also look at the frame at this many times the working size, in overlapping tiles.
        """
        return cls(StoredModel.find(model), device, threshold, tiles)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weights and of every setting that changes a mask."""
        with self.model.weights.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(repr((self.model.spec, self.threshold, self.tiles)).encode())
        return digest.hexdigest()[:16]

    def __call__(self, image: np.ndarray | Image.Image | str | Path) -> Result:
        """Segment an RGB array of shape (H, W, 3), a PIL image or a file. The result has the image's size."""
        if isinstance(image, str | Path):
            frame = read_image(image)
        else:
            frame = to_rgb(pil_pixels(image) if isinstance(image, Image.Image) else np.asarray(image))
            check_size(frame.shape[1], frame.shape[0])
        prepared, view = prepare(frame, self.model.spec.image_size * self.tiles, self.model.spec.field_of_view)
        with torch.inference_mode():
            logits = self.inferer(torch.from_numpy(prepared)[None].to(self.device), self.network)
        return Result.from_logits(logits[0, 0].cpu().numpy(), view, self.threshold)
