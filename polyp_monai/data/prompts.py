"""What a user points at, how the network is shown it, and a simulated user who points."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

Box = tuple[float, float, float, float]
"""Left, top, right and bottom; right and bottom are exclusive."""

_SHARP, _WIDE = 0.025, 0.12
"""The reach of a hint, as a share of the picture's side."""


class Click(NamedTuple):
    """A pixel, and whether it is polyp."""

    x: int
    y: int
    polyp: bool


def draw_hints(box: Box | None, clicks: Sequence[Click], window: Box, earlier: np.ndarray) -> np.ndarray:
    """The (7, side, side) maps that `PromptDecoder` takes.

    Args:
        window: the part of the frame that the maps show.
        earlier: the (side, side) probabilities of the last outline, or zeros.
    """
    left, top, right, bottom = window
    width, height = right - left, bottom - top
    across = (np.arange(len(earlier), dtype=np.float32) + 0.5) / len(earlier)
    down = across[:, None]
    hints = np.zeros((7, *earlier.shape), np.float32)
    for click in clicks:
        squared = (across - (click.x + 0.5 - left) / width) ** 2 + (down - (click.y + 0.5 - top) / height) ** 2
        for channel, reach in enumerate((_SHARP, _WIDE), 0 if click.polyp else 2):
            hints[channel] = np.maximum(hints[channel], np.exp(-squared / (2 * reach**2)))
    if box:
        depth_across = np.minimum(across - (box[0] - left) / width, (box[2] - left) / width - across)
        depth_down = np.minimum(down - (box[1] - top) / height, (box[3] - top) / height - down)
        for channel, reach in enumerate((_SHARP, _WIDE), 4):
            hints[channel] = np.tanh(np.minimum(depth_across, depth_down) / reach)
    hints[6] = earlier
    return hints


def depth_within(region: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the region's rim. The picture's edge is a rim too."""
    padded = np.pad(region, 1).astype(np.uint8)
    return cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]


def tight_box(region: np.ndarray) -> Box:
    left, top, width, height = cv2.boundingRect(region.astype(np.uint8))
    return left, top, left + width, top + height


def loosened(box: Box, share: float, random: np.random.Generator) -> Box:
    """Each side moves in or out by up to `share` of the box's width or height."""
    sides = np.tile([box[2] - box[0], box[3] - box[1]], 2)
    left, top, right, bottom = (box + sides * random.uniform(-share, share, 4)).tolist()
    return left, top, right, bottom


def correcting_click(mask: np.ndarray, truth: np.ndarray, random: np.random.Generator | None = None) -> Click | None:
    """A click on the deepest point of the deeper error, or with `random` anywhere well inside it. None without one."""
    missed, extra = depth_within(truth & ~mask), depth_within(mask & ~truth)
    polyp = bool(missed.max() >= extra.max())
    depth = missed if polyp else extra
    if not depth.any():
        return None
    index = depth.argmax() if random is None else random.choice(np.flatnonzero(depth > 0.3 * depth.max()))
    y, x = divmod(int(index), depth.shape[1])
    return Click(x, y, polyp)
