"""A sequence's findings against its labelled polyps.

Labels say where polyps are, but not which is which. So polyps are told apart by being in view together, or by a pause
between them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from polyp_monai.evaluation.detection import shared_pixels
from polyp_monai.inference.findings import Polyp

PAUSE = 5.0
"""A polyp that comes into view after more seconds than this without one is another polyp."""
COUNTS = ("frames", "polyps", "found", "findings", "false_findings", "repeated_findings")


@dataclass(frozen=True)
class Moment:
    """One labelled frame.

    Attributes:
        centres: of the labelled regions.
        hits: for each of them, the findings that lie on it.
        findings: all that are in the frame.
    """

    time: float
    centres: list[tuple[float, float]]
    hits: list[set[int]]
    findings: set[int]

    @classmethod
    def of(cls, time: float, labelled: list[Polyp], predicted: list[Polyp], shape: tuple[int, ...]) -> "Moment":
        numbers = np.array([polyp.finding or 0 for polyp in predicted], int)
        hits = [set(numbers[row].tolist()) for row in lies_on(labelled, predicted, shape)]
        return cls(time, [polyp.centre for polyp in labelled], hits, set(numbers.tolist()))


@dataclass
class _LabelledPolyp:
    first_time: float
    centre: tuple[float, float]
    first_hits: dict[int, float] = field(default_factory=dict)
    """When each finding first lay on it."""


def lies_on(labelled: Sequence[Polyp], predicted: Sequence[Polyp], shape: tuple[int, ...]) -> np.ndarray:
    """Whether each labelled region, in the rows, and each predicted one share half of the smaller of the two."""
    smaller = np.minimum.outer([polyp.area for polyp in labelled], [polyp.area for polyp in predicted])
    return 2 * shared_pixels(labelled, predicted, shape) >= smaller


def summarize_timeline(moments: Sequence[Moment], confirmed: Mapping[int, float]) -> dict[str, Any]:
    """`confirmed` gives each finding's time of confirmation. One that is in no labelled frame is not judged."""
    polyps = [polyp for visit in _visits(moments) for polyp in _follow(visit)]
    findings = sorted({number for moment in moments for number in moment.findings})
    true = {number for polyp in polyps for number in polyp.first_hits}
    lies = np.reshape(
        [[number in polyp.first_hits for number in findings] for polyp in polyps], (len(polyps), len(findings))
    )
    needed = int(lies[linear_sum_assignment(lies, maximize=True)].sum())
    delays = [
        min(max(time, confirmed[number]) for number, time in polyp.first_hits.items()) - polyp.first_time
        for polyp in polyps
        if polyp.first_hits
    ]
    counts = (len(moments), len(polyps), len(delays), len(findings), len(findings) - len(true), len(true) - needed)
    return _with_delays(dict(zip(COUNTS, counts, strict=True)), delays)


def summarize_timelines(sequences: dict[str, dict[str, Any]]) -> dict[str, Any]:
    counts = {name: sum(figures[name] for figures in sequences.values()) for name in COUNTS}
    delays = [delay for figures in sequences.values() for delay in figures["delays"]]
    return _with_delays(counts, delays) | {"by_sequence": sequences}


def _with_delays(counts: dict[str, Any], delays: list[float]) -> dict[str, Any]:
    median = round(float(np.median(delays)), 6) if delays else None
    return counts | {"seconds_to_first_detection": median, "delays": [round(delay, 6) for delay in delays]}


def _visits(moments: Sequence[Moment]) -> list[list[Moment]]:
    """The frames with a polyp, cut at each pause. Time without labelled frames is no pause: nobody looked."""
    visits: list[list[Moment]] = []
    paused = True
    for moment in moments:
        if moment.centres:
            if paused:
                visits.append([])
            visits[-1].append(moment)
            paused = False
        elif visits and moment.time - visits[-1][-1].time > PAUSE:
            paused = True
    return visits


def _follow(visit: list[Moment]) -> list[_LabelledPolyp]:
    """As many polyps as are in view together in two frames or more. In one, a snare may have cut a polyp in two."""
    count = sorted(len(moment.centres) for moment in visit)[-2:][0]
    polyps: list[_LabelledPolyp] = []
    for moment in visit:
        distances = _distances(moment.centres, polyps)
        owners = dict(zip(*linear_sum_assignment(distances), strict=True))
        for region, centre in enumerate(moment.centres):
            if region in owners:
                polyp = polyps[owners[region]]
                polyp.centre = centre
            elif len(polyps) < count:
                polyps.append(polyp := _LabelledPolyp(moment.time, centre))
            else:
                polyp = polyps[_distances([centre], polyps).argmin()]
            for number in moment.hits[region]:
                polyp.first_hits.setdefault(number, moment.time)
    return polyps


def _distances(centres: list[tuple[float, float]], polyps: list[_LabelledPolyp]) -> np.ndarray:
    others = np.reshape([polyp.centre for polyp in polyps], (1, -1, 2))
    return np.linalg.norm(np.reshape(centres, (-1, 1, 2)) - others, axis=2)
