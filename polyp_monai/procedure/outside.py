"""Knowing when the camera is outside the body, although single frames there can pass for endoscopy."""

from collections import deque

from polyp_monai.inference.findings import Result
from polyp_monai.media.usability import NOT_ENDOSCOPY

_MEMORY_SECONDS = 0.75
_LEAST_FRAMES = 3


class OutsideWatch:
    """Overrules a usable frame when most of the frames just before it were not endoscopy.

    Attributes:
        verdicts: each recent frame's time, and whether it was not endoscopy. Dark and blurred frames have no say.
    """

    def __init__(self) -> None:
        self.verdicts: deque[tuple[float, bool]] = deque()

    def judge(self, result: Result, time: float) -> Result:
        if result.reason not in (None, NOT_ENDOSCOPY):
            return result
        self.verdicts.append((time, not result.usable))
        while time - self.verdicts[0][0] > _MEMORY_SECONDS:
            self.verdicts.popleft()
        strange = sum(verdict for _, verdict in self.verdicts)
        if result.view and strange >= _LEAST_FRAMES and 2 * strange > len(self.verdicts):
            return Result.unusable(result.view, NOT_ENDOSCOPY)
        return result
