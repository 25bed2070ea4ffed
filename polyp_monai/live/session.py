"""A live session: the newest frame goes to the network, and all else waits on other threads."""

import queue
import threading
import time
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from polyp_monai.batch.predict import explaining_failures
from polyp_monai.batch.writer import Options
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.errors import PolypError
from polyp_monai.inference.findings import Result
from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.live.feed import SILENCE, Feed
from polyp_monai.live.recording import Recording
from polyp_monai.live.sources import LiveSource
from polyp_monai.media.frames import Frame
from polyp_monai.parallel import give_way
from polyp_monai.procedure.finding import Finding
from polyp_monai.procedure.hindsight import Step
from polyp_monai.procedure.procedure import Procedure
from polyp_monai.reports.previews import outlined, preview

_SECONDS_BETWEEN_SAVES = 1.0
_STEPS_WAITING = 25
_RECENT = 250


@dataclass(frozen=True)
class Shown:
    """The latest frame with its result. `count` is how many have been segmented."""

    count: int
    frame: Frame
    result: Result


class Session:
    """Call `run` once. Other threads may read its attributes and call `status` and `shown_after`.

    Attributes:
        delays: for each segmented frame, the seconds from its arrival to its result.
        cards: a picture and the times of each finding, by number. It is replaced when it changes.
        failures: a sentence for the source or the output folder, if it has failed.
    """

    def __init__(self, segmenter: Segmenter, source: LiveSource, options: Options, folder: Path | None) -> None:
        self.source = source
        self.delays = array("f")
        self.cards: dict[int, dict[str, Any]] = {}
        self.failures: list[str] = []
        self._procedure = Procedure(segmenter, options.field_of_view, options.tracking)
        self._folder = folder
        self._open_recording = partial(Recording, options=options, segmenter=segmenter, label=source.label)
        self._recording: Recording | None = None
        self._shown: Shown | None = None
        self._new_result = threading.Condition()
        self._steps: queue.Queue[Step | None] = queue.Queue(_STEPS_WAITING)
        segmenter(make_phantom(0)[0])  # a back end's first call is slow
        self._feed = Feed(source)

    def run(self, stop: threading.Event, tell: Callable[[str], object] = print) -> None:
        """Until the source ends or `stop` is set. `tell` gets a sentence whenever the signal comes or goes."""
        if self._folder is not None:
            with explaining_failures(self._folder):
                self._recording = self._open_recording(self._folder)
        self._feed.start()
        keeper = threading.Thread(target=self._keep, name="live results")
        keeper.start()
        try:
            self._segment(stop, tell)
        except PolypError as error:
            self.failures.append(str(error))
        finally:
            self._feed.close()
            if self._feed.ended and self._feed.failure:
                self.failures.append(self._feed.failure)
            for step in [*self._procedure.finish(), None]:
                self._steps.put(step)
            keeper.join()

    def _segment(self, stop: threading.Event, tell: Callable[[str], object]) -> None:
        told = ""
        while not stop.is_set():
            ended, arrival = self._feed.ended, self._feed.take(timeout=0.1)
            if arrival is not None:
                frame = Frame(arrival.pixels(), arrival.number, arrival.time)
                result, steps = self._procedure.take(frame)
                self.delays.append(time.monotonic() - arrival.at)
                with self._new_result:
                    self._shown = Shown(len(self.delays), frame, result)
                    self._new_result.notify_all()
                for step in steps:
                    self._steps.put(step)
            elif ended:
                return
            if (message := self._signal()[1]) != told:
                tell(told := message)

    def _signal(self) -> tuple[str, str]:
        """`waiting`, `on`, `lost` or `ended`, and a sentence."""
        feed = self._feed
        cause = f" ({feed.problem})" if feed.problem else ""
        if feed.ended:
            return "ended", "The source has ended."
        if feed.silent_for is None:
            return "waiting", f"No signal yet{cause}. Trying."
        if feed.problem or (feed.silent_for > SILENCE and not self.source.recorded):
            return "lost", f"Signal lost{cause}. Nothing is being examined. Reconnecting."
        return "on", "Signal on."

    def status(self) -> dict[str, Any]:
        """Delays are in seconds, over the latest frames."""
        signal, message = self._signal()
        recent = self.delays[-_RECENT:]
        median, high = np.percentile(recent, [50, 95]).tolist() if recent else (None, None)
        return {
            "signal": signal,
            "message": message,
            "received": self._feed.received,
            "segmented": len(self.delays),
            "delay": median,
            "delay_95": high,
            "findings": len(self.cards),
            "failures": self.failures,
        }

    def shown_after(self, count: int, timeout: float) -> Shown | None:
        """The latest frame, as soon as it is another than the one with this count."""
        with self._new_result:
            new = self._new_result.wait_for(lambda: self._shown and self._shown.count != count, timeout)
            return self._shown if new else None

    def _keep(self) -> None:
        """Take the settled steps, for the page's findings and for the disk."""
        give_way()
        changed: dict[int, Finding] = {}
        saved, over = time.monotonic(), False
        while not over:
            try:
                step = self._steps.get(timeout=_SECONDS_BETWEEN_SAVES)
            except queue.Empty:
                pass
            else:
                over = step is None
                if step is not None:
                    changed |= {finding.number: finding for finding in step.changed}
                    self._record(Recording.add, step)
            due = time.monotonic() - saved >= _SECONDS_BETWEEN_SAVES
            if changed and (due or over or changed.keys() - self.cards.keys()):
                self.cards = self.cards | {number: self._card(finding) for number, finding in changed.items()}
                changed = {}
            if due:
                self._record(Recording.save, self._feed.lost)
                saved = time.monotonic()
        self._record(Recording.finish, self._feed.lost, next(iter(self.failures), None))
        if self._recording:
            self._recording.close()

    def _record(self, method: Callable[..., None], *arguments: Any) -> None:
        """A disk that fails must not end the examination."""
        if self._recording is None or self._folder is None:
            return
        try:
            with explaining_failures(self._folder):
                method(self._recording, *arguments)
        except Exception as error:  # whatever it is, the queue must go on being emptied
            self.failures.append(f"Results are no longer saved. {error}")
            self._recording.close()
            self._recording = None

    def _card(self, finding: Finding) -> dict[str, Any]:
        card = self.cards.get(finding.number, {})
        if finding.picture and card.get("best_frame") != finding.best_frame:
            pixels = finding.picture.frame.pixels
            record = {"width": pixels.shape[1], "height": pixels.shape[0], "polyps": [finding.best.as_json()]}
            card = outlined(preview(pixels, finding.picture.view), record)
        return card | {
            "name": f"Finding {finding.number}",
            "number": finding.number,
            "best_frame": finding.best_frame,
            "confidence": finding.best.confidence,
            "first_time": finding.first_time,
            "last_time": finding.last_time,
        }
