"""What a box alone says about a polyp's outline: the chance that each pixel within it is polyp."""

from collections.abc import Sequence

import numpy as np

from polyp_monai.data.samples import Box

_STEEPNESS = 8


def draw_box_prior(boxes: Sequence[Box], height: int, width: int) -> np.ndarray:
    """uint8 (H, W): 0 outside the boxes, near 255 at their centres, and half of that on their inscribed ellipses."""
    prior = np.zeros((height, width), np.uint8)
    for left, top, right, bottom in boxes:
        window = prior[max(top, 0) : bottom, max(left, 0) : right]
        rows, columns = ((2 * np.arange(side) + 1) / side - 1 for side in window.shape)
        radius = np.hypot(rows[:, None], columns)
        chance = 1 / (1 + np.exp(_STEEPNESS * (radius - 1)))
        np.maximum(window, np.rint(255 * chance).astype(np.uint8), out=window)
    return prior
