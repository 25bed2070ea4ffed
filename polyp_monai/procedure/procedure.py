"""The one way in which a video becomes findings."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from polyp_monai.errors import MediaError, UsageError
from polyp_monai.inference.findings import Result
from polyp_monai.inference.segmenter import Picture, Segmenter, as_rgb
from polyp_monai.media.frames import Frame
from polyp_monai.media.view import View
from polyp_monai.parallel import read_ahead, thread_map
from polyp_monai.procedure.finding import Finding
from polyp_monai.procedure.following import Tracker
from polyp_monai.procedure.hindsight import Hindsight, Step, confirmed
from polyp_monai.procedure.outside import OutsideWatch
from polyp_monai.procedure.screen import FreezeDetector, SteadyView

_ASSUMED_STEP = Fraction(1, 25)


@dataclass(frozen=True)
class _Look:
    """A frame, and what is known of it before the network has seen it."""

    frame: Frame
    view: View
    frozen: bool
    steady: SteadyView


class Procedure:
    """Takes the frames of one video in order, and gives their results and the findings. One thread at a time.

    Args:
        field_of_view: left, top, right and bottom of the endoscope's picture. By default it is found, and kept steady.
        tracking: if false, each frame is judged alone and there are no findings.

    Example:
        >>> procedure = Procedure(Segmenter.load("realtime"))
        >>> result = procedure.update(frame, time=0.04)
        >>> procedure.findings
    """

    def __init__(self, segmenter: Segmenter, field_of_view: Sequence[int] | None = None, tracking: bool = True) -> None:
        self.segmenter = segmenter
        self.field_of_view = field_of_view
        self.tracking = tracking
        self.reset()

    def reset(self) -> None:
        """Forget everything, for another video."""
        self._tracker = Tracker()
        self._hindsight = Hindsight(self._tracker)
        self._steady = SteadyView()
        self._freeze = FreezeDetector()
        self._outside = OutsideWatch()
        self._previous: Frame | None = None
        self._set_back = Fraction(0)
        self._latest: _Look | None = None
        self._raw: Result | None = None
        self._restored_frame: int | None = None

    @property
    def findings(self) -> list[Finding]:
        """All so far, in the order of their confirmation."""
        return list(self._tracker.findings)

    def update(self, frame: Picture, time: float | Fraction | None = None) -> Result:
        """The result for this very frame, with the polyps that the evidence so far confirms.

        Args:
            time: in seconds, on any clock. Without it, or if it does not rise, the frame comes 1/25 s after the last.
        """
        if time is not None and not math.isfinite(time):
            raise UsageError(f"time must be a number of seconds, not {time}")
        number = 0 if self._previous is None else self._previous.number + 1
        pixels = as_rgb(frame).copy()  # a capture library may write the next frame into the same array
        return self.take(Frame(pixels, number, None if time is None else Fraction(float(time))))[0]

    def take(self, frame: Frame) -> tuple[Result, list[Step]]:
        """The result that `update` gives, and the earlier frames that this one has settled."""
        look = self._look(frame)
        return self._follow(look, self._segment(look))

    def finish(self) -> list[Step]:
        """End the video. Returns the frames that were not yet settled."""
        self._tracker.finish()
        return list(self._hindsight.finish())

    def run(self, frames: Iterable[Frame]) -> Generator[Step, None, None]:
        """Every frame of a recording, settled. Decoding and the segmenter's streams each have a thread.

        If `frames` raises a `MediaError`, that follows the frames that were read.
        """
        failures: list[MediaError] = []

        def looks() -> Iterator[_Look]:
            try:
                yield from map(self._look, frames)
            except MediaError as error:
                failures.append(error)

        streams = self.segmenter.streams
        with (
            closing(read_ahead(looks(), 2)) as ahead,
            closing(thread_map(lambda look: (look, self._segment(look)), ahead, streams, streams + 1)) as segmented,
        ):
            for look, raw in segmented:
                _, steps = self._follow(look, raw)
                yield from steps
        yield from self.finish()
        if failures:
            raise failures[0]

    def state_after(self, step: Step) -> dict[str, Any] | None:
        """What `restore` needs to go on after this step, as JSON values. None while anything is undecided."""
        latest = self._latest
        if latest is None or latest.frame is not step.frame or latest.frozen or self._hindsight:
            return None
        return {
            "frame": step.frame.number,
            "steady": latest.steady.state(),
            "tracker": self._tracker.state(),
            "outside": list(self._outside.verdicts),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from `state`. The frames must start with `state["frame"]`, which gives no step again."""
        self.reset()
        self._restored_frame = state["frame"]
        self._steady = SteadyView.restored(state["steady"])
        self._outside.verdicts.extend(state.get("outside", ()))
        self._tracker.restore(state["tracker"])
        self._hindsight.remember(self._tracker.tracks)

    def _look(self, frame: Frame) -> _Look:
        previous = self._previous
        frame = frame._replace(time=self._rising(frame.time))
        view = self._view_of(frame)
        frozen = self._freeze.is_frozen(frame.pixels, view)
        if frozen and previous is not None:
            frame = frame._replace(pixels=previous.pixels)  # however long a freeze is held, it is one array
        self._previous = frame
        return _Look(frame, view, frozen, self._steady)

    def _rising(self, time: Fraction | None) -> Fraction:
        """The time to use. After a clock has been set back, later times keep their distances."""
        if self._previous is None:
            return time or Fraction(0)
        before = self._previous.time or Fraction(0)
        if time is None:
            return before + _ASSUMED_STEP
        if time + self._set_back <= before:
            self._set_back = before + _ASSUMED_STEP - time
        return time + self._set_back

    def _view_of(self, frame: Frame) -> View:
        if self.field_of_view is not None:
            return View.stated(self.field_of_view, frame.pixels)
        if not self.segmenter.model.spec.field_of_view:
            return View.whole(frame.pixels)
        steady, view = self._steady.after(frame.pixels, float(frame.time or 0))
        if frame.number == self._restored_frame:
            return self._steady.view or view
        self._steady = steady
        return view

    def _segment(self, look: _Look) -> Result | None:
        if look.frozen:
            return None
        cropping = self.field_of_view is not None or self.segmenter.model.spec.field_of_view
        return self.segmenter(look.frame.pixels, look.view if cropping else None)

    def _follow(self, look: _Look, raw: Result | None) -> tuple[Result, list[Step]]:
        raw = raw or self._raw
        assert raw is not None, "a first frame is never frozen"
        self._raw, self._latest = raw, look
        if look.frame.number == self._restored_frame:
            return raw, []
        if not self.tracking:
            return raw, [Step(look.frame, raw, raw)]
        raw = self._outside.judge(raw, float(look.frame.time or 0))
        seen = self._tracker.update(look.frame, raw, look.frozen)
        return confirmed(raw, seen), list(self._hindsight.push(look.frame, raw, seen))
