"""The endoscope's field of view within a frame, and moving between it and the network's square."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from polyp_monai.errors import MediaError

_SEARCH_SIDE = 400
_FLAT_SHARE = 0.02
_TOLERANCE = 7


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

    def crop(self, array: np.ndarray) -> np.ndarray:
        return array[self.top : self.bottom, self.left : self.right]


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize, averaging when shrinking so that fine texture does not alias."""
    while pixels.shape[0] >= 2 * height and pixels.shape[1] >= 2 * width:
        # OpenCV halves an even-sized image many times faster than it averages by any other factor.
        rows, columns = pixels.shape[0] // 2, pixels.shape[1] // 2
        pixels = cv2.resize(pixels[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)
    shrinking = pixels.shape[0] > height and pixels.shape[1] > width
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def find_view(frame: np.ndarray) -> View:
    """The box around the picture, without the borders and text panels of the screen. In doubt, the whole frame.

    The screen is whatever is black or has a colour that lies flat along the frame's edge. Text is too thin to
    survive an opening, and a thumbnail is too small beside the picture.
    """
    height, width = frame.shape[:2]
    step = -(-max(height, width) // _SEARCH_SIDE)
    if min(height, width) < 16 * step:
        return View.whole(frame)
    small = cv2.resize(frame, (width // step, height // step), interpolation=cv2.INTER_NEAREST)
    screen: np.ndarray = cv2.inRange(small, np.zeros(3), np.full(3, 12.0))
    for colour in _screen_colours(small):
        screen |= cv2.inRange(small, colour - _TOLERANCE, colour + _TOLERANCE)
    picture = cv2.morphologyEx(~screen, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    parts = cv2.connectedComponentsWithStats(picture, connectivity=4)[2][1:]
    if not len(parts):
        return View.whole(frame)
    parts = parts[parts[:, 4] >= 0.25 * parts[:, 4].max()]
    scale = np.array([width / small.shape[1], height / small.shape[0]])
    left, top = (parts[:, :2].min(axis=0) * scale).round().astype(int).tolist()
    right, bottom = ((parts[:, :2] + parts[:, 2:4]).max(axis=0) * scale).round().astype(int).tolist()
    plausible = (right - left) * (bottom - top) >= 0.04 * height * width and 0.5 <= (right - left) / (bottom - top) <= 2
    return View(left, top, right, bottom, height, width) if plausible else View.whole(frame)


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
