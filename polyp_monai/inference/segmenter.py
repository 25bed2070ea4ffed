"""The Python entry point."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from polyp_monai.inference.backends import DEVICE_OF, open_backend
from polyp_monai.inference.devices import pick_device
from polyp_monai.inference.findings import Result
from polyp_monai.inference.models import StoredModel
from polyp_monai.inference.outliner import Outliner
from polyp_monai.inference.prompt_model import PromptModel
from polyp_monai.inference.upload import upload
from polyp_monai.media.pixels import check_size, to_rgb
from polyp_monai.media.sources import read_image
from polyp_monai.media.stills import pil_pixels
from polyp_monai.media.usability import why_unusable
from polyp_monai.media.view import View, channels_first, choose_view, resize

Picture = np.ndarray | Image.Image | str | Path
_MAX_STREAMS = 4
"""Each stream holds several whole frames in memory."""


class Segmenter:
    """Finds polyps in one frame at a time. Several threads may share one.

    Attributes:
        backend: the name of the back end in use.
        fingerprint: a hash of the weights and of every setting that changes a mask. The back end that `auto`
            takes is not one, since it is checked to give the same masks.
        streams: how many threads should call it at once to keep the machine busy.

    Example:
        >>> result = Segmenter.load("accurate")("frame.png")
        >>> result.mask, result.probability, result.polyps
    """

    def __init__(
        self,
        model: StoredModel,
        device: str,
        threshold: float | None,
        tiles: int | None,
        backend: str,
        throughput: bool,
        detection_threshold: float | None = None,
    ) -> None:
        overrides: dict[str, Any] = {"threshold": threshold, "detection_threshold": detection_threshold, "tiles": tiles}
        spec = replace(model.spec, **{name: value for name, value in overrides.items() if value is not None})
        self.model = model
        self.tiles = spec.tiles
        self.threshold = spec.threshold
        self.detection_threshold = spec.detection_threshold
        if device == "auto" and DEVICE_OF.get(backend) == "cpu":
            device = "cpu"
        self.device = pick_device(device)
        settings = f"{model.digest} {self.threshold} {self.tiles}"
        if backend == "openvino-bf16":
            settings += " bf16"
        if self.detection_threshold:
            settings += f" detection {self.detection_threshold}"
        self.fingerprint = hashlib.sha256(settings.encode()).hexdigest()[:16]
        streams = min(torch.get_num_threads(), _MAX_STREAMS) if throughput else 1
        self.backend, self._infer = open_backend(backend, model, self.device, streams)
        self.streams = 1 if self.backend == "torch" else streams
        if self.tiles > 1:
            from polyp_monai.inference.window import FrameInferer  # MONAI takes seconds to import

            self._infer = partial(FrameInferer(model.spec.image_size), network=self._infer)

    @classmethod
    def load(
        cls,
        model: str | Path = "accurate",
        *,
        device: str = "auto",
        threshold: float | None = None,
        detection_threshold: float | None = None,
        tiles: int | None = None,
        backend: str = "auto",
        throughput: bool = False,
    ) -> "Segmenter":
        """Open a model.

        Args:
            model: `accurate`, `realtime`, a bundle folder or an MLflow URI.
            device: `auto`, `cpu`, `cuda` or `cuda:N`.
            threshold: the probability above which a pixel is polyp; by default the model's own.
            detection_threshold: a region counts only if its highest probability exceeds this; by default the
                model's own. 0 finds the most polyps, and raises the most false alarms.
            tiles: above 1, also look at the frame at this many times the working size, in overlapping tiles;
                by default the model's own.
            backend: `auto`, `torch`, `openvino` or `openvino-bf16` (CPU), or `cuda-graph` (GPU).
            throughput: share the cores among `streams` threads. Each frame takes longer, and a batch less.
        """
        return cls(StoredModel.find(model), device, threshold, tiles, backend, throughput, detection_threshold)

    def __call__(self, image: Picture, field_of_view: Sequence[int] | None = None) -> Result:
        """Segment an RGB array of shape (H, W, 3), a PIL image or a file. The result has the image's size.

        Args:
            field_of_view: left, top, right and bottom of the endoscope's picture. By default it is found.
        """
        frame = as_rgb(image)
        if field_of_view is None:
            view = choose_view(frame, self.model.spec.field_of_view)
        else:
            view = View.stated(field_of_view, frame)
        certain = field_of_view is not None or self.model.spec.field_of_view
        if reason := why_unusable(frame, view, certain):
            return Result.unusable(view, reason)
        size = self.model.spec.image_size * self.tiles
        if self.device.type == "cuda":
            batch = upload(view.crop(frame), size, self.device)
        else:
            batch = torch.from_numpy(channels_first(resize(view.crop(frame), size, size)))[None]
        with torch.inference_mode():
            logits = self._infer(batch)
        return Result.from_logits(logits[0, 0].cpu().numpy(), view, self.threshold, self.detection_threshold)

    def prompt(self, image: Picture) -> Outliner:
        """A function that outlines what a box or clicks point at in this image, and reuses its work between calls.

        Example:
            >>> outline = segmenter.prompt("frame.png")
            >>> outline(box=(120, 80, 260, 210)).mask
            >>> outline(clicks=[(190, 140, True), (250, 90, False)]).mask
        """
        frame = as_rgb(image).copy()  # the caller may reuse its array
        view = choose_view(frame, self.model.spec.field_of_view)
        return Outliner(frame, view, self._prompt_model, partial(self, frame))

    @cached_property
    def _prompt_model(self) -> PromptModel:
        return PromptModel.of(self.model, self.device)


def as_rgb(image: Picture) -> np.ndarray:
    """Whatever a `Segmenter` takes, as uint8 (H, W, 3)."""
    if isinstance(image, str | Path):
        return read_image(image)
    frame = to_rgb(pil_pixels(image) if isinstance(image, Image.Image) else np.asarray(image))
    check_size(frame.shape[1], frame.shape[0])
    return frame
