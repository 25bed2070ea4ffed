"""Numbers and times for a video's frames, and the stretches that damage took."""

from fractions import Fraction

from polyp_monai.media.frames import Loss, add_loss

_REORDERED = 16
"""A decoder holds back at most this many frames, so the gap that a bad packet leaves shows within them."""
_WILD_JUMP = 600
"""Seconds. Next to damage, a longer jump is a wrong time stamp or another recording, not a gap."""


class Timeline:
    """Takes a stream's stamps in seconds. Its times start at 0 and always rise.

    A gap in the stamps counts as missing frames only next to damage, because a frame rate may vary.

    Attributes:
        number, time: those of the latest frame.
        origin: the stamp of time 0. If it is given, the stream is joined in the middle, and numbers are estimates.
    """

    def __init__(self, step: Fraction, lost: list[Loss], origin: Fraction | None = None) -> None:
        self.step, self.lost = step, lost
        self.number, self.time = -1, -step
        self.origin = origin
        self._joining = origin is not None
        self._watched = 0
        self._tainted = False
        self._last_bad: Fraction | None = None
        self._unplaced: Loss | None = None

    def note_damage(self, stamp: Fraction | None) -> None:
        """A packet could not be used. Which frames that costs shows only later."""
        self._watched, self._last_bad = _REORDERED, stamp
        if self.origin is None:
            self.origin = stamp
        if self._unplaced is None:
            self._unplaced = self._following("damaged", 1)

    def distrust_gaps(self) -> None:
        """Something, such as bytes that were passed over, is damage if a gap follows, and otherwise harmless."""
        self._watched = _REORDERED

    def advance(self, stamp: Fraction | None, damaged: bool, key_frame: bool) -> None:
        """Move on to a decoded frame."""
        if self._joining and stamp is not None and self.origin is not None:
            self.time = stamp - self.origin - self.step
            self.number, self._joining = round(self.time / self.step), False
        if damaged:
            self._watched = _REORDERED
        time = self._time_of(stamp)
        missing = round((time - self.time) / self.step) - 1 if self._watched else 0
        if missing > 0:
            self._record(self._following("missing", missing))
            self.number += missing
        self.number, self.time = self.number + 1, time
        # Frames are predicted from earlier ones, so damage lasts until a key frame.
        self._tainted = damaged or (not key_frame and (self._tainted or missing > 0))
        if self._tainted:
            self._record(Loss("damaged", self.number, self.number, time, time))
        self._watched = max(self._watched - 1, 0)
        if self._unplaced and not self._watched:
            self._record(self._unplaced)

    def finish(self, frames_short: int) -> None:
        """The stream has ended, `frames_short` frames before it should."""
        if self._watched and not frames_short and self._last_bad is not None and self.origin is not None:
            beyond = round((self._last_bad - self.origin - self.time) / self.step)
            if 0 < beyond <= _REORDERED:
                self._record(self._following("missing", beyond))
        if self._unplaced and self._unplaced.first_frame <= self.number:
            self._record(self._unplaced)
        if frames_short > 0:
            self._record(self._following("cut short", frames_short))
        elif self._unplaced:
            self._record(self._unplaced._replace(cause="missing", last_frame=None, end=None))

    def _time_of(self, stamp: Fraction | None) -> Fraction:
        expected = self.time + self.step
        if stamp is None:
            return expected
        if self.origin is None:
            self.origin = stamp - expected
        ahead = stamp - self.origin - self.time
        if ahead < -_REORDERED * self.step or (self._watched and ahead > _WILD_JUMP):
            self.origin = stamp - expected  # the clock starts anew where recordings were joined
            return expected
        return self.time + ahead if ahead > 0 else expected

    def _following(self, cause: str, count: int) -> Loss:
        start, end = self.time + self.step, self.time + count * self.step
        return Loss(cause, self.number + 1, self.number + count, start, end)  # type: ignore[arg-type]

    def _record(self, loss: Loss) -> None:
        add_loss(self.lost, loss)
        self._unplaced = None
