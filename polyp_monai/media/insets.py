"""Telling the live picture from a smaller one beside it, such as the frozen inset of a video processor."""

import cv2
import numpy as np

_TALLEST = 0.62
_SHORTEST = 0.15
"""An inset's height, as a share of the picture's."""
_FILL = 0.6
_SEAM = 24
"""The step in colour that most rows must take in one column. Tissue has no straight edges."""
_WAIST = 0.88
"""An inset with cut corners narrows to less than this share of its height where it meets the picture."""
_SLACK = 2


def without_inset(picture: np.ndarray, small: np.ndarray) -> np.ndarray:
    """`picture` without what sticks out of it on one side and is a whole small picture of tissue.

    A shadow, or a black box over the picture, can leave a piece that sticks out too. That has no seam or waist.

    Args:
        picture: boolean (H, W), true for what is not screen.
        small: the RGB frame at that size.
    """
    picture = picture.copy()
    for turns in range(4):
        turned = np.rot90(picture, turns)
        turned[:, : _inset_ends(turned, np.rot90(small, turns))] = False
    return picture


def _inset_ends(picture: np.ndarray, small: np.ndarray) -> int:
    """The first column to the right of an inset on the left, or 0."""
    heights = picture.sum(axis=0)
    start, tall = int(np.argmax(heights > 0)), int(np.argmax(heights > _TALLEST * heights.max()))
    if tall - start < _SHORTEST * heights.max():
        return 0
    rows = np.flatnonzero(picture[:, start : (start + tall) // 2 + 1].any(axis=1))
    beyond = picture[: max(rows[0] - _SLACK, 0)].any(axis=0) | picture[rows[-1] + 1 + _SLACK :].any(axis=0)
    end = min(int(np.argmax(beyond)), tall)
    inset = picture[:, :end]
    if not _is_whole_picture(inset, _SHORTEST * heights.max()):
        return 0
    if not _is_whole_picture(picture[:, end:], 0.9 * heights.max()):
        return 0
    red, green, blue = small[:, :end][inset].mean(axis=0)
    if red <= max(0.9 * green, blue):  # a scope guide's panel, which the models have learnt to pass over
        return 0
    junction = np.s_[rows[0] : rows[-1] + 1, max(end - 4 * _SLACK, start) : end + (end - start) // 2]
    narrows = heights[max(end - 2 * _SLACK, start) : end].min() < _WAIST * heights[start:end].max()
    return end if narrows or _has_seam(picture[junction], small[junction]) else 0


def _is_whole_picture(part: np.ndarray, least_height: float) -> bool:
    if not part.any():
        return False
    _, _, width, height = cv2.boundingRect(np.ascontiguousarray(part).view(np.uint8))
    fills = part.sum() >= _FILL * width * height
    return bool(height >= least_height and 0.7 <= width / height <= 2 and fills)


def _has_seam(picture: np.ndarray, pixels: np.ndarray) -> bool:
    """Whether the colour jumps, or the screen shows, down most of some column."""
    steps = np.abs(pixels[:, 2:].astype(np.int16) - pixels[:, :-2]).sum(axis=2)
    broken = (steps > _SEAM) | ~picture[:, 1:-1]
    return bool((broken.mean(axis=0) > 0.7).any())
