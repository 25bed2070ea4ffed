"""Telling the frames that can be judged from those that cannot."""

import numpy as np

from polyp_monai.media.view import View, find_view, resize

_SIDE = 128


def why_unusable(frame: np.ndarray, view: View) -> str | None:
    """Why no model can judge this RGB frame, or None. If `view` is the whole frame, the picture is looked for in it."""
    if view == View.whole(frame):
        view = find_view(frame)
    picture = resize(view.crop(frame), _SIDE, _SIDE)
    middle = picture[16:-16, 16:-16]
    if middle.max() < 6:
        return "dark"
    if middle.min() > 240:
        return "bright"
    return None
