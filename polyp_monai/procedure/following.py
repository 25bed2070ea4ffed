"""Following regions from frame to frame, and weighing the evidence that each is a polyp."""

import math
import statistics
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polyp_monai.inference.findings import Polyp, Result
from polyp_monai.media.frames import Frame
from polyp_monai.procedure.appearance import appearance_of, blend
from polyp_monai.procedure.finding import Finding, Sighting, pack, unpack


@dataclass(frozen=True)
class Rules:
    """What makes a finding. A sure sighting is worth one frame's time of evidence, and a doubtful one less.

    Attributes:
        evidence: the seconds' worth that make a new finding.
        evidence_beside: the same while another finding is in view, since parts of one polyp often come loose.
        apart: the weight of sightings beside a finding after which a region is not that finding.
        evidence_again: the seconds' worth that bring back a finding that was out of sight.
        doubtful, sure: the confidences between which a sighting's weight rises from `least_weight` to 1.
        miss: the weight that a frame without the region takes away.
        gap: seconds out of sight after which a region is no longer followed.
        patience: seconds out of sight after which a finding is closed.
        likeness: how far a region's appearance may lie from that of a finding that it brings back.
        hindsight: how many seconds before its confirmation a finding can begin.
    """

    evidence: float = 0.25
    evidence_beside: float = 0.5
    apart: float = 1.5
    evidence_again: float = 0.11
    doubtful: float = 0.8
    sure: float = 0.92
    least_weight: float = 0.15
    miss: float = 0.15
    gap: float = 0.35
    patience: float = 6.0
    likeness: float = 0.7
    hindsight: float = 0.6


_SIGHTINGS = 3
_TIME_LAPSE = 0.5
"""Frames this many seconds apart cannot tell flicker from a polyp, so every sighting counts."""
_USUAL_STEP = 0.04
_LONGEST_FIRST_STEP = 0.1
_STEPS_KEPT = 9
_STEPS_TRUSTED = 4


@dataclass(eq=False)
class Track:
    """One region over consecutive frames. Until it has a finding it is undecided, and keeps its latest sightings."""

    last: Polyp
    last_time: float
    appearance: np.ndarray
    weight: float = 0.0
    count: int = 0
    recent: list[Sighting] = field(default_factory=list)
    beside: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    finding: Finding | None = None
    ended: bool = False


