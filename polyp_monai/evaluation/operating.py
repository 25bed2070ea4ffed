"""What other detection thresholds would give: sensitivity against false alarms."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from polyp_monai.evaluation.intervals import rate_interval
from polyp_monai.evaluation.outcomes import Outcome
from polyp_monai.inference.findings import Polyp, paint

REFERENCE_RATE = 0.05
_CURVE_POINTS = 200


def by_threshold(
    regions: Sequence[Polyp], truth: np.ndarray, group: str | None = None, boxes: bool = False
) -> Iterator[tuple[float, Outcome]]:
    """Each region's peak, from the highest down, with the frame's outcome at a detection threshold just below it."""
    mask = np.zeros(truth.shape, bool)
    for region in sorted(regions, key=lambda one: -one.peak):
        mask |= paint([region], truth.shape)
        yield region.peak, Outcome.of(mask, truth, group, boxes=boxes)


def frame_score(regions: Sequence[Polyp], truth: np.ndarray) -> float:
    """The detection threshold below which the frame is flagged, or 0 if it never is."""
    return next((peak for peak, outcome in by_threshold(regions, truth, boxes=True) if outcome.flagged), 0.0)


def frames_needed(rate: float) -> int:
    """With fewer polyp-free frames, a single alarm is already above `rate`."""
    return math.ceil(1 / rate - 1e-9)


def lowest_threshold(polyp_free_scores: np.ndarray, rate: float) -> float:
    """The lowest detection threshold that flags at most the share `rate` of these frames."""
    allowed = math.floor(rate * len(polyp_free_scores) + 1e-9)
    return float(np.sort(polyp_free_scores)[::-1][allowed]) if allowed < len(polyp_free_scores) else 0.0


def summarize_curve(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The `curve`, and `sensitivity_at_5_percent` with its interval. They need scored frames of both kinds."""
    figures: dict[str, Any] = {"sensitivity_at_5_percent": None, "sensitivity_at_5_percent_interval": None, "curve": []}
    positive = [one for one in outcomes if one.has_polyp]
    negative = [one for one in outcomes if not one.has_polyp]
    if not positive or not negative or any(one.score is None for one in outcomes):
        return figures
    figures["curve"] = _curve(_scores(positive), _scores(negative))
    if len(negative) >= frames_needed(REFERENCE_RATE):
        sensitivity, interval = sensitivity_at(REFERENCE_RATE, positive, negative)
        figures |= {"sensitivity_at_5_percent": sensitivity, "sensitivity_at_5_percent_interval": interval}
    return figures


def sensitivity_at(rate: float, positive: Sequence[Outcome], negative: Sequence[Outcome]) -> tuple[float, list[float]]:
    """The share of frames with a polyp that are flagged where `rate` of the polyp-free ones are, and its interval.

    The interval joins two errors: that of the share, and that of the threshold, which lies between those for the two
    ends of the false-alarm rate's interval (Woodruff, 1952).
    """
    scores, alarm_scores = _scores(positive), _scores(negative)
    threshold = lowest_threshold(alarm_scores, rate)
    found = scores > threshold
    sensitivity = float(found.mean())
    low, high = rate_interval(found.tolist(), [one.group for one in positive])

    alarms = alarm_scores > threshold
    rates = rate_interval(alarms.tolist(), [one.group for one in negative])
    strict, lenient = (np.mean(scores > lowest_threshold(alarm_scores, end)) for end in rates)
    if not threshold:
        # The model raises fewer alarms than `rate` allows, so only an error beyond that room moves the threshold.
        strict = np.mean(scores > lowest_threshold(alarm_scores, max(rate + alarms.mean() - rates[1], 0)))
    low = sensitivity - math.hypot(sensitivity - low, sensitivity - strict)
    high = sensitivity + math.hypot(high - sensitivity, lenient - sensitivity)
    return sensitivity, [max(low, 0.0), min(high, 1.0)]


def _scores(outcomes: Sequence[Outcome]) -> np.ndarray:
    return np.array([one.score for one in outcomes], float)


def _curve(scores: np.ndarray, alarm_scores: np.ndarray) -> list[list[float]]:
    """The corners as false alarms, sensitivity and threshold. Many are thinned, least so where alarms are rare."""
    thresholds = np.unique([0.0, *alarm_scores])[::-1]
    if len(thresholds) > _CURVE_POINTS:
        kept = np.linspace(0, 1, _CURVE_POINTS) ** 2 * (len(thresholds) - 1)
        thresholds = thresholds[np.unique(kept.round().astype(int))]
    return [[float(np.mean(alarm_scores > one)), float(np.mean(scores > one)), float(one)] for one in thresholds]
