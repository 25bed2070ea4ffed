"""Labels that are drawn shapes."""

from dataclasses import dataclass

import numpy as np

from polyp_monai.data.samples import Box


@dataclass(frozen=True)
class Boxes:
    """Polyps that have boxes alone."""

    boxes: tuple[Box, ...]
    origin: str = "boxes"
    size: tuple[int, int] | None = None
    """The height and width of the image that they were drawn on, if the label states them."""

    def __str__(self) -> str:
        return self.origin

    def draw(self, height: int, width: int) -> np.ndarray:
        mask = np.zeros(self.size or (height, width), bool)
        for left, top, right, bottom in self.boxes:
            mask[top:bottom, left:right] = True
        return mask
