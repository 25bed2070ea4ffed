"""From the network's logits to a mask and its polyps."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from polyp_monai.media.view import View, restore

SMALLEST_POLYP = 0.0005
"""A region under this share of the field of view is about three cells of the decoder's grid: noise, not a polyp."""


@dataclass(frozen=True, eq=False)
class Polyp:
    """One connected region of a mask, in the frame's pixels.

    Attributes:
        box: left, top, right, bottom; right and bottom are exclusive.
        region: the mask within the box.
        confidence: the mean probability over the region. It ranks polyps, and is not calibrated.
        finding: in a video, the number of the finding that this is a sighting of.
        bridged: in a video, whether the network missed it in this frame and tracking filled it in.
        peak: the highest probability in the region.
    """

    box: tuple[int, int, int, int]
    region: np.ndarray = field(repr=False)
    confidence: float
    finding: int | None = None
    bridged: bool = False
    peak: float = 1.0

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.region))

    @property
    def centre(self) -> tuple[float, float]:
        """The middle of the box, as x and y."""
        left, top, right, bottom = self.box
        return (left + right) / 2, (top + bottom) / 2

    @cached_property
    def outline(self) -> list[list[int]]:
        """The outer boundary as [x, y] points."""
        contours = cv2.findContours(self.region.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        return (max(contours, key=len)[:, 0] + self.box[:2]).tolist()

    def as_json(self) -> dict[str, Any]:
        record = {
            "box": self.box,
            "area": self.area,
            "confidence": round(self.confidence, 4),
            "peak": round(self.peak, 4),
            "outline": self.outline,
        }
        return record if self.finding is None else {"finding": self.finding, "bridged": self.bridged, **record}


@dataclass(frozen=True, eq=False)
class Result:
    """What the model sees in one frame.

    Attributes:
        mask: boolean (H, W).
        probability: float32 (H, W).
        polyps: the mask's regions, largest first.
        view: the part of the frame that the network saw.
        reason: why the frame cannot be judged, or None if it can. Such a frame has no polyps.
        rejected: the regions that only the detection threshold kept out of the mask.
    """

    mask: np.ndarray = field(repr=False)
    probability: np.ndarray = field(repr=False)
    polyps: list[Polyp]
    view: View | None = None
    reason: str | None = None
    rejected: list[Polyp] = field(default_factory=list, repr=False)

    @property
    def usable(self) -> bool:
        return self.reason is None

    @classmethod
    def unusable(cls, view: View, reason: str) -> "Result":
        shape = (view.height, view.width)
        return cls(np.zeros(shape, bool), np.zeros(shape, np.float32), [], view, reason)

    @classmethod
    def from_logits(
        cls, logits: np.ndarray, view: View, threshold: float, detection_threshold: float = 0.0
    ) -> "Result":
        """A region above `threshold` counts if it is no speck and its peak exceeds `detection_threshold`."""
        if not np.isfinite(logits).all():
            raise FloatingPointError("The network's output is not finite; its weights may be damaged")
        small = sigmoid(logits)
        probability = restore(small, view)
        mask = np.zeros(probability.shape, bool)
        if small.max() <= threshold:
            return cls(mask, probability, [], view)
        np.greater(view.crop(probability), threshold, out=view.crop(mask))
        regions = find_polyps(mask, probability)
        smallest = SMALLEST_POLYP * view.crop(mask).size
        candidates = [polyp for polyp in regions if polyp.area >= smallest]
        polyps = [polyp for polyp in candidates if polyp.peak > detection_threshold]
        rejected = [polyp for polyp in candidates if polyp.peak <= detection_threshold]
        if len(polyps) < len(regions):
            mask = paint(polyps, mask.shape)
        return cls(mask, probability, polyps, view, rejected=rejected)

    def with_polyps(self, polyps: list[Polyp]) -> "Result":
        """This result with other polyps, and the mask that they make."""
        largest_first = sorted(polyps, key=lambda polyp: -polyp.area)
        return replace(self, mask=paint(polyps, self.mask.shape), polyps=largest_first)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(logits, -60, 60)))


def find_polyps(mask: np.ndarray, probability: np.ndarray) -> list[Polyp]:
    """The 8-connected regions of `mask`, largest first."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return []
    marked = np.s_[y : y + height, x : x + width]
    pixels = mask[marked].astype(np.uint8)
    # OpenCV takes ten times as long for labels with their boxes as for labels and contours.
    labels = cv2.connectedComponents(pixels)[1]
    contours, hierarchy = cv2.findContours(pixels, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    polyps = {}
    for contour, (*_, parent) in zip(contours, hierarchy[0], strict=True):
        if parent >= 0:  # a hole
            continue
        column, row = contour[0, 0]
        label = labels[row, column]
        left, top, across, down = cv2.boundingRect(contour)
        window = np.s_[top : top + down, left : left + across]
        region = labels[window] == label
        box = (x + left, y + top, x + left + across, y + top + down)
        values = probability[marked][window][region]
        polyps[label] = Polyp(box, region, float(values.mean()), peak=float(values.max()))
    return sorted((polyps[label] for label in sorted(polyps)), key=lambda polyp: -polyp.area)


def paint(polyps: list[Polyp], shape: tuple[int, ...]) -> np.ndarray:
    """The mask that these polyps make."""
    mask = np.zeros(shape, bool)
    for polyp in polyps:
        left, top, right, bottom = polyp.box
        window = mask[top:bottom, left:right]
        window |= polyp.region[: window.shape[0], : window.shape[1]]
    return mask
