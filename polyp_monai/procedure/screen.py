"""What a video's screen does over time: where its picture lies, and whether that is frozen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from polyp_monai.media.usability import why_unusable
from polyp_monai.media.view import View, find_view, resize

_SLACK = 0.02
"""Two views are the same if no side differs by more than this share of the frame's longer side."""
_FRAMES_TO_GROW = 3
_SECONDS_TO_SHRINK = 2.0
_THUMBNAIL_SIDE = 96
_NOISE = 0.025
"""How much a frozen picture's thumbnail can change with noise and compression, as a share of its brightest value."""


@dataclass(frozen=True)
class SteadyView:
    """The field of view of a video, which a single frame only hints at.

    A dark part of the picture looks like the screen. So the view grows as soon as a few frames show more picture, and
    shrinks only to a box that stays the same for seconds.

    Attributes:
        view: None until a usable frame has been seen.
        rival: the differing view of the latest frames, and `since` when they have agreed on it.
        wider: the latest frames' views, for as long as each reaches outside `view`.
    """

    view: View | None = None
    rival: View | None = None
    since: float = 0.0
    wider: tuple[View, ...] = ()

    def after(self, frame: np.ndarray, time: float) -> tuple["SteadyView", View]:
        """The state after this frame, and the view to use for it."""
        found = find_view(frame)
        known = self.view if self.view and (self.view.height, self.view.width) == frame.shape[:2] else None
        if known and _same(found, known):
            return SteadyView(known), known
        if why_unusable(frame, found, certain=True):
            return self, known or found
        if known is None:
            return SteadyView(found), found
        state = self if self.rival and _same(found, self.rival) else replace(self, rival=found, since=time)
        if time - state.since >= _SECONDS_TO_SHRINK:
            return SteadyView(found), found
        wider = () if _same(known.around(found), known) else (*self.wider, found)
        if len(wider) >= _FRAMES_TO_GROW:
            known, wider = known.around(_shared(wider)), ()
        return replace(state, view=known, wider=wider), known

    def state(self) -> list[Any]:
        return [self.view, self.rival, self.since, self.wider]

    @classmethod
    def restored(cls, state: list[Any]) -> "SteadyView":
        view, rival, since, wider = state
        return cls(view and View(*view), rival and View(*rival), since, tuple(View(*one) for one in wider))


def _same(one: View, other: View) -> bool:
    return bool(np.abs(np.subtract(one.box, other.box)).max() <= _SLACK * max(one.height, one.width))


def _shared(views: Sequence[View]) -> View:
    lefts, tops, rights, bottoms, heights, widths = zip(*views, strict=True)
    return View(max(lefts), max(tops), min(rights), min(bottoms), heights[0], widths[0])


class FreezeDetector:
    """Compares each picture with the last one that differed, so that a slow drift is never taken for a freeze."""

    def __init__(self) -> None:
        self._view: View | None = None
        self._thumbnail = np.zeros(0, np.uint8)

    def is_frozen(self, frame: np.ndarray, view: View) -> bool:
        thumbnail = resize(view.crop(frame), _THUMBNAIL_SIDE, _THUMBNAIL_SIDE)
        if view == self._view:
            change, noise = cv2.absdiff(thumbnail, self._thumbnail), _NOISE * float(self._thumbnail.max())
            if change.max() <= 2 * noise and change.mean() <= noise / 6:
                return True
        self._view, self._thumbnail = view, thumbnail
        return False
