"""MONAI dictionary transforms that read a frame and bring it to the network.

Each gives channel-first tensors in [0, 1]. Of its `keys`, the first is the image and a second is its label.
"""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform

from polyp_monai.data.cache import PairCache, shrink_pair
from polyp_monai.data.channels import image_pixels, label_pixels, to_channels
from polyp_monai.data.samples import Sample, read_sample
from polyp_monai.errors import UsageError
from polyp_monai.media.usability import why_unusable
from polyp_monai.media.view import View, prepare, resize

Item = Mapping[Hashable, Any]
PAIR = ("image", "label")


class PairTransform(MapTransform):
    """A transform of an image together with its label."""

    def __init__(self, keys: KeysCollection = PAIR) -> None:
        super().__init__(keys)
        if len(self.keys) != 2:
            raise UsageError(f"{type(self).__name__} takes two keys, the image's and the label's, not {self.keys}")

    def read(self, data: Item) -> tuple[np.ndarray, np.ndarray]:
        return image_pixels(data[self.keys[0]]), label_pixels(data[self.keys[1]])

    def written(self, data: Item, image: np.ndarray, label: np.ndarray) -> dict[Hashable, Any]:
        return {**data, self.keys[0]: to_channels(image), self.keys[1]: to_channels(label)}


class LoadImageRGBd(MapTransform):
    """Read an image upright as (3, H, W), and its label as (1, H, W), with the readers of `polyp-monai`.

    The image's path is kept as `path`. An empty label path means that the image is polyp-free.

    Args:
        cache: gives the items that have a `sample` number, already cut to their field of view and shrunk.
        samples: or these give them at their full size. Such a label need not be a file.
    """

    def __init__(
        self, keys: KeysCollection = "image", cache: PairCache | None = None, samples: Sequence[Sample] = ()
    ) -> None:
        super().__init__(keys)
        self.cache = cache
        self.samples = samples

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        loaded = {**data, "path": str(data[self.keys[0]])}
        if self.cache and "sample" in data:
            arrays = self.cache.pair(data["sample"])
            loaded["shrunk"] = True
        else:
            frame, mask = read_sample(self._sample(data))
            arrays = (frame, mask * np.uint8(255))
        for key, array in zip(self.keys, arrays, strict=False):
            loaded[key] = to_channels(array)
        return loaded

    def _sample(self, data: Item) -> Sample:
        if self.samples and "sample" in data:
            return self.samples[data["sample"]]
        label = data[self.keys[1]] if len(self.keys) > 1 else None
        return Sample(Path(data[self.keys[0]]), Path(label) if label else None, "")


class PrepareFramed(MapTransform):
    """Make the image the network's (3, size, size) input.

    `view` records which part of the frame it shows, and `unusable` why it cannot be judged, if so.
    """

    def __init__(self, keys: KeysCollection, size: int, field_of_view: bool = True) -> None:
        super().__init__(keys)
        self.size = size
        self.field_of_view = field_of_view

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        prepared = dict(data)
        for key in self.key_iterator(data):
            frame = image_pixels(data[key])
            if path := getattr(data[key], "meta", {}).get("filename_or_obj"):
                frame = np.ascontiguousarray(frame.swapaxes(0, 1))  # MONAI's own readers put the width first
                prepared["path"] = str(path)
            image, view = prepare(frame, self.size, self.field_of_view)
            prepared[key] = MetaTensor(image)  # MONAI Deploy reads its meta
            prepared["view"] = view  # no tensor, which MONAI Deploy would pass to the network
            prepared["unusable"] = why_unusable(frame, view) or ""
        return prepared


def view_of(data: Item, height: int, width: int) -> View:
    """What `PrepareFramed` recorded, or else the whole of a frame of this size."""
    return View(*map(int, data.get("view", (0, 0, width, height, height, width))))


class ShrinkPaird(PairTransform):
    """Cut the pair to the field of view and make it a square of at most `size`, unless the cache has done so."""

    def __init__(self, keys: KeysCollection, size: int, field_of_view: bool = True) -> None:
        super().__init__(keys)
        self.size = size
        self.field_of_view = field_of_view

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        if data.get("shrunk"):
            return dict(data)
        return self.written(data, *shrink_pair(*self.read(data), self.size, self.field_of_view))


class ResizePaird(PairTransform):
    """Bring the pair to `size`, in the way that prediction resizes a frame. One of that size passes unchanged."""

    def __init__(self, keys: KeysCollection, size: int) -> None:
        super().__init__(keys)
        self.size = size

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        if all(tuple(data[key].shape[1:]) == (self.size, self.size) for key in self.keys):
            return dict(data)
        image, label = (resize(array, self.size, self.size) for array in self.read(data))
        return self.written(data, image, label)
