"""Plain measures on boolean masks."""

import numpy as np

FALSE_ALARM_AREA = 0.001
"""A polyp-free frame with more than this share of its pixels marked is a false alarm."""


def dice(predicted: np.ndarray, truth: np.ndarray) -> float:
    """1 if both masks are empty."""
    total = np.count_nonzero(predicted) + np.count_nonzero(truth)
    return float(2 * np.count_nonzero(predicted & truth) / total) if total else 1.0


def raises_alarm(predicted: np.ndarray) -> bool:
    return bool(np.count_nonzero(predicted) > FALSE_ALARM_AREA * predicted.size)
