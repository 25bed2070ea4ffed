"""What a polyp looks like, by which it is known when it returns: its colours and those of the scene around it."""

import cv2
import numpy as np

from polyp_monai.media.view import View
from polyp_monai.procedure.finding import Sighting

_SAMPLES = 48
_RED_BINS = 24
_GREEN_BINS = 12
_TOO_DARK = 60


def appearance_of(sighting: Sighting) -> np.ndarray:
    """A vector of length 1. The distance between two is 0 for the same colours, and 1.41 if they share none."""
    pixels = sighting.frame.pixels
    left, top, right, bottom = sighting.polyp.box
    scene = (sighting.view or View.whole(pixels)).crop(pixels)
    rows, columns = scene.shape[0] // 8, scene.shape[1] // 8
    middle = scene[rows : scene.shape[0] - rows, columns : scene.shape[1] - columns]
    return np.sqrt(np.concatenate([_hues(pixels[top:bottom, left:right]), _hues(middle)]) / 2)


def blend(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return 0.7 * old + 0.3 * new


def _hues(pixels: np.ndarray) -> np.ndarray:
    """A histogram, whatever the brightness, of the share of red and of how green the rest is."""
    colours = cv2.resize(pixels, (_SAMPLES, _SAMPLES), interpolation=cv2.INTER_NEAREST).reshape(-1, 3)
    light = colours.sum(axis=1) + 1.0
    red = colours[:, 0] / light
    green = colours[:, 1] / light - 0.55 * (1 - red)  # near 0 for most mucosa
    row = ((red - 0.2) / 0.7 * _RED_BINS).clip(0, _RED_BINS - 1).astype(int)
    column = ((green + 0.1) / 0.2 * _GREEN_BINS).clip(0, _GREEN_BINS - 1).astype(int)
    weights = np.where(light > _TOO_DARK, 1, 0.01)
    counts = np.bincount(row * _GREEN_BINS + column, weights, _RED_BINS * _GREEN_BINS)
    smooth = cv2.GaussianBlur(counts.reshape(_RED_BINS, _GREEN_BINS), (3, 3), 0.7)
    return smooth.ravel() / smooth.sum()
