"""Outlining what a user points at, with a box or with clicks."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from polyp_monai.data.prompts import Box, Click, depth_within, draw_hints, tight_box
from polyp_monai.inference.findings import Polyp, Result, find_polyps, paint, sigmoid
from polyp_monai.inference.prompt_checks import MAX_CLICKS, check_box, check_clicks
from polyp_monai.inference.prompt_model import PromptModel
from polyp_monai.inference.recent import Recent
from polyp_monai.inference.zoom import around, suits, window_for
from polyp_monai.media.view import View, restore

_MOVES = 2
_KEPT_WINDOWS = 4
_KEPT_OUTLINES = 2 * MAX_CLICKS
_SPECK = 0.2
"""In a box, a region under this share of the largest is dropped."""
_INSISTENCE = 0.5
"""The logit that a click's pixel is given, if the network had it on the wrong side."""


@dataclass(frozen=True)
class _Outline:
    """The network's logits for a window of the frame."""

    window: View
    logits: np.ndarray

    def extent(self) -> Box | None:
        """The box around the outline, in the frame's pixels."""
        if not (self.logits > 0).any():
            return None
        left, top, right, bottom = self.window.box
        cell = np.tile([right - left, bottom - top], 2) / len(self.logits)
        return tuple((np.array(tight_box(self.logits > 0)) * cell + [left, top, left, top]).tolist())

    def seen_from(self, window: View) -> np.ndarray:
        """The probabilities on another window's grid."""
        side = len(self.logits)
        own, other = np.reshape(self.window.box, (2, 2)), np.reshape(window.box, (2, 2))
        scale = (other[1] - other[0]) / (own[1] - own[0])
        shift = (other[0] - own[0]) / (own[1] - own[0]) * side + (scale - 1) / 2
        matrix = np.column_stack([np.diag(scale), shift])
        return cv2.warpAffine(sigmoid(self.logits), matrix, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


class Outliner:
    """Outlines on one frame. It remembers its work, and yet the same prompt always gives the same outline.

    Each click refines the outline of the clicks before it, in a window around that outline.

    Args:
        detect: gives the model's own result for the frame.

    Attributes:
        shape: the frame's height and width.
    """

    def __init__(self, frame: np.ndarray, view: View, model: PromptModel, detect: Callable[[], Result]) -> None:
        self.shape = (view.height, view.width)
        self._frame = frame
        self._view = view
        self._model = model
        self._detect = detect
        self._detected: Result | None = None
        self._prepared: Recent[Any] = Recent(_KEPT_WINDOWS)
        self._outlines: Recent[_Outline] = Recent(_KEPT_OUTLINES)
        self._lock = threading.Lock()

    def __call__(self, box: Sequence[float] | None = None, clicks: Sequence[Sequence[Any]] | None = None) -> Result:
        """The outline for a box, for clicks, or for both.

        Without a box or a click on a polyp, the clicks correct the model's own mask.

        Args:
            box: left, top, right and bottom, in pixels.
            clicks: all so far, each as x, y and whether that pixel is polyp.
        """
        height, width = self.shape
        checked_box = None if box is None else check_box(box, width, height)
        checked = () if clicks is None else check_clicks(clicks, width, height)
        with self._lock:
            if not checked_box and not any(click.polyp for click in checked):
                self._detected = self._detected or self._detect()
                if not any(self._detected.mask[click.y, click.x] for click in checked):
                    return self._detected.with_polyps(self._detected.polyps)  # a mask that the caller may change
                seeds = _seeds(self._detected, checked)
                if not seeds:
                    return self._detected.with_polyps([])
                checked = seeds + checked
            outline = self._replay(checked_box, checked)
        return self._result(outline, checked_box, checked)

    def _replay(self, box: Box | None, clicks: tuple[Click, ...]) -> _Outline:
        first = 0 if box else 1 + [click.polyp for click in clicks].index(True)
        outline = None
        for count in range(first, len(clicks) + 1):
            prompt = box, clicks[:count]
            outline = self._outlines.get(prompt, partial(self._refine, outline, *prompt))
        assert outline is not None
        return outline

    def _refine(self, earlier: _Outline | None, box: Box | None, clicks: tuple[Click, ...]) -> _Outline:
        """Look through the last window while it suits the outline, since a new one must pass the encoder."""
        pointed: list[Box] = [(click.x, click.y, click.x + 1, click.y + 1) for click in clicks if click.polyp]
        pointed += [box] if box else []
        bounds = self._bounds(around(pointed))
        if earlier:
            extent = around([*pointed, earlier.extent()])
            window = earlier.window if suits(earlier.window, extent, bounds) else window_for(extent, bounds)
        else:
            window = window_for(around(pointed), bounds) if box else bounds
        outline = self._look(window, earlier, box, clicks)
        for _ in range(_MOVES):
            extent = around([*pointed, outline.extent()])
            if suits(outline.window, extent, bounds):
                break
            outline = self._look(window_for(extent, bounds), earlier, box, clicks)
        return outline

    def _bounds(self, pointed: Box) -> View:
        """The field of view, widened if the user points beyond it."""
        left, top, right, bottom = pointed
        corners = math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)
        return self._view.around(View.stated(corners, self._frame))

    def _look(self, window: View, earlier: _Outline | None, box: Box | None, clicks: Sequence[Click]) -> _Outline:
        prepared = self._prepared.get(window, lambda: self._model.prepare(window.crop(self._frame)))
        before = earlier.seen_from(window) if earlier else np.zeros(prepared[0].shape[-2:], np.float32)
        logits = self._model.decode(prepared, draw_hints(box, clicks, window.box, before))
        return _Outline(window, logits)

    def _result(self, outline: _Outline, box: Box | None, clicks: Sequence[Click]) -> Result:
        window = outline.window
        logits = restore(outline.logits, window)
        inside = window.crop(logits)
        if box:
            boxed = logits[int(box[1]) : math.ceil(box[3]), int(box[0]) : math.ceil(box[2])]
            if boxed.max() <= 0:  # the user says that there is something, so give the likelier half
                boxed -= np.median(boxed) - 1e-3
        _obey(inside, window, clicks)
        probability = np.zeros_like(logits)
        window.crop(probability)[:] = sigmoid(inside)
        regions = find_polyps(logits > 0, probability)
        in_box = [region for region in regions if box and _meets(region, box)]
        wanted = [
            region
            for region in regions
            if any(click.polyp and _holds(region, click) for click in clicks)
            or (region in in_box and region.area >= _SPECK * in_box[0].area)
        ]
        return Result(paint(wanted, logits.shape), probability, wanted, self._view)


