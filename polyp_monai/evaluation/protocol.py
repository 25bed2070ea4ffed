"""The papers' six metrics, by PraNet's protocol.

The protocol stretches every map to the full range, which invents a polyp in a polyp-free frame. It is for comparing
with papers only, and never touches a delivered mask.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from py_sod_metrics import Emeasure, Smeasure, WeightedFmeasure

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
    prediction = _stretched(saved / 255)
    levels = (prediction * 255 + 1e-9).astype(np.uint8)
    marked, hit = (np.bincount(values, minlength=256)[::-1].cumsum() for values in (levels.ravel(), levels[truth]))
    area = hit[-1]
    alignment = Emeasure()
    alignment.gt_fg_numel, alignment.gt_size = area, truth.size
    # Weighted F sees nothing beyond its 7x7 kernel's reach from the polyp and the marked pixels.
    x, y, width, height = cv2.boundingRect((truth | (prediction > 0)).astype(np.uint8))
    near = np.s_[max(y - 3, 0) : y + height + 3, max(x - 3, 0) : x + width + 3]
    return ProtocolScore(
        mdice=float(np.mean(2 * hit / (marked + area))),
        miou=float(np.mean(hit / (marked + area - hit))),
        weighted_f=float(WeightedFmeasure().cal_wfm(prediction[near], truth[near])),
        s_measure=float(np.nan_to_num(Smeasure().cal_sm(prediction, truth))),
        mae=float(np.abs(prediction - truth).mean()),
        e_curve=alignment.cal_changeable_em(prediction, truth),
    )


def summarize(scores: Sequence[ProtocolScore]) -> dict[str, float]:
    """Means over the images. Max E is the maximum of the mean curve."""
    means = {name: np.mean([getattr(score, name) for score in scores], axis=0) for name in ProtocolScore._fields}
    means["max_e"] = means["e_curve"].max()
    return {name: float(means[name]) for name in METRICS}
