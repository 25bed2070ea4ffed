"""Whole frames for people to look at. None shows anything outside the endoscope's picture."""

import cv2
import numpy as np

from polyp_monai.inference.findings import Polyp
from polyp_monai.media.view import View, resize
from polyp_monai.reports.blanking import blank_outside

_OUTLINE = (0, 255, 170)
_WASH_CELLS = 4


def draw_overlay(frame: np.ndarray, polyps: list[Polyp], view: View | None = None) -> np.ndarray:
    """A blanked copy of the frame with each polyp outlined. Nothing is filled, so the polyp's surface stays visible."""
    picture = blank_outside(frame, view)
    thickness = _thickness(frame)
    for polyp in polyps:
        outline = np.array(polyp.outline, np.int32)
        label = f"{polyp.confidence:.2f}" if polyp.finding is None else f"#{polyp.finding} {polyp.confidence:.2f}"
        cv2.polylines(picture, [outline], True, _OUTLINE, thickness, cv2.LINE_AA)
        _write(picture, label, (polyp.box[0], max(polyp.box[1] - 3 * thickness, 9 * thickness)), _OUTLINE)
    return picture


def draw_unusable(frame: np.ndarray, reason: str) -> np.ndarray:
    """What stands in for an unusable frame, which may show a face or a room: a wash of its colours, and the reason."""
    height, width = frame.shape[:2]
    wash = cv2.resize(resize(frame, _WASH_CELLS, _WASH_CELLS), (width, height), interpolation=cv2.INTER_LINEAR)
    _write(wash, f"Unusable: {reason}", (width // 20, height // 2), (255, 255, 255))
    return wash


def _thickness(frame: np.ndarray) -> int:
    return max(round(min(frame.shape[:2]) / 250), 1)


def _write(picture: np.ndarray, text: str, corner: tuple[int, int], colour: tuple[int, int, int]) -> None:
    thickness = _thickness(picture)
    for ink, weight in (((0, 0, 0), thickness + 2), (colour, max(thickness // 2, 1))):
        cv2.putText(picture, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.28 * thickness, ink, weight, cv2.LINE_AA)
