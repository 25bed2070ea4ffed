"""Hiding what a screen shows around the endoscope's picture: the patient's name, number and birth date."""

import cv2
import numpy as np

from polyp_monai.media.view import View, find_view

_SEARCH_SIDE = 256
"""The box is shrunk to this many pixels, in which the following sizes are given."""
_THICKER_THAN_TEXT = np.ones((7, 7), np.uint8)
_LEVEL_RUN = 21
_TEXT_PIXELS = 40
_PANEL_SHARE = 0.04
_CORNER = 4

# Levels of brightness, from 0 to 255
_TOLERANCE = 12
_INK = 40
_DARK = 64
_GLARE = 200
_SATURATED = 240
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
    thick = cv2.morphologyEx(~_screen(small, frame_corners), cv2.MORPH_OPEN, _THICKER_THAN_TEXT)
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


def _screen(small: np.ndarray, frame_corners: np.ndarray) -> np.ndarray:
    """255 where a shrunken box shows the screen's background, a panel, or text on either."""
    # In a dim picture, tissue lies closer to black than a bright picture's noise does.
    brightest = float(cv2.erode(small, _THICKER_THAN_TEXT).max())
    tolerance = min(_TOLERANCE, brightest // 10)
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    ground = cv2.morphologyEx(grey, cv2.MORPH_OPEN, _THICKER_THAN_TEXT)
    strokes = grey - ground >= _INK

    def coloured(colour: np.ndarray) -> np.ndarray:
        alike = cv2.inRange(small, colour - tolerance, colour + tolerance) > 0
        if (brightness := colour @ _LUMA) > _DARK:
            return alike
        # Compression smears the colour of text into the gaps between its strokes, but leaves the gaps dark.
        return alike | (strokes & (ground <= brightness + tolerance))

    screen = np.zeros(grey.shape, bool)
    for colour in _screen_colours(frame_corners, _corner_colours(small)):
        screen |= coloured(colour)
    for panel, level in _panels(small, grey, screen) if brightest > _DARK else []:  # dim tissue is level too
        screen |= panel
        # Its colours, of which a fading background has several, also fill the cut corners.
        for colour in np.unique(np.percentile(small[level], [10, 30, 50, 70, 90], axis=0).round(), axis=0):
            screen |= coloured(colour)
    return screen.view(np.uint8) * 255


def _panels(small: np.ndarray, grey: np.ndarray, known: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each large area that holds text and is as level as only drawing is: its mask, and that of its level pixels.

    Args:
        known: what has been recognised as the screen already.
    """
    level: np.ndarray = np.zeros(grey.shape, np.uint8)
    for run in (np.ones((1, _LEVEL_RUN), np.uint8), np.ones((_LEVEL_RUN, 1), np.uint8)):
        change = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, run)
        level = cv2.max(level, cv2.dilate((change <= 1).view(np.uint8), run))
    level = cv2.morphologyEx(level, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    unexplained = (level > 0) & ~known
    if unexplained.mean() < _PANEL_SHARE:
        return []
    filled = cv2.morphologyEx(level, cv2.MORPH_CLOSE, np.ones((_LEVEL_RUN, _LEVEL_RUN), np.uint8))
    labels = cv2.connectedComponents(filled)[1]
    edges = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) >= 2 * _INK
    panels = []
    for label in np.flatnonzero(np.bincount(labels[unexplained]) >= _PANEL_SHARE * grey.size):
        area = labels == label
        within = cv2.erode(area.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
        own = area & unexplained
        if _is_red(small[own].mean(axis=0)):  # smooth mucosa must not be blanked for the text beside it
            within &= cv2.dilate(own.view(np.uint8), _THICKER_THAN_TEXT) > 0
        has_text = np.count_nonzero(edges & within) >= _TEXT_PIXELS
        if has_text and level[area].mean() > 0.6 and not _is_glare(grey, own):
            panels.append((area, own))
    return panels


def _is_glare(grey: np.ndarray, area: np.ndarray) -> bool:
    """Overexposed tissue is level too, but it is no rectangle."""
    white = area & (grey > _SATURATED)
    _, _, across, down = cv2.boundingRect(white.view(np.uint8))
    return bool(0.5 * np.count_nonzero(area) < np.count_nonzero(white) < 0.7 * across * down)


def _corner_colours(pixels: np.ndarray) -> np.ndarray:
    ends = (np.s_[:_CORNER], np.s_[-_CORNER:])
    return np.median([pixels[rows, columns].reshape(-1, 3) for rows in ends for columns in ends], axis=1)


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
