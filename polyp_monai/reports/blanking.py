"""Hiding what a screen shows around the endoscope's picture: the patient's name, number and birth date."""

import cv2
import numpy as np

from polyp_monai.media.view import View, find_view

_SEARCH_SIDE = 256
_THICKER_THAN_TEXT = np.ones((7, 7), np.uint8)
_CORNER = 4
_TOLERANCE = 12
_GLARE = 200
_INK = 40
_LUMA = np.array([0.299, 0.587, 0.114])


def visible_view(frame: np.ndarray, view: View | None) -> View:
    """The box that may be shown. A model that does not crop has the whole frame for its view, which says nothing."""
    return find_view(frame) if view is None or view == View.whole(frame) else view


def blank_outside(frame: np.ndarray, view: View | None = None) -> np.ndarray:
    """A copy of an RGB frame that is black outside the endoscope's picture, the cut corners of its box included.

    Args:
        view: the box around the picture, if it is known already.
    """
    view = visible_view(frame, view)
    blanked = np.zeros(frame.shape, frame.dtype)
    view.crop(blanked)[:] = cut_out(frame, view)
    return blanked


def cut_out(frame: np.ndarray, view: View) -> np.ndarray:
    """The box `view` of a frame, black outside the picture's own shape. With no picture in it, it is all black."""
    box = np.ascontiguousarray(view.crop(frame))
    shape = np.zeros(box.shape[:2], np.uint8)
    for outline in _picture_outlines(box, _corner_colours(frame)):
        cv2.fillConvexPoly(shape, outline, 1)
    return cv2.copyTo(box, shape)


def _picture_outlines(box: np.ndarray, frame_corners: np.ndarray) -> list[np.ndarray]:
    """The convex hull of each part that differs from the screen, is thicker than text, and is large or red."""
    height, width = box.shape[:2]
    step = -(-max(height, width) // _SEARCH_SIDE)
    small = cv2.resize(box, (-(-width // step), -(-height // step)), interpolation=cv2.INTER_NEAREST)
    # In a dim picture, tissue lies closer to black than a bright picture's noise does.
    brightest = float(cv2.erode(small, _THICKER_THAN_TEXT).max())
    tolerance = min(_TOLERANCE, brightest // 10)
    # Compression smears the colour of text into the gaps between its strokes, but leaves the gaps dark.
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    ground = cv2.morphologyEx(grey, cv2.MORPH_OPEN, _THICKER_THAN_TEXT)
    strokes = cv2.inRange(grey - ground, np.array(_INK), np.array(255))
    screen = np.zeros(small.shape[:2], np.uint8)
    for colour in _screen_colours(frame_corners, _corner_colours(small)):
        screen |= cv2.inRange(small, colour - tolerance, colour + tolerance)
        screen |= strokes & cv2.inRange(ground, np.array(0.0), np.array(colour @ _LUMA + tolerance))
    thick = cv2.morphologyEx(~screen, cv2.MORPH_OPEN, _THICKER_THAN_TEXT)
    parts = cv2.findContours(thick, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    largest = max(map(cv2.contourArea, parts), default=0)
    scale = np.array([width - 1, height - 1]) / np.maximum(np.array(small.shape[1::-1]) - 1, 1)
    outlines = []
    for part in parts:
        x, y, across, down = cv2.boundingRect(part)
        colour = np.array(cv2.mean(small[y : y + down, x : x + across])[:3])
        if cv2.contourArea(part) >= largest / 4 or _is_red(colour):
            outlines.append((cv2.convexHull(part) * scale).round().astype(np.int32))
    return outlines


def _corner_colours(pixels: np.ndarray) -> np.ndarray:
    ends = (np.s_[:_CORNER], np.s_[-_CORNER:])
    return np.array([np.median(pixels[rows, columns], axis=(0, 1)) for rows in ends for columns in ends])


def _screen_colours(frame_corners: np.ndarray, box_corners: np.ndarray) -> np.ndarray:
    """Black, and what lies in the corners unless it is tissue. White is glare, unless the whole screen is white."""
    white_screen = frame_corners.min() > _GLARE
    # A corner of the box may lie within the picture, and then matches no other.
    alike = np.abs(box_corners[:, None] - box_corners).max(axis=2) <= 2
    colours = [np.zeros(3)]
    for colour in (*frame_corners, *box_corners[alike.sum(axis=1) > 1]):
        if not _is_red(colour) and (white_screen or colour.min() <= _GLARE):
            colours.append(colour)
    return np.unique(colours, axis=0)


def _is_red(colour: np.ndarray) -> bool:
    return bool(colour[0] > colour[2] + 4 and colour[0] >= colour[1])
