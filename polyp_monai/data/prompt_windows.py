"""Training samples for the prompt decoder: the windows that `Outliner` would look at."""

from collections.abc import Hashable
from typing import Any

import cv2
import numpy as np
from monai.config import KeysCollection
from monai.transforms import Randomizable

from polyp_monai.data.prompts import tight_box
from polyp_monai.data.transforms import Item, PairTransform
from polyp_monai.media.view import resize

_WHOLE_FRAMES = 0.2
_ALL_POLYPS = 0.2
_SPECK = 0.1
"""A region under this share of the largest is more often a slip of the brush than a polyp."""


class RandPromptWindowd(Randomizable, PairTransform):
    """Keep one polyp of the label, or at times all, and mostly zoom in on it. The result is a square of `size`."""

    def __init__(self, keys: KeysCollection, size: int) -> None:
        super().__init__(keys)
        self.size = size

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        image, label = self.read(data)
        if label.any() and self.R.rand() > _ALL_POLYPS:
            label = label * self._one_region(label)
        if label.any() and self.R.rand() > _WHOLE_FRAMES:
            window = self._window(label)
            image, label = image[window], label[window]
        return self.written(data, resize(image, self.size, self.size), resize(label, self.size, self.size))

    def _one_region(self, label: np.ndarray) -> np.ndarray:
        _, regions, stats, _ = cv2.connectedComponentsWithStats((label > 0).astype(np.uint8))
        areas = stats[1:, cv2.CC_STAT_AREA]
        return regions == 1 + self.R.choice(np.flatnonzero(areas >= _SPECK * areas.max()))

    def _window(self, label: np.ndarray) -> tuple[slice, slice]:
        """It is placed from a rough outline when in use, so it is off-centre, and at times cuts the polyp."""
        corners = np.reshape(tight_box(label > 0), (2, 2))
        extent, frame = corners[1] - corners[0], np.array(label.shape[::-1])
        size = np.maximum(extent, extent.max() / 2) * np.exp(self.R.normal(0.3, 0.17) + self.R.normal(0, 0.08, 2))
        size = size.clip(0.1 * frame, frame)
        centre = corners.mean(axis=0) + self.R.normal(0, 0.06, 2) * extent
        corner = (centre - size / 2).clip(0, frame - size)
        left, top, right, bottom = np.rint([*corner, *(corner + size)]).astype(int)
        return np.s_[top:bottom, left:right]
