"""What a box alone says about a polyp's outline: the chance that each pixel within it is polyp."""

from collections.abc import Sequence

import numpy as np

from polyp_monai.data.samples import Box

_STEEPNESS = 8
_RIM = 0.92
"""Where the chance is even, as a share of the inscribed ellipse. Networks that learn all of it draw too large."""


def draw_box_prior(boxes: Sequence[Box], height: int, width: int) -> np.ndarray:
    """uint8 (H, W): 0 outside the boxes, near 255 at their centres, and half of that just within their ellipses."""
    prior = np.zeros((height, width), np.uint8)
    for left, top, right, bottom in boxes:
        window = prior[max(top, 0) : bottom, max(left, 0) : right]
        rows, columns = ((2 * np.arange(side) + 1) / side - 1 for side in window.shape)
        radius = np.hypot(rows[:, None], columns)
        chance = 1 / (1 + np.exp(_STEEPNESS * (radius - _RIM)))
        np.maximum(window, np.rint(255 * chance).astype(np.uint8), out=window)
    return prior
