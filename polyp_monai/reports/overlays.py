"""Pictures for people."""

import cv2
import numpy as np

from polyp_monai.inference.findings import Polyp
from polyp_monai.media.stills import encode
from polyp_monai.media.view import resize

_OUTLINE = (0, 255, 170)
_PREVIEW_SIDE = 360


def draw_overlay(frame: np.ndarray, polyps: list[Polyp]) -> np.ndarray:
    """A copy of the frame with each polyp outlined. Nothing is filled, so the polyp's surface stays visible."""
    picture = frame.copy()
    thickness = max(round(min(frame.shape[:2]) / 250), 1)
    for polyp in polyps:
        outline = np.array(polyp.outline, np.int32)
        label = f"{polyp.confidence:.2f}" if polyp.finding is None else f"#{polyp.finding} {polyp.confidence:.2f}"
        corner = (polyp.box[0], max(polyp.box[1] - 3 * thickness, 9 * thickness))
        cv2.polylines(picture, [outline], True, _OUTLINE, thickness, cv2.LINE_AA)
        for colour, weight in (((0, 0, 0), thickness + 2), (_OUTLINE, max(thickness // 2, 1))):
            cv2.putText(picture, label, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.28 * thickness, colour, weight, cv2.LINE_AA)
    return picture


def preview(frame: np.ndarray) -> bytes:
    """A small JPEG of the frame."""
    height, width = frame.shape[:2]
    scale = min(_PREVIEW_SIDE / max(height, width), 1)
    return encode(resize(frame, max(round(width * scale), 1), max(round(height * scale), 1)), ".jpg", quality=72)
