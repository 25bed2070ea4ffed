"""Placing the window through which the network looks at a prompt."""

from collections.abc import Sequence

import numpy as np

from polyp_monai.data.prompts import Box
from polyp_monai.media.view import View

_MARGIN = 1.3
"""A window is this many times as wide as what it is placed around."""
_LEAST_WINDOW = 0.1
_LEAST_FILL = 0.45
_CLEARANCE = 0.04


def around(boxes: Sequence[Box | None]) -> Box:
    lefts, tops, rights, bottoms = zip(*filter(None, boxes), strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def window_for(extent: Box, bounds: View) -> View:
    corners, limits = np.reshape(extent, (2, 2)), np.reshape(bounds.box, (2, 2))
    sides, room = corners[1] - corners[0], limits[1] - limits[0]
    size = np.ceil((_MARGIN * np.maximum(sides, sides.max() / 2)).clip(_LEAST_WINDOW * room, room))
    corner = np.rint(corners.mean(axis=0) - size / 2).clip(limits[0], limits[1] - size)
    left, top, right, bottom = (int(value) for value in (*corner, *(corner + size)))
    return View(left, top, right, bottom, bounds.height, bounds.width)


def suits(window: View, extent: Box, bounds: View) -> bool:
    """Whether the window holds `extent` with some room, and is not much larger than one placed for it."""
    corners, limits = np.reshape(window.box, (2, 2)), np.reshape(bounds.box, (2, 2))
    sides = corners[1] - corners[0]
    wanted = (np.reshape(extent, (2, 2)) + _CLEARANCE * np.array([-sides, sides])).clip(limits[0], limits[1])
    holds = (wanted[0] >= corners[0]).all() and (wanted[1] <= corners[1]).all()
    ideal = np.reshape(window_for(extent, bounds).box, (2, 2))
    return bool(holds and (ideal[1] - ideal[0]).prod() >= _LEAST_FILL * sides.prod())