class Tracker:
    """Takes each frame's result in order, and says at once which track each region belongs to.

    Attributes:
        findings: all so far, the closed ones too.
        numbered: the number of the latest finding.
        tracks: the regions that are being followed.
    """

    def __init__(self, rules: Rules | None = None) -> None:
        self.rules = rules or Rules()
        self.findings: list[Finding] = []
        self.numbered = 0
        self._open: list[Finding] = []
        self.tracks: list[Track] = []
        self._steps: deque[float] = deque(maxlen=_STEPS_KEPT)
        self._time: float | None = None
        self._frames = 0
        self._pictures = 0

    @property
    def step(self) -> float:
        """The usual time between frames. A stall does not change it."""
        if len(self._steps) < _STEPS_TRUSTED:
            return min(*self._steps, _LONGEST_FIRST_STEP) if self._steps else _USUAL_STEP
        return statistics.median_low(self._steps)

    @property
    def too_little_seen(self) -> bool:
        """Whether all so far is one picture, or too few frames to know their rate."""
        return self._pictures <= 1 or len(self._steps) < _STEPS_TRUSTED

    def update(self, frame: Frame, result: Result, frozen: bool = False) -> dict[Track, Polyp]:
        """A `frozen` frame repeats the one before: it keeps its regions in sight, and adds no evidence."""
        time = float(frame.time or 0)
        if self._time is not None:
            self._steps.append(time - self._time)
        self._time = time
        self._frames += 1
        self._pictures += not frozen
        self._forget(time)
        view = result.view
        side = max(view.right - view.left, view.bottom - view.top) if view else max(result.mask.shape)
        matches = self._match(result, time, side)
        seen = {}
        for polyp in result.polyps:
            sighting, track = Sighting(frame, view, polyp), matches.get(polyp)
            if track is None:
                track = Track(polyp, time, appearance_of(sighting))
                self.tracks.append(track)
            self._extend(track, sighting, frozen)
            seen[track] = polyp
        for track in sorted(self.tracks, key=lambda track: -track.weight):
            if track.last_time < time:
                track.weight = max(track.weight - self.rules.miss, 0)
            if track.finding is None:
                self._decide(track, time, side)
        return seen

    def finish(self) -> None:
        """End every track. A clip can be too short for evidence, so a region in most of its pictures counts."""
        for track in self.tracks:
            lasting = track.last_time == self._time and 2 * track.count > self._pictures
            if track.finding is None and (lasting or self.too_little_seen):
                self._confirm(track, None, track.last_time)
            track.ended = True
        self.tracks = []

    def state(self) -> dict[str, Any]:
        """What `restore` needs, as JSON values. Undecided tracks and closed findings are left out."""
        tracks = [
            [pack(track.last), track.last_time, track.appearance.tolist(), track.count, track.finding.number]
            for track in self.tracks
            if track.finding
        ]
        return {
            "time": self._time,
            "steps": list(self._steps),
            "frames": self._frames,
            "pictures": self._pictures,
            "findings": self.numbered,
            "open": [finding.state() for finding in self._open],
            "tracks": tracks,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._time = state["time"]
        self._steps.extend(state["steps"])
        self._frames, self._pictures = state["frames"], state["pictures"]
        self.numbered = state["findings"]
        self._open = [Finding.restored(finding) for finding in state["open"]]
        self.findings = list(self._open)
        by_number = {finding.number: finding for finding in self._open}
        for last, time, appearance, count, number in state["tracks"]:
            self.tracks.append(Track(unpack(last), time, np.array(appearance), count=count, finding=by_number[number]))

    def _may_be_time_lapse(self) -> bool:
        """The first sightings of a time lapse must last until it is known to be one."""
        return self._frames <= _STEPS_TRUSTED + 1 and min(self._steps, default=0) >= _TIME_LAPSE

    def _forget(self, time: float) -> None:
        patience = max(self.rules.patience, 1.5 * self.step)
        gap = min(max(self.rules.gap, 2.5 * self.step), patience)
        starting = self._may_be_time_lapse()
        for track in self.tracks:
            track.ended = time - track.last_time > gap and not (starting and track.finding is None)
        self.tracks = [track for track in self.tracks if not track.ended]
        for finding in self._open:
            if time - finding.last_time > patience:
                finding.picture = None
        self._open = [finding for finding in self._open if time - finding.last_time <= patience]

    def _match(self, result: Result, time: float, side: int) -> dict[Polyp, Track]:
        """Pair regions with tracks, the closest first. A confirmed track has the first claim."""
        pairs = []
        for track in self.tracks:
            for polyp in result.polyps:
                distance = _distance(track.last, polyp, time - track.last_time, side)
                if distance < 1:
                    sizes = sorted((track.last.region.size, polyp.region.size))
                    cost = distance + 1 - math.sqrt(sizes[0] / sizes[1]) + 0.3 * (track.finding is None)
                    pairs.append((cost, polyp, track))
        matches: dict[Polyp, Track] = {}
        for _, polyp, track in sorted(pairs, key=lambda pair: pair[0]):
            if polyp not in matches and track not in matches.values():
                matches[polyp] = track
        return matches

    def _extend(self, track: Track, sighting: Sighting, frozen: bool) -> None:
        track.last, track.last_time = sighting.polyp, sighting.time
        if frozen and track.count:
            if track.finding:
                track.finding.last_time, track.finding.last_frame = sighting.time, sighting.frame.number
            return
        track.count += 1
        track.weight += self._weight(sighting.polyp)
        track.appearance = blend(track.appearance, appearance_of(sighting))
        if track.finding:
            track.finding.add(sighting)
            track.finding.appearance = blend(track.finding.appearance, track.appearance)
        else:
            if not self._may_be_time_lapse():
                track.recent = [one for one in track.recent if sighting.time - one.time <= self.rules.hindsight]
            track.recent.append(sighting)

    def _weight(self, polyp: Polyp) -> float:
        share = (polyp.confidence - self.rules.doubtful) / (self.rules.sure - self.rules.doubtful)
        return min(max(share, self.rules.least_weight), 1)

    def _decide(self, track: Track, time: float, side: int) -> None:
        """Give an undecided track a finding, old or new, if its evidence suffices."""
        step = self.step
        if track.last_time < time and step < _TIME_LAPSE:
            return
        earlier = self._same_polyp(track, side)
        if earlier:
            needed = self.rules.evidence_again
        else:
            needed = self.rules.evidence_beside if track.beside else self.rules.evidence
        sightings = min(_SIGHTINGS - 1 if earlier else _SIGHTINGS, math.ceil(_TIME_LAPSE / step))
        if step >= _TIME_LAPSE or (track.count >= sightings and track.weight * step >= needed):
            self._confirm(track, earlier, time)

    def _same_polyp(self, track: Track, side: int) -> Finding | None:
        """The open finding that this track is a part of, or the return of."""
        for other in self.tracks:
            if other.finding and other.last_time == track.last_time:
                if _touch(other.last, track.last):
                    return other.finding
                track.beside[other.finding.number] += min(self._weight(other.last), self._weight(track.last))
        candidates = [
            finding
            for finding in self._open
            if finding.last_time != track.last_time
            and track.beside.get(finding.number, 0) < self.rules.apart
            and math.dist(finding.appearance, track.appearance) <= self.rules.likeness
        ]

        def difference(finding: Finding) -> float:
            looks = math.dist(finding.appearance, track.appearance) / self.rules.likeness
            return looks + math.dist(finding.centre, track.last.centre) / side

        return min(candidates, key=difference, default=None)

    def _confirm(self, track: Track, finding: Finding | None, time: float) -> None:
        if finding is None:
            self.numbered += 1
            finding = Finding.starting_with(track.recent[0], self.numbered, time, track.appearance)
            self.findings.append(finding)
            self._open.append(finding)
        for sighting in track.recent:
            finding.add(sighting)
        track.finding, track.recent = finding, []


def _distance(before: Polyp, after: Polyp, seconds: float, side: int) -> float:
    """Below 1 if `after` could be `before`, this much later."""
    size = math.sqrt(max(before.region.size, after.region.size))
    reach = 0.6 * size + side * min(2 * max(seconds, _USUAL_STEP), 0.25)
    return math.dist(before.centre, after.centre) / reach


def _touch(one: Polyp, other: Polyp) -> bool:
    """Whether the centre of either lies in the box of the other, as that of a polyp's part does."""
    return any(
        outer.box[0] <= inner.centre[0] <= outer.box[2] and outer.box[1] <= inner.centre[1] <= outer.box[3]
        for outer, inner in ((one, other), (other, one))
    )
