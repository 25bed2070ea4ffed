"""Which frames the verdicts vouch for, and which few of them are worth training on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from polyp_monai.review.decisions import ACCEPTED, REJECTED, Standing
from polyp_monai.review.results import Finding, Record

FRAMES_PER_FINDING = 5
_APART = 0.3
"""Seconds. Frames that are closer together are near copies."""
_MARGIN = 1
"""Seconds before its first sighting and after its last in which a polyp is likely to be in view."""


class _Moment(NamedTuple):
    frame: int
    time: float
    confidence: float


class Selection:
    """Chooses among the frames of one source.

    Args:
        findings: all of that source, decided or not.
    """

    def __init__(self, findings: Sequence[Finding], standings: Mapping[str, Standing]) -> None:
        self._standings = standings
        self._tracked = {finding.number: finding for finding in findings if finding.times}
        self._regions = {(finding.frame, finding.number): finding for finding in findings if not finding.times}
        self._possible_polyps = [
            (standings[finding.key].root, *finding.times)
            for finding in findings
            if finding.times and standings[finding.key].verdict != REJECTED
        ]

    def choose(self, records: Iterable[Record]) -> set[int]:
        """The numbers of the frames to export: every such still, and a few spread-out frames of each finding."""
        chosen = set()
        moments = defaultdict(list)
        for record in filter(self._is_settled, records):
            if "time" not in record:
                chosen.add(record.get("frame", 0))
                continue
            for polyp, standing in zip(record["polyps"], self._standings_in(record), strict=True):
                if standing:
                    moments[standing.root].append(_Moment(record["frame"], record["time"], polyp["confidence"]))
        for candidates in moments.values():
            chosen.update(moment.frame for moment in _spread_out(candidates))
        return chosen

    def accepted(self, record: Record) -> list[Record]:
        """The polyps of a frame that were accepted."""
        pairs = zip(record["polyps"], self._standings_in(record), strict=True)
        return [polyp for polyp, standing in pairs if standing and standing.verdict == ACCEPTED]

    def roots(self, record: Record) -> set[str]:
        """The findings in a frame, with merged ones as one."""
        return {standing.root for standing in self._standings_in(record) if standing}

    def _standings_in(self, record: Record) -> list[Standing | None]:
        """One for each polyp; none for a region that never became a finding."""
        if "time" in record:
            findings = [self._tracked.get(polyp.get("finding")) for polyp in record["polyps"]]
        else:
            findings = [self._regions.get((record.get("frame", 0), at + 1)) for at in range(len(record["polyps"]))]
        return [self._standings[finding.key] if finding else None for finding in findings]

    def _is_settled(self, record: Record) -> bool:
        """Whether every region in a frame has a verdict, and no polyp can be in it without an outline."""
        standings = self._standings_in(record)
        if not standings or not all(standing and standing.verdict for standing in standings):
            return False
        accepted = self.accepted(record)
        if any(polyp.get("bridged") for polyp in accepted or record["polyps"]):
            return False  # that outline is tracking's guess
        margin = 0 if accepted else _MARGIN
        in_view = {
            root for root, first, last in self._possible_polyps if first - margin <= record["time"] <= last + margin
        }
        return in_view <= self.roots(record)


def _spread_out(moments: list[_Moment]) -> list[_Moment]:
    """The most confident of each equal part. It has the best mask or, if it was rejected, the most to teach."""
    parts = np.array_split(np.arange(len(moments)), min(FRAMES_PER_FINDING, len(moments)))
    taken: list[_Moment] = []
    for part in parts:
        later = [moments[at] for at in part if not taken or moments[at].time - taken[-1].time >= _APART]
        if later:
            taken.append(max(later, key=lambda moment: moment.confidence))
    return taken
