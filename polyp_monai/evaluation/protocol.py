"""The papers' six metrics, by PraNet's protocol.

The protocol stretches every map to the full range, which invents a polyp in a polyp-free frame. It is for comparing
with papers only, and never touches a delivered mask.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from polyp_monai.evaluation import measures

METRICS = ("mdice", "miou", "weighted_f", "s_measure", "max_e", "mae")


class ProtocolScore(NamedTuple):
    """One image's figures. Dice and IoU are means over 256 thresholds; E is kept for each threshold."""

    mdice: float
    miou: float
    weighted_f: float
    s_measure: float
    mae: float
    e_curve: np.ndarray


def _stretched(values: np.ndarray) -> np.ndarray:
    low, high = values.min(), values.max()
    return (values - low) / (high - low) if high > low else values


def as_saved(probability: np.ndarray) -> np.ndarray:
    """A probability map as the papers' test scripts save it: stretched, in 8 bits."""
    return np.rint(_stretched(probability) * 255).astype(np.uint8)


def score_map(saved: np.ndarray, truth: np.ndarray) -> ProtocolScore:
    """Score a uint8 map against a boolean mask of the same shape that holds a polyp."""
    quadrants = measures.quadrant_histograms(saved, truth)
    counts = np.sum(quadrants, axis=0)
    low, high = saved.min(), saved.max()
    values = _stretched(np.arange(256).clip(low, high) / 255)
    levels = (values * 255 + 1e-9).astype(np.uint8)
    marked, hit = (np.bincount(levels, row, minlength=256)[::-1].cumsum() for row in (counts.sum(axis=0), counts[1]))
    area = hit[-1]
    # Weighted F sees nothing beyond its 7x7 kernel's reach from the polyp and the marked pixels.
    x, y, width, height = cv2.boundingRect((truth | (saved > (low if high > low else 0))).view(np.uint8))
    near = np.s_[max(y - 3, 0) : y + height + 3, max(x - 3, 0) : x + width + 3]
    return ProtocolScore(
        mdice=float(np.mean(2 * hit / (marked + area))),
        miou=float(np.mean(hit / (marked + area - hit))),
        weighted_f=measures.weighted_f(values[saved[near]], truth[near]),
        s_measure=measures.s_measure(quadrants, values),
        mae=float((counts[0] @ values + counts[1] @ (1 - values)) / truth.size),
        e_curve=measures.e_curve(hit, marked),
    )


def summarize(scores: Sequence[ProtocolScore]) -> dict[str, float]:
    """Means over the images. Max E is the maximum of the mean curve."""
    means = {name: np.mean([getattr(score, name) for score in scores], axis=0) for name in ProtocolScore._fields}
    means["max_e"] = means["e_curve"].max()
    return {name: float(means[name]) for name in METRICS}
