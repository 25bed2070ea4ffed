"""The structure, enhanced-alignment and weighted F measures.

S and E depend only on how many pixels have each of a map's 256 values, so they work on histograms. A histogram here
has a row for the background and one for the polyp.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

_EPSILON = float(np.spacing(1))
_TRUTH = np.array([[0.0], [1.0]])


def quadrant_histograms(saved: np.ndarray, truth: np.ndarray) -> list[np.ndarray]:
    """The histogram of a uint8 map in each of the up to four rectangles that meet at the mask's centroid."""
    moments = cv2.moments(truth.view(np.uint8), binaryImage=True)
    row, column = (round(moments[name] / moments["m00"]) + 1 for name in ("m01", "m10"))
    joint = saved + truth * np.uint16(256)
    parts = (part for half in np.vsplit(joint, [row]) for part in np.hsplit(half, [column]))
    return [np.bincount(part.ravel(), minlength=512).reshape(2, 256) for part in parts if part.size]


def s_measure(quadrants: Sequence[np.ndarray], values: np.ndarray) -> float:
    """Fan et al., 2017: half object similarity and half region similarity. `values` are the 256 levels in [0, 1]."""
    counts = np.sum(quadrants, axis=0)
    if not counts[0].any():
        return float(np.average(values, weights=counts[1]))
    objects = _object_similarity(counts[0], 1 - values) + _object_similarity(counts[1], values)
    regions = sum(_region_similarity(quadrant, values) for quadrant in quadrants)
    return max(float((objects + regions) / (2 * counts.sum())), 0.0)


def _object_similarity(counts: np.ndarray, rightness: np.ndarray) -> float:
    """High where the pixels are right, and evenly so. Multiplied by their number."""
    size = counts.sum()
    mean = counts @ rightness / size
    deviation = np.sqrt(counts @ (rightness - mean) ** 2 / max(size - 1, 1))
    return size * 2 * mean / (mean**2 + 1 + deviation)


def _region_similarity(counts: np.ndarray, values: np.ndarray) -> float:
    """SSIM of the map and the mask, without its constants. Multiplied by the number of pixels."""
    size = counts.sum()
    shares = counts / size
    predicted, labelled = shares.sum(axis=0) @ values, counts[1].sum() / size
    covariance = (shares * (values - predicted) * (_TRUTH - labelled)).sum()
    variances = (shares * ((values - predicted) ** 2 + (_TRUTH - labelled) ** 2)).sum()
    if not variances:
        return size
    return size * 4 * predicted * labelled * covariance / ((predicted**2 + labelled**2) * variances + _EPSILON)


def e_curve(hit: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """Fan et al., 2018, at each threshold, from the pixels marked in the polyp and in all. The last marks all."""
    area, size = hit[-1], marked[-1]
    if area == size:
        return marked / max(size - 1, 1)
    outcomes = {(1, 1): hit, (1, 0): marked - hit, (0, 1): area - hit, (0, 0): size - marked - area + hit}
    total = np.zeros(len(hit))
    for (predicted, labelled), count in outcomes.items():
        ours, theirs = predicted - marked / size, labelled - area / size
        total += count * (1 + 2 * ours * theirs / (ours**2 + theirs**2)) ** 2 / 4
    return total / (size - 1)


def weighted_f(prediction: np.ndarray, truth: np.ndarray) -> float:
    """Margolin et al., 2014: a miss counts less beside a hit, and a false pixel more when it is far from the polyp."""
    distance, (rows, columns) = distance_transform_edt(~truth, return_indices=True)
    miss = 1 - prediction[rows, columns]
    smoothed = cv2.GaussianBlur(miss, (7, 7), 5, borderType=cv2.BORDER_CONSTANT)
    area = np.count_nonzero(truth)
    found = area - np.minimum(miss[truth], smoothed[truth]).sum()
    stray = (prediction > 0) & ~truth
    false = prediction[stray] @ (2 - np.exp2(-distance[stray] / 5))
    return float(2 * found / (found + false + area))