def _holds(polyp: Polyp, click: Click) -> bool:
    left, top, right, bottom = polyp.box
    x, y = click.x, click.y
    return left <= x < right and top <= y < bottom and bool(polyp.region[y - top, x - left])


def _meets(polyp: Polyp, box: Box) -> bool:
    left, top, right, bottom = polyp.box
    return left < box[2] and box[0] < right and top < box[3] and box[1] < bottom


def _obey(logits: np.ndarray, window: View, clicks: Sequence[Click]) -> None:
    """Bend the window's logits around each click that they contradict. Of two clicks on one pixel, the later wins."""
    height, width = logits.shape
    wishes = {(click.y - window.top, click.x - window.left): 1 if click.polyp else -1 for click in clicks}
    wishes = {(y, x): sign for (y, x), sign in wishes.items() if 0 <= y < height and 0 <= x < width}
    for reach in (0.03 * max(height, width), 0.01 * max(height, width), 0.1):
        for (y, x), sign in wishes.items():
            if sign * logits[y, x] <= 0:
                down = np.exp(-0.5 * ((np.arange(height) - y) / reach) ** 2)
                across = np.exp(-0.5 * ((np.arange(width) - x) / reach) ** 2)
                logits += (sign * _INSISTENCE - logits[y, x]) * np.outer(down, across).astype(np.float32)


def _seeds(detected: Result, clicks: Sequence[Click]) -> tuple[Click, ...]:
    """A click in the middle of each detected polyp, unless the user has clicked one away there."""
    seeds = []
    for polyp in detected.polyps:
        left, top = polyp.box[:2]
        depth = depth_within(polyp.region)
        struck = [depth[click.y - top, click.x - left] for click in clicks if _holds(polyp, click)]
        if max(struck, default=0) < depth.max() / 2:
            y, x = divmod(int(depth.argmax()), depth.shape[1])
            seeds.append(Click(left + x, top + y, True))
    return tuple(seeds)
