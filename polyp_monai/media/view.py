"""The endoscope's field of view within a frame, and moving between it and the network's square."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from polyp_monai.errors import MediaError
from polyp_monai.media.insets import without_inset

_SEARCH_SIDE = 400
_FLAT_SHARE = 0.02
_TOLERANCE = 7
_THICKER_THAN_TEXT = np.ones((7, 7), np.uint8)
_DIM = 100
_NORMAL = 200
"""A picture whose brightest patch is under `_DIM` is searched again, brightened until that patch is `_NORMAL`."""


class View(NamedTuple):
    """A box (right and bottom exclusive) in a frame of `height` by `width`."""

    left: int
    top: int
    right: int
    bottom: int
    height: int
    width: int

    @classmethod
    def whole(cls, frame: np.ndarray) -> "View":
        height, width = frame.shape[:2]
        return cls(0, 0, width, height, height, width)

    @classmethod
    def stated(cls, box: Sequence[int], frame: np.ndarray) -> "View":
        """The view whose left, top, right and bottom begin `box`."""
        height, width = frame.shape[:2]
        left, top, right, bottom = map(int, box[:4])
        if not (0 <= left < right <= width and 0 <= top < bottom <= height):
            raise MediaError(f"the field of view {left},{top},{right},{bottom} does not fit a {width}x{height} frame")
        return cls(left, top, right, bottom, height, width)

    @property
    def box(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.right, self.bottom

    def around(self, other: "View") -> "View":
        """The least box that holds both."""
        left, top = min(self.left, other.left), min(self.top, other.top)
        right, bottom = max(self.right, other.right), max(self.bottom, other.bottom)
        return View(left, top, right, bottom, self.height, self.width)

    def crop(self, array: np.ndarray) -> np.ndarray:
        return array[self.top : self.bottom, self.left : self.right]


def resize(pixels: np.ndarray, width: int, height: int, quick: bool = False) -> np.ndarray:
    """Resize, averaging when shrinking so that fine texture does not alias.

    Args:
        quick: interpolate what is left after halving, which is good enough to look at.
    """
    while pixels.shape[0] >= 2 * height and pixels.shape[1] >= 2 * width:
        # OpenCV halves an even-sized image many times faster than it averages by any other factor.
        rows, columns = pixels.shape[0] // 2, pixels.shape[1] // 2
        pixels = cv2.resize(pixels[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)
    averaging = not quick and pixels.shape[0] > height and pixels.shape[1] > width
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if averaging else cv2.INTER_LINEAR)


def find_view(frame: np.ndarray) -> View:
    """The box around the picture, without the borders and text panels of the screen. In doubt, the whole frame.

    The screen is whatever is black or has a colour that lies flat along the frame's edge. Text is too thin to
    survive an opening, and a thumbnail is too small beside the picture. An inset is told by its shape.
    """
    height, width = frame.shape[:2]
    step = -(-max(height, width) // _SEARCH_SIDE)
    if min(height, width) < 16 * step:
        return View.whole(frame)
    small = cv2.resize(frame, (width // step, height // step), interpolation=cv2.INTER_NEAREST)
    view = _search(small, height, width)
    rows, columns = np.s_[view.top // step : view.bottom // step], np.s_[view.left // step : view.right // step]
    brightest = cv2.erode(small[rows, columns], _THICKER_THAN_TEXT)[..., :2].max()
    if not 0 < brightest < _DIM:
        return view
    brightened = _search(cv2.convertScaleAbs(small, alpha=_NORMAL / float(brightest)), height, width)
    return brightened if view == View.whole(frame) else view.around(brightened)


def _search(small: np.ndarray, height: int, width: int) -> View:
    whole = View(0, 0, width, height, height, width)
    screen: np.ndarray = cv2.inRange(small, np.zeros(3), np.full(3, 12.0))
    for colour in _screen_colours(small):
        screen |= cv2.inRange(small, colour - _TOLERANCE, colour + _TOLERANCE)
    picture = cv2.morphologyEx(~screen, cv2.MORPH_OPEN, _THICKER_THAN_TEXT)
    if not picture.any():
        return whole
    x, y, across, down = cv2.boundingRect(without_inset(_large_parts(picture), small).view(np.uint8))
    scale_x, scale_y = width / small.shape[1], height / small.shape[0]
    left, right = round(x * scale_x), round((x + across) * scale_x)
    top, bottom = round(y * scale_y), round((y + down) * scale_y)
    plausible = (right - left) * (bottom - top) >= 0.04 * height * width and 0.5 <= (right - left) / (bottom - top) <= 2
    return View(left, top, right, bottom, height, width) if plausible else whole


def _large_parts(picture: np.ndarray) -> np.ndarray:
    """Where the parts lie that are at least a quarter as large as the largest."""
    count, labels = cv2.connectedComponents(picture, connectivity=4)
    if count == 2:  # the background and one part, as on most frames
        return picture > 0
    areas = np.bincount(labels.ravel())
    large = areas >= 0.25 * areas[1:].max()
    large[0] = False
    return large[labels]


def _screen_colours(frame: np.ndarray) -> np.ndarray:
    """The colours that fill long flat stretches of the frame's edge and are not the red of mucosa."""
    edge = np.concatenate([frame[1], frame[:, -2], frame[-2], frame[:, 1]]).astype(np.int32)
    flat = edge[4:][np.abs(edge[4:] - edge[:-4]).max(axis=1) <= 2]
    flat = flat[flat[:, 0] <= flat[:, 1:].max(axis=1) + 3]
    _, first, counts = np.unique((flat >> 2) @ np.array([4096, 64, 1]), return_index=True, return_counts=True)
    return flat[first[counts >= _FLAT_SHARE * len(edge)]].astype(np.float64)


def choose_view(frame: np.ndarray, field_of_view: bool) -> View:
    return find_view(frame) if field_of_view else View.whole(frame)


def prepare(frame: np.ndarray, size: int, field_of_view: bool) -> tuple[np.ndarray, View]:
    """An RGB frame as the network takes it, float32 (3, size, size) in [0, 1], and the part that this shows."""
    view = choose_view(frame, field_of_view)
    return channels_first(resize(view.crop(frame), size, size)), view


def channels_first(frame: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(frame.transpose(2, 0, 1)) * np.float32(1 / 255)


def restore(values: np.ndarray, view: View) -> np.ndarray:
    """A (size, size) map from the network, resized into the whole frame. It is zero outside the view."""
    restored = np.zeros((view.height, view.width), values.dtype)
    cv2.resize(values, (view.right - view.left, view.bottom - view.top), dst=view.crop(restored))
    return restored
