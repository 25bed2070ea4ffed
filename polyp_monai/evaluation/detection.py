"""Figures per polyp: sensitivity and precision, by size, and the average precision of boxes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from polyp_monai.data.samples import Box
from polyp_monai.evaluation.intervals import Groups, rate_interval
from polyp_monai.inference.findings import Polyp, find_polyps, paint

MATCH_IOU = 0.3
AVERAGE_PRECISION_IOU = 0.5
MIN_LABELLED_PIXELS = 16
"""A labelled region of fewer pixels is compression noise or a slip of the brush, not a polyp."""
SIZES = {"small": 0.02, "medium": 0.10, "large": float("inf")}
"""Each size ends at this share of the frame."""


class Region(NamedTuple):
    """A labelled or a predicted polyp.

    Attributes:
        dice: its overlap with its partner, 0 without one. None in a frame that is labelled with boxes alone.
        confidence: a predicted polyp's.
        box_hit: whether a predicted polyp's box is a true positive by COCO's rule.
    """

    labelled: bool
    size: str
    matched: bool
    dice: float | None
    confidence: float = 1.0
    box_hit: bool = False


def labelled_polyps(truth: np.ndarray, boxes: Sequence[Box] = ()) -> list[Polyp]:
    """One polyp for each of the `boxes` if there are any, and else for each region of the mask."""
    if not boxes:
        return [polyp for polyp in find_polyps(truth, truth) if polyp.area >= MIN_LABELLED_PIXELS]
    height, width = truth.shape
    within = np.clip(boxes, 0, (width, height, width, height)).tolist()
    return [_filled((left, top, right, bottom)) for left, top, right, bottom in within if right > left and bottom > top]


def _filled(box: Box) -> Polyp:
    left, top, right, bottom = box
    return Polyp(box, np.ones((bottom - top, right - left), bool), 1.0)


def shared_pixels(labelled: Sequence[Polyp], predicted: Sequence[Polyp], shape: tuple[int, ...]) -> np.ndarray:
    """How many pixels each labelled polyp, in the rows, shares with each predicted one."""
    shared = np.zeros((len(labelled), len(predicted)))
    for row, truth in enumerate(labelled):
        mask = paint([truth], shape)
        for column, guess in enumerate(predicted):
            left, top, right, bottom = guess.box
            shared[row, column] = np.count_nonzero(mask[top:bottom, left:right] & guess.region)
    return shared


def overlaps(labelled: Sequence[Polyp], predicted: Sequence[Polyp], shape: tuple[int, ...]) -> np.ndarray:
    """The IoU of each labelled polyp, in the rows, with each predicted one."""
    shared = shared_pixels(labelled, predicted, shape)
    areas = np.add.outer([polyp.area for polyp in labelled], [polyp.area for polyp in predicted])
    return shared / (areas - shared)


def box_overlaps(labelled: Sequence[Polyp], predicted: Sequence[Polyp]) -> np.ndarray:
    """Likewise for their boxes."""
    rows = np.reshape([polyp.box for polyp in labelled], (-1, 1, 4))
    columns = np.reshape([polyp.box for polyp in predicted], (1, -1, 4))
    sides = np.minimum(rows[..., 2:], columns[..., 2:]) - np.maximum(rows[..., :2], columns[..., :2])
    shared = sides.clip(0).prod(axis=2)
    areas = sum((boxes[..., 2:] - boxes[..., :2]).prod(axis=2) for boxes in (rows, columns))
    return shared / (areas - shared)


def match_polyps(
    labelled: list[Polyp], predicted: list[Polyp], shape: tuple[int, ...], boxes: bool = False
) -> list[Region]:
    """Pair labelled and predicted polyps one to one, for the greatest overlap. With `boxes`, that of their boxes."""
    box_iou = box_overlaps(labelled, predicted)
    iou = box_iou if boxes else overlaps(labelled, predicted, shape)
    partner_iou = {}
    for row, column in zip(*linear_sum_assignment(iou, maximize=True), strict=True):
        partner_iou[labelled[row]] = partner_iou[predicted[column]] = float(iou[row, column])
    hits = _box_hits(box_iou, predicted)
    regions = []
    for is_labelled, polyps in ((True, labelled), (False, predicted)):
        for polyp in polyps:
            area = polyp.region.size if boxes else polyp.area
            size = next(name for name, limit in SIZES.items() if area < limit * shape[0] * shape[1])
            value = partner_iou.get(polyp, 0.0)
            dice = None if boxes else 2 * value / (1 + value)
            regions.append(Region(is_labelled, size, value >= MATCH_IOU, dice, polyp.confidence, polyp in hits))
    return regions


def _box_hits(box_iou: np.ndarray, predicted: list[Polyp]) -> set[Polyp]:
    """From the most confident down, each predicted polyp takes the free labelled box that it overlaps most."""
    free = box_iou.copy()
    hits = set()
    for column in sorted(range(len(predicted)), key=lambda at: -predicted[at].confidence):
        if free[:, column].max(initial=0) >= AVERAGE_PRECISION_IOU:
            free[free[:, column].argmax()] = 0
            hits.add(predicted[column])
    return hits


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
            "dice": _mean([one.dice for one in labelled if one.dice is not None]),
            "predicted": len(predicted),
            "precision": _mean([one.matched for one in predicted]),
        }
    return table


def summarize_detection(frames: Sequence[list[Region]], groups: Groups) -> dict[str, Any] | None:
    """Sensitivity, precision, F1 and AP50 over the regions of these frames. None if no polyp is labelled."""
    regions = [region for frame in frames for region in frame]
    # Polyps of one frame belong together even if the frame has no group.
    owners = [f"group {groups[at]}" if groups[at] else f"frame {at}" for at, frame in enumerate(frames) for _ in frame]
    polyps = sum(region.labelled for region in regions)
    if not polyps:
        return None
    figures: dict[str, Any] = {"polyps": polyps, "predicted": len(regions) - polyps}
    for name, labelled in (("sensitivity", True), ("precision", False)):
        chosen = [at for at, region in enumerate(regions) if region.labelled == labelled]
        matched = [regions[at].matched for at in chosen]
        figures[name] = _mean(matched)
        figures[f"{name}_interval"] = rate_interval(matched, [owners[at] for at in chosen]) if chosen else None
    figures["f1"] = _mean([region.matched for region in regions])
    figures["ap50"] = _average_precision([region for region in regions if not region.labelled], polyps)
    return figures


def _average_precision(predicted: list[Region], polyps: int) -> float:
    """COCO's: the best precision at or beyond each of 101 levels of recall, averaged."""
    hits = np.cumsum([region.box_hit for region in sorted(predicted, key=lambda one: -one.confidence)])
    precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
    best = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best[np.searchsorted(hits / polyps, np.linspace(0, 1, 101))].mean())


def _mean(values: list[Any]) -> float | None:
    return float(np.mean(values)) if values else None
