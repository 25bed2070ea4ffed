"""Telling the frames that can be judged from those that cannot.

Rules on light and detail find the dark, bright, featureless and blurred ones. A small network, which
`scripts/train_usability.py` makes, finds pictures of other things. Both keep wide of frames that show a polyp.
"""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from polyp_monai.media.view import View, find_view, resize

NOT_ENDOSCOPY = "not endoscopy"
SIDE = 128
NETWORK_SIDE = 64
WEIGHTS = Path(__file__).with_name("usability.npz")
_MIDDLE = np.s_[20:-20, 20:-20]
"""Clear of the cut corners, whose edges are sharp in any frame."""
_BLACK = 13
_DIM = 40
_WHITE = 225
_WHITE_SHARE = 0.6
_LEAST_CONTRAST = 0.05
_LEAST_DETAIL = 0.0105
"""The strongest fine detail, as a share of the mean brightness."""
_LEAST_SHARPNESS = 0.17
"""The strongest fine detail, as a share of the strongest coarse detail."""
_CLOSE_CALL = 4
_CORNER = 80


def why_unusable(frame: np.ndarray, view: View, certain: bool = False) -> str | None:
    """Why no model can judge this RGB frame: `dark`, `bright`, `red-out`, `blurred` or `not endoscopy`. Or None.

    If `view` is the whole frame, the endoscope's picture is looked for in it, unless the view is `certain`.
    """
    if not certain and view == View.whole(frame):
        view = find_view(frame)
    picture = view.crop(frame)
    if min(picture.shape[:2]) > 4 * SIDE:  # sixteen samples a pixel are enough, and far quicker than all
        picture = cv2.resize(picture, (2 * SIDE, 2 * SIDE), interpolation=cv2.INTER_LINEAR)
    picture = resize(picture, SIDE, SIDE)
    return _why_featureless(picture) or (NOT_ENDOSCOPY if _is_strange(picture) else None)


def _why_featureless(picture: np.ndarray) -> str | None:
    middle = np.ascontiguousarray(picture[_MIDDLE])
    brightest = cv2.erode(middle, None).max()  # type: ignore[call-overload]
    if brightest < _BLACK:
        return "dark"
    if cv2.inRange(middle, np.full(3, _WHITE), np.full(3, 255)).mean() > 255 * _WHITE_SHARE:
        return "bright"
    grey = cv2.cvtColor(picture.astype(np.float32), cv2.COLOR_RGB2GRAY)
    light = grey[_MIDDLE].mean()
    fine, coarse = _detail(grey, 0.7), _detail(grey, 3)
    if grey[_MIDDLE].std() < _LEAST_CONTRAST * light or fine < _LEAST_DETAIL * light:
        red, green, blue, _ = cv2.mean(middle)
        if brightest < _DIM:
            return "dark"
        if min(red, green, blue) > _WHITE - _DIM:
            return "bright"
        return "red-out" if red > 1.4 * max(green, blue) else "blurred"
    return "blurred" if fine < _LEAST_SHARPNESS * coarse else None


def _detail(grey: np.ndarray, sigma: float) -> float:
    """The 99th percentile of the contrast between this scale and twice it."""
    band = cv2.absdiff(cv2.GaussianBlur(grey, (0, 0), sigma), cv2.GaussianBlur(grey, (0, 0), 2 * sigma))
    values = band[_MIDDLE].ravel()
    rank = len(values) * 99 // 100
    return float(np.partition(values, rank)[rank])


def _is_strange(picture: np.ndarray) -> bool:
    """A close call is decided by the picture's four turns and four corners together."""
    first = strangeness(picture)
    if abs(first) > _CLOSE_CALL:
        return first > 0
    turns = [np.ascontiguousarray(np.rot90(picture, turn)) for turn in (1, 2, 3)]
    ends = (np.s_[:_CORNER], np.s_[-_CORNER:])
    corners = [picture[rows, columns] for rows in ends for columns in ends]
    return first + sum(map(strangeness, turns + corners)) > 0


def network_input(picture: np.ndarray) -> np.ndarray:
    """A picture at the network's size and a standard brightness, as float32 around 0."""
    small = resize(picture, NETWORK_SIDE, NETWORK_SIDE).astype(np.float32)
    return np.minimum(small / (small.mean() + 1), 4) - 1


def strangeness(picture: np.ndarray) -> float:
    """Above 0 for a picture that is not endoscopy. The network is 3x3 convolutions of stride 2, and a linear layer."""
    *convolutions, (weights, bias) = _layers()
    maps = network_input(picture)
    for kernel, offset in convolutions:
        side = len(maps)
        padded = np.zeros((side + 2, side + 2, maps.shape[2]), np.float32)  # np.pad takes longer than the layer
        padded[1:-1, 1:-1] = maps
        patches = [padded[y : y + side : 2, x : x + side : 2] for y in range(3) for x in range(3)]
        maps = np.maximum(np.concatenate(patches, axis=2) @ kernel + offset, 0)
    return float(maps.mean(axis=(0, 1)) @ weights + bias)


@cache
def _layers() -> list[tuple[np.ndarray, np.ndarray]]:
    with np.load(WEIGHTS) as stored:
        arrays = [stored[name].astype(np.float32) for name in stored.files]
    return list(zip(arrays[::2], arrays[1::2], strict=True))
