"""Correcting recent frames by what came after them: a finding's first sightings, and its short gaps."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from polyp_monai.inference.findings import Polyp, Result
from polyp_monai.media.frames import Frame
from polyp_monai.procedure.finding import Finding
from polyp_monai.procedure.following import Track, Tracker

_BRIDGED_FRAMES = 3
_BRIDGED_SECONDS = 0.25
_LEAST_TRACE = 0.1
"""Where the network's probability is lower still, the polyp is hidden or out of view, and was not merely missed."""


@dataclass(frozen=True, eq=False)
class Step:
    """One frame of a video, as it is recorded.

    Attributes:
        raw: what the network saw in the frame alone.
        result: only the polyps of findings, with short gaps filled in.
        changed: copies of the findings that have changed since the step before.
    """

    frame: Frame
    raw: Result
    result: Result
    changed: list[Finding] = field(default_factory=list)


@dataclass
class _Held:
    frame: Frame
    raw: Result
    seen: dict[Track, Polyp]
    missed: list[Track]

    @property
    def time(self) -> float:
        return float(self.frame.time or 0)


def confirmed(raw: Result, seen: dict[Track, Polyp]) -> Result:
    """`raw` with only the regions whose track has a finding."""
    polyps = [replace(polyp, finding=track.finding.number) for track, polyp in seen.items() if track.finding]
    if len(polyps) == len(raw.polyps) and not any(polyp.bridged for polyp in polyps):
        return replace(raw, polyps=polyps)
    return raw.with_polyps(polyps)


class Hindsight:
    """Holds a frame for as long as later ones can change its result, and at most the tracker's `hindsight`."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._held: deque[_Held] = deque()
        self._last_seen: dict[Track, tuple[int, float, Polyp]] = {}
        self._changed: dict[int, Finding] = {}
        self._count = 0

    def __bool__(self) -> bool:
        return bool(self._held)

    def remember(self, tracks: list[Track]) -> None:
        """Take up tracks that were all seen in the frame before the next."""
        self._last_seen = {track: (self._count, track.last_time, track.last) for track in tracks}

    def push(self, frame: Frame, raw: Result, seen: dict[Track, Polyp]) -> Iterator[Step]:
        """Call it after the tracker's `update`. It yields the frames that are settled now."""
        self._count += 1
        now = _Held(frame, raw, dict(seen), [track for track in self._tracker.tracks if track not in seen])
        for track, polyp in seen.items():
            self._bridge(track, polyp, now.time)
        self._last_seen = {track: last for track, last in self._last_seen.items() if not track.ended}
        self._last_seen |= {track: (self._count, now.time, polyp) for track, polyp in seen.items()}
        self._held.append(now)
        self._note_changes([*seen, *now.missed])
        while self._held and self._is_settled(self._held[0], now.time):
            yield self._release()

    def finish(self) -> Iterator[Step]:
        """Call it after the tracker's `finish`."""
        self._note_changes([track for held in self._held for track in held.seen])
        while self._held:
            yield self._release()

    def _note_changes(self, tracks: list[Track]) -> None:
        for track in tracks:
            if track.finding:
                self._changed[track.finding.number] = replace(track.finding)

    def _bridge(self, track: Track, polyp: Polyp, time: float) -> None:
        if track not in self._last_seen:
            return
        count, before_time, before = self._last_seen[track]
        missed = self._count - count - 1
        if not 0 < missed <= _BRIDGED_FRAMES or time - before_time > _BRIDGED_SECONDS:
            return
        for held in list(self._held)[-missed:]:
            share = (held.time - before_time) / (time - before_time)
            guess = _between(before, polyp, share, held.raw.mask.shape)
            left, top, right, bottom = guess.box
            if held.raw.probability[top:bottom, left:right].max() > _LEAST_TRACE:
                held.seen[track] = guess

    def _is_settled(self, held: _Held, time: float) -> bool:
        undecided = any(track.finding is None and not track.ended for track in held.seen)
        if undecided and self._tracker.too_little_seen:
            return False
        in_a_gap = any(track.last_time < held.time and not track.ended for track in held.missed)
        return not (undecided or in_a_gap) or time - held.time > self._tracker.rules.hindsight

    def _release(self) -> Step:
        held = self._held.popleft()
        changed, self._changed = list(self._changed.values()), {}
        begun = {
            track: polyp
            for track, polyp in held.seen.items()
            if track.finding and track.finding.first_frame <= held.frame.number
        }
        return Step(held.frame, held.raw, confirmed(held.raw, begun), changed)


def _between(before: Polyp, after: Polyp, share: float, shape: tuple[int, ...]) -> Polyp:
    """The nearer sighting's region, moved to where the polyp was `share` of the way between the two."""
    nearer = before if share <= 0.5 else after
    size = np.array(nearer.region.shape[::-1])
    corner = np.array(before.centre) * (1 - share) + np.array(after.centre) * share - size / 2
    left, top = corner.round().clip(0, np.maximum(np.array(shape[::-1]) - size, 0)).astype(int).tolist()
    box = (left, top, left + int(size[0]), top + int(size[1]))
    confidence, peak = min(before.confidence, after.confidence), min(before.peak, after.peak)
    return Polyp(box, nearer.region, confidence, bridged=True, peak=peak)
