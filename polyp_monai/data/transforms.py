"""MONAI dictionary transforms that read a frame and bring it to the network. The keys are `image` and `label`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from polyp_monai.data.checks import read_pair
from polyp_monai.media.sources import read_image
from polyp_monai.media.view import channels_first, choose_view, prepare, resize


class LoadImageRGBd(Transform):
    """Replace the path `image` by an upright uint8 (H, W, 3) array, and keep it as `path`.

    If there is a `label`, it becomes a boolean (H, W) array.
    """

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        loaded = {**data, "path": str(data["image"])}
        if "label" in data:
            loaded["image"], loaded["label"] = read_pair(data["image"], data["label"])
        else:
            loaded["image"] = read_image(data["image"])
        return loaded


class PrepareFramed(Transform):
    """Make `image` the network's (3, size, size) input, and record as `view` which part of the frame it shows."""

    def __init__(self, size: int, field_of_view: bool) -> None:
        self.size = size
        self.field_of_view = field_of_view

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image, view = prepare(data["image"], self.size, self.field_of_view)
        return {**data, "image": torch.from_numpy(image), "view": torch.tensor(view)}


class ShrinkPaird(Transform):
    """Cut the pair to the field of view and make it a square that is cheap to cache. `label` becomes 0 to 255."""

    def __init__(self, size: int, field_of_view: bool) -> None:
        self.size = size
        self.field_of_view = field_of_view

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        view = choose_view(data["image"], self.field_of_view)
        image, label = view.crop(data["image"]), view.crop(data["label"]).astype(np.uint8) * 255
        size = min(self.size, max(label.shape))
        return {**data, "image": resize(image, size, size), "label": resize(label, size, size)}


class PairToTensord(Transform):
    """Give `image` as (3, size, size) and `label` as (1, size, size), both in [0, 1], and an `id` for the item."""

    def __init__(self, size: int) -> None:
        self.size = size

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image, label = (resize(data[key], self.size, self.size) for key in ("image", "label"))
        return {
            "image": torch.from_numpy(channels_first(image)),
            "label": torch.from_numpy(channels_first(label[..., None])),
            "id": f"{data.get('path')}:{data.get('erase')}",
        }
