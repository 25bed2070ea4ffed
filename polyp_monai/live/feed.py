"""Reading a live source on a thread of its own, and keeping only its newest frame."""

import threading
import time
from contextlib import closing
from fractions import Fraction

from polyp_monai.errors import MediaError
from polyp_monai.live.sources import LiveSource, RefusedError
from polyp_monai.live.streams import Incoming
from polyp_monai.media.frames import Loss

SILENCE = 1.5
"""Seconds without a frame after which the signal counts as lost."""
_SECONDS_BETWEEN_TRIES = 0.5
_ASSUMED_RATE = 25
_STALE = 0.01
_SOON = 0.035


def patience(age: float, step: float) -> float:
    """Seconds to wait for the next frame, when the newest is `age` seconds old and frames come `step` apart.

    A machine that cannot keep up must pass over frames anyway. If it starts on fresh ones, its results lag less.
    """
    due = step - age
    return max(due + _STALE, 0) if age > _STALE and due < _SOON else 0


class Feed:
    """Frames are numbered and timed through all connections, from the first frame.

    Attributes:
        received: how many frames have arrived, taken or not.
        problem: why the last connection ended, until the next one gives a frame.
        lost: the stretches without a signal.
        ended: whether the source is over. `failure` then says what went wrong, if anything did.
    """

    def __init__(self, source: LiveSource) -> None:
        self.source = source
        self.received = 0
        self.problem: str | None = None
        self.lost: list[Loss] = []
        self.ended = False
        self.failure: str | None = None
        self._newest: Incoming | None = None
        self._last: Incoming | None = None
        self._started = 0.0
        self._heard = 0.0
        self._step = 0.0
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        # A daemon, because a pipe without a writer blocks for ever.
        self._thread = threading.Thread(target=self._run, name="live source", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(0.5)

    @property
    def silent_for(self) -> float | None:
        """Seconds since the last frame, or None before the first."""
        return None if self._last is None else time.monotonic() - self._heard

    def take(self, timeout: float) -> Incoming | None:
        """The newest frame that has not been taken, or None if none comes in time."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self.ended, timeout)
            waiting = self._newest
            seconds = patience(time.monotonic() - self._heard, self._step)
            self._changed.wait_for(lambda: self._newest is not waiting or self.ended, seconds if waiting else 0)
            arrival, self._newest = self._newest, None
        return arrival

    def _run(self) -> None:
        self.failure = f"{self.source.label} could not be read"  # unless the loop ends in good order
        try:
            self.failure = self._read_all()
        finally:
            with self._changed:
                self.ended = True
                self._changed.notify_all()

    def _read_all(self) -> str | None:
        while not self._stopping.is_set():
            try:
                self._read_connection()
                self.problem = "the stream has ended"
                if not self.source.comes_back:
                    break
            except MediaError as error:
                if isinstance(error, RefusedError) or not self.source.comes_back:
                    return str(error) if self.source.label in str(error) else f"{self.source.label}: {error}"
                self.problem = str(error)
            self._stopping.wait(_SECONDS_BETWEEN_TRIES)
        return None

    def _read_connection(self) -> None:
        before: int | None = None
        with closing(self.source.frames()) as frames:
            for frame in frames:
                if self._last is None:
                    self._started = frame.at
                if self.source.recorded:
                    frame = frame._replace(at=self._started + float(frame.time or 0))
                else:
                    frame, before = self._on_own_clock(frame, before), frame.number
                if self._stopping.wait(max(frame.at - time.monotonic(), 0)):
                    return
                self.problem = None
                with self._changed:
                    self.received += 1
                    self._heard = time.monotonic()
                    self._step = frame.at - (self._last or frame).at
                    self._newest = self._last = frame
                    self._changed.notify_all()

    def _on_own_clock(self, frame: Incoming, before: int | None) -> Incoming:
        """A stream's own times start anew with each connection, or are guesses. `before` is None at such a start."""
        last, seconds = self._last, Fraction(round((frame.at - self._started) * 1e6), 10**6)
        if last is None:
            return frame._replace(number=0, time=seconds)
        silence = frame.at - last.at
        if before is not None and silence <= SILENCE:
            return frame._replace(number=last.number + frame.number - before, time=seconds)
        number = last.number + max(round(silence * _ASSUMED_RATE), 2)
        self.lost.append(Loss("missing", last.number + 1, number - 1, last.time, seconds))
        return frame._replace(number=number, time=seconds)
