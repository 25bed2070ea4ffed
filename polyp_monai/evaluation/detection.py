"""Per-polyp sensitivity and precision, by size."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from polyp_monai.inference.findings import Polyp, paint

MATCH_IOU = 0.3
MIN_LABELLED_PIXELS = 16
"""A labelled region of fewer pixels is compression noise or a slip of the brush, not a polyp."""
SIZES = {"small": 0.02, "medium": 0.10, "large": float("inf")}
"""Each size ends at this share of the frame."""


class Region(NamedTuple):
    """A labelled or a predicted polyp, and how well it overlaps its partner (Dice, 0 without one)."""

    labelled: bool
    size: str
    matched: bool
    dice: float


def match_polyps(labelled: list[Polyp], predicted: list[Polyp], shape: tuple[int, ...]) -> list[Region]:
    """Pair labelled and predicted polyps one to one, for the greatest overlap."""
    labelled = [polyp for polyp in labelled if polyp.area >= MIN_LABELLED_PIXELS]
    iou = np.zeros((len(labelled), len(predicted)))
    for row, truth in enumerate(labelled):
        mask = paint([truth], shape)
        for column, guess in enumerate(predicted):
            left, top, right, bottom = guess.box
            shared = np.count_nonzero(mask[top:bottom, left:right] & guess.region)
            iou[row, column] = shared / (truth.area + guess.area - shared)
    overlap = {}
    for row, column in zip(*linear_sum_assignment(iou, maximize=True), strict=True):
        overlap[labelled[row]] = overlap[predicted[column]] = float(iou[row, column])
    regions = []
    for is_labelled, polyps in ((True, labelled), (False, predicted)):
        for polyp in polyps:
            size = next(name for name, limit in SIZES.items() if polyp.area < limit * shape[0] * shape[1])
            value = overlap.get(polyp, 0.0)
            regions.append(Region(is_labelled, size, value >= MATCH_IOU, 2 * value / (1 + value)))
    return regions


def summarize_by_size(regions: Iterable[Region]) -> dict[str, dict[str, Any]]:
    """Sensitivity and Dice go by the labelled polyp's size, precision by the predicted one's."""
    regions = list(regions)
    table = {}
    for size in (*SIZES, "all"):
        labelled = [one for one in regions if one.labelled and size in (one.size, "all")]
        predicted = [one for one in regions if not one.labelled and size in (one.size, "all")]
        table[size] = {
            "polyps": len(labelled),
            "sensitivity": _mean([one.matched for one in labelled]),
            "dice": _mean([one.dice for one in labelled]),
            "predicted": len(predicted),
            "precision": _mean([one.matched for one in predicted]),
        }
    return table


def _mean(values: list[Any]) -> float | None:
    return float(np.mean(values)) if values else None
