"""95% intervals for figures on frames that come in groups.

Frames of one patient or video are alike, so they tell less than as many separate frames. A frame without a group is a
group of its own.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq
from scipy.special import betainc, betaln, ndtri, softmax, stdtrit

Groups = Sequence[str | None]
Interval = list[float]

_TAIL = 0.025
_RATES = np.sin((np.arange(200) + 0.5) / 200 * np.pi / 2) ** 2
_CORRELATIONS = ((np.arange(25) + 0.5) / 25) ** 2
"""Grids whose points are equally likely beforehand. The rates' spacing is Jeffreys' prior."""


def number_groups(groups: Groups) -> np.ndarray:
    """For each frame, its group's number, counted from 0."""
    numbers: dict[str | int, int] = {}
    return np.array([numbers.setdefault(group or at, len(numbers)) for at, group in enumerate(groups)], int)


def count_groups(groups: Groups) -> int:
    return len(set(number_groups(groups)))


def mean_interval(values: Sequence[float], groups: Groups, limits: tuple[float, float] = (0, 1)) -> Interval:
    """The interval of a mean over frames, from leaving out one group at a time.

    It is Student's interval on the jackknife's error. One group says nothing about the next, and gives the `limits`.
    """
    numbers = number_groups(groups)
    sizes, sums = np.bincount(numbers), np.bincount(numbers, values)
    count = len(sizes)
    if count < 2:
        return [float(limit) for limit in limits]
    mean = sums.sum() / sizes.sum()
    pulls = mean - (sums.sum() - sums) / (sizes.sum() - sizes)
    spread = np.linalg.norm(pulls)
    error = spread * np.sqrt((count - 1) / count)
    # A few large groups among many small ones tell no more than a few groups.
    effective = sizes.sum() ** 2 / (sizes @ sizes)
    reach = stdtrit(max(effective * (count - 1) / count, 1), 1 - _TAIL) * error
    # Lost polyps are rare and large, so the side that they lie on is lengthened (Johnson, 1978).
    skewness = np.sum((pulls / spread) ** 3) if spread else 0
    shift = skewness * (2 * ndtri(_TAIL) ** 2 + 1) / 6 * error
    return np.clip([mean - reach + min(shift, 0), mean + reach + max(shift, 0)], *limits).tolist()


def rate_interval(events: Sequence[bool], groups: Groups) -> Interval:
    """The interval of the share of frames with an event. Without groups it is Clopper and Pearson's.

    Groups shrink the number of frames to an effective one, by how alike their frames are. Few groups, or few events,
    say little about that. So the interval is averaged over every degree of likeness that the counts allow, and it stays
    wide where resampling would give it no width at all.
    """
    return _exact_interval(float(np.mean(events)), *_effective_frames(events, groups))


def rate_difference_interval(first: Sequence[bool], second: Sequence[bool], groups: Groups) -> Interval:
    """The interval of the second's share less the first's, on the same frames.

    It joins the intervals of the events gained and of those lost (Zou and Donner, 2008), so two models that agree on
    a few frames are not taken to agree on all.
    """
    change = np.subtract(second, first, dtype=int)
    gained, lost = float(np.mean(change > 0)), float(np.mean(change < 0))
    effective = _effective_frames((change != 0).tolist(), groups)
    gained_low, gained_high = _exact_interval(gained, *effective)
    lost_low, lost_high = _exact_interval(lost, *effective)
    # No frame is both gained and lost, so the two shares err in opposite directions.
    opposition = np.sqrt(gained * lost / ((1 - gained) * (1 - lost))) if gained and lost else 0

    def join(one: float, other: float) -> float:
        return float(np.sqrt(one**2 + other**2 + 2 * opposition * one * other))

    low = gained - lost - join(gained - gained_low, lost_high - lost)
    high = gained - lost + join(gained_high - gained, lost - lost_low)
    return [max(low, -1.0), min(high, 1.0)]


def _exact_interval(rate: float, frames: np.ndarray, weights: np.ndarray) -> Interval:
    """Clopper and Pearson's, for a number of frames that is each of `frames` with the probability in `weights`."""

    def lower_end(share: float) -> float:
        if not share:
            return 0.0
        return brentq(lambda end: weights @ betainc(share * frames, (1 - share) * frames + 1, end) - _TAIL, 0, 1)

    return [lower_end(rate), 1 - lower_end(1 - rate)]


def _effective_frames(events: Sequence[bool], groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """How many separate frames these are worth at each of `_CORRELATIONS`, and its beta-binomial probability."""
    numbers = number_groups(groups)
    sizes, counts = np.bincount(numbers), np.bincount(numbers, events)
    frames = sizes.sum() / (1 + (sizes @ sizes / sizes.sum() - 1) * _CORRELATIONS)
    concentration = 1 / _CORRELATIONS - 1
    alpha, beta = np.outer(_RATES, concentration), np.outer(1 - _RATES, concentration)
    likelihood = -len(sizes) * betaln(alpha, beta)
    kinds, repeats = np.unique(np.column_stack([counts, sizes - counts]), axis=0, return_counts=True)
    for (with_event, without), repeat in zip(kinds, repeats, strict=True):
        likelihood += repeat * betaln(alpha + with_event, beta + without)
    return frames, softmax(likelihood).sum(axis=0)
