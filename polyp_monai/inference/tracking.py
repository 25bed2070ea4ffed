"""Following polyps through a video, so that flicker goes and each polyp is one finding."""

import itertools
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from polyp_monai.inference.findings import Polyp, Result, paint
from polyp_monai.media.frames import Frame

SIGHTINGS = 3
WINDOW = 5
"""A polyp counts once it is seen `SIGHTINGS` times within `WINDOW` frames. Shorter gaps than this are filled."""
PATIENCE = 1
"""Seconds out of sight after which a finding is closed."""
_SPARSE = Fraction(1, 4)
"""Frames further apart than this many seconds are too few to tell flicker from a polyp, so all sightings count."""


@dataclass(eq=False)
class Finding:
    """One polyp over time. Its best frame is the one with the highest confidence."""

    best_frame: Frame
    best: Polyp
    first_time: Fraction
    last_time: Fraction
    last_frame: int
    last: Polyp
    recent: list[int]
    sightings: int = 1
    number: int | None = None


@dataclass
class _Held:
    frame: Frame
    result: Result
    seen: list[tuple[Finding, Polyp]] = field(default_factory=list)


class Tracker:
    """Takes frames in order and gives them back `WINDOW` frames later, with only the polyps that persisted.

    Attributes:
        closed: findings that have ended. The caller empties this list, so memory stays flat.
    """

    def __init__(self) -> None:
        self.closed: list[Finding] = []
        self._open: list[Finding] = []
        self._held: deque[_Held] = deque()
        self._numbers = itertools.count(1)

    def push(self, frame: Frame, result: Result) -> Iterator[tuple[Frame, Result]]:
        time = frame.time or Fraction(0)
        sparse = bool(self._held) and time - (self._held[-1].frame.time or 0) > _SPARSE
        held = _Held(frame, result)
        self._held.append(held)
        matches = self._match(result.polyps, frame)
        for polyp in result.polyps:
            if finding := matches.get(polyp):
                self._extend(finding, frame, polyp)
            else:
                finding = Finding(frame, polyp, time, time, frame.number, polyp, [frame.number])
                self._open.append(finding)
            held.seen.append((finding, polyp))
        for finding in list(self._open):
            if sparse or len(finding.recent) >= SIGHTINGS:
                self._confirm(finding)
            if finding.number is None and frame.number - finding.recent[0] >= WINDOW - 1:
                self._retry(finding)
            elif finding.number is not None and time - finding.last_time > PATIENCE:
                self._open.remove(finding)
                self.closed.append(finding)
        if len(self._held) > WINDOW:
            yield self._release()

    def finish(self) -> Iterator[tuple[Frame, Result]]:
        """The frames still held. A clip shorter than the window keeps all its polyps."""
        if len(self._held) < WINDOW:
            for finding in self._open:
                self._confirm(finding)
        self.closed += [finding for finding in self._open if finding.number is not None]
        self._open = []
        while self._held:
            yield self._release()

    def _confirm(self, finding: Finding) -> None:
        finding.number = finding.number or next(self._numbers)

    def _retry(self, finding: Finding) -> None:
        """Forget an unconfirmed finding's first sighting; a second one may still start a finding."""
        if len(finding.recent) == 1:
            self._open.remove(finding)
            return
        finding.recent, finding.sightings = [finding.last_frame], 1
        for held in self._held:
            if held.frame.number == finding.last_frame:
                finding.best_frame, finding.best, finding.first_time = held.frame, finding.last, finding.last_time
            else:
                held.seen = [(one, polyp) for one, polyp in held.seen if one is not finding]

    def _match(self, polyps: list[Polyp], frame: Frame) -> dict[Polyp, Finding]:
        """Pair polyps with open findings by distance, allowing more for one that has been out of sight."""
        from scipy.optimize import linear_sum_assignment  # slow to import, and stills need none of it

        if not polyps or not self._open:
            return {}
        side = max(frame.pixels.shape)
        cost = np.array([[_distance(finding, polyp, frame.number, side) for finding in self._open] for polyp in polyps])
        pairs = zip(*linear_sum_assignment(np.minimum(cost, 1)), strict=True)
        return {polyps[row]: self._open[column] for row, column in pairs if cost[row, column] < 1}

    def _extend(self, finding: Finding, frame: Frame, polyp: Polyp) -> None:
        gap = frame.number - finding.last_frame
        for held in self._held:
            if gap < WINDOW and finding.last_frame < held.frame.number < frame.number:
                share = (held.frame.number - finding.last_frame) / gap
                held.seen.append((finding, _between(finding.last, polyp, share, held.result.mask.shape)))
        finding.last, finding.last_frame, finding.last_time = polyp, frame.number, frame.time or Fraction(0)
        finding.recent = [*finding.recent[1 - SIGHTINGS :], frame.number]
        finding.sightings += 1
        if polyp.confidence > finding.best.confidence:
            finding.best_frame, finding.best = frame, polyp

    def _release(self) -> tuple[Frame, Result]:
        held = self._held.popleft()
        polyps = [replace(polyp, finding=finding.number) for finding, polyp in held.seen if finding.number]
        return held.frame, Result(paint(polyps, held.result.mask.shape), held.result.probability, polyps)


def _centre(polyp: Polyp) -> np.ndarray:
    return np.array(polyp.box).reshape(2, 2).mean(axis=0)


def _distance(finding: Finding, polyp: Polyp, number: int, side: int) -> float:
    """Below 1 if `polyp` could be `finding`. A similar size breaks ties."""
    sizes = math.sqrt(finding.last.region.size), math.sqrt(polyp.region.size)
    reach = 0.6 * max(sizes) + 0.08 * side * min(number - finding.last_frame, 3)
    return math.dist(_centre(finding.last), _centre(polyp)) / reach + 0.15 * (1 - min(sizes) / max(sizes))


def _between(before: Polyp, after: Polyp, share: float, shape: tuple[int, ...]) -> Polyp:
    """The nearer sighting's region, moved to where the polyp was `share` of the way between the two."""
    nearer = before if share <= 0.5 else after
    size = np.array(nearer.region.shape[::-1])
    corner = _centre(before) * (1 - share) + _centre(after) * share - size / 2
    left, top = corner.round().clip(0, np.maximum(np.array(shape[::-1]) - size, 0)).astype(int).tolist()
    box = (left, top, left + int(size[0]), top + int(size[1]))
    return Polyp(box, nearer.region, min(before.confidence, after.confidence), bridged=True)
