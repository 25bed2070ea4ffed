"""Writing the results of a video as they come, so that a stop loses seconds of work at most."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import Any

from polyp_monai.batch.identity import Identity
from polyp_monai.batch.inputs import Input
from polyp_monai.batch.outputs import SAVED_FRAMES, frame_stem, overlay_parts
from polyp_monai.batch.overlay_video import OverlayVideo
from polyp_monai.batch.pictures import save_frame, stored_preview
from polyp_monai.batch.writer import Batch, Writer, geometry, overlay
from polyp_monai.errors import MediaError
from polyp_monai.inference.findings import paint
from polyp_monai.media.frames import Source
from polyp_monai.media.sources import open_source
from polyp_monai.procedure.finding import Finding
from polyp_monai.procedure.hindsight import Step
from polyp_monai.procedure.procedure import Procedure

SAVE_EVERY = 2.0
"""Seconds of work between two saves."""


@dataclass
class _Totals:
    frames: int = 0
    duration: float = 0.0
    frames_with_polyps: int = 0
    unusable: dict[str, int] = field(default_factory=dict)


class VideoRecorder(Writer):
    """Takes a `Procedure`'s steps.

    Args:
        resume: what `state` returned, to go on from there.
        keep_frames: also save each frame that has a polyp, for a source that cannot be read again.
    """

    def __init__(
        self, batch: Batch, file: Input, source: Source, resume: dict[str, Any] | None = None, keep_frames: bool = False
    ) -> None:
        super().__init__(batch, file, source)
        self._keep_frames = keep_frames
        self._totals = _Totals(**resume["totals"]) if resume else _Totals()
        self.error = resume["error"] if resume else None
        self._changed: dict[int, Finding] = {}
        self.overlay = _overlay_video(batch, file, resume) if batch.options.overlays else None

    def add(self, step: Step) -> str:
        """Returns the frame's line."""
        frame, result, totals = step.frame, step.result, self._totals
        totals.frames += 1
        totals.duration = float(frame.time or 0)
        totals.frames_with_polyps += bool(result.polyps)
        if result.reason:
            totals.unusable[result.reason] = totals.unusable.get(result.reason, 0) + 1
        stem = frame_stem(self.file.name, frame.number)
        record = self.write_maps(stem, frame, result, with_mask=bool(result.polyps))
        record |= {"frame": frame.number, "time": round(totals.duration, 6)}
        if self._keep_frames and result.polyps:
            record["image"] = f"{SAVED_FRAMES}/{stem}.jpg"
            save_frame(self.batch.folder / record["image"], frame.pixels, record["view"])
        if self.overlay:
            self.overlay.write(frame._replace(pixels=overlay(frame, result)))
        self._changed |= {finding.number: finding for finding in step.changed}
        record["polyps"] = [polyp.as_json() for polyp in result.polyps]
        return self.batch.journal.add(self.file, "video frame", record)

    def state(self) -> dict[str, Any]:
        return {"totals": asdict(self._totals), "error": self.error, "overlay": self.overlay and self.overlay.pause()}

    def write_summary(self, complete: bool, **more: Any) -> None:
        """Bring the records of the findings and of the whole video up to date."""
        for finding in self._changed.values():
            self._write_finding(finding)
        self._changed = {}
        totals = self._totals
        self.batch.journal.take(self.file, "video")
        if totals.frames:
            summary = {
                "content": self.content,
                **asdict(totals),
                "usable_share": round(1 - sum(totals.unusable.values()) / totals.frames, 4),
                "complete": complete,
                "tracked": self.batch.options.tracking,
                "lost": [loss.as_json() for loss in self.source.lost],
            }
            self.batch.journal.add(self.file, "video", summary | more)

    def finish(self, complete: bool) -> None:
        if self.overlay is None:
            self.write_summary(complete)
        else:
            self.overlay.finish()
            self.write_summary(complete, overlay=f"overlays/{self.file.name}.mp4")

    def _write_finding(self, finding: Finding) -> None:
        record, preview = self.batch.journal.take(self.file, "finding", finding.number)
        record |= {
            "content": self.content,
            "finding": finding.number,
            "first_time": finding.first_time,
            "last_time": finding.last_time,
            "first_frame": finding.first_frame,
            "last_frame": finding.last_frame,
            "sightings": finding.sightings,
        }
        if finding.picture and (record.get("best_frame") != finding.best_frame or preview is None):
            frame = finding.picture.frame
            record |= {"best_frame": finding.best_frame, "best_time": finding.best_time}
            record |= geometry(frame, finding.picture.view)
            mask = paint([finding.best], frame.pixels.shape[:2])
            record |= self.write_dicom(f"{self.file.name}/finding-{finding.number}", frame, mask, finding.number)
            record["polyps"] = [finding.best.as_json()]
            preview = stored_preview(frame.pixels, record)
        self.batch.journal.add(self.file, "finding", record, preview)


def _overlay_video(batch: Batch, file: Input, resume: dict[str, Any] | None) -> OverlayVideo:
    path = batch.folder / f"overlays/{file.name}.mp4"
    return OverlayVideo(path, overlay_parts(batch.folder, file.name), resume and resume["overlay"])


def record_video(
    batch: Batch, file: Input, identity: Identity, count: Callable[[], object]
) -> tuple[str | None, Source | None]:
    """Segment a video file, from where an earlier batch stopped. Returns what went wrong, if anything, and the source.

    Args:
        count: called for each frame.
    """
    journal = batch.journal
    procedure = Procedure(batch.segmenter, batch.options.field_of_view, batch.options.tracking)
    resume = journal.resume_point(file, identity)
    if resume and _overlay_video(batch, file, resume).is_whole():
        procedure.restore(resume["procedure"])
        journal.rewind(file, resume["procedure"]["frame"], resume["procedure"]["tracker"]["findings"])
    else:
        resume = None
        journal.begin(file, identity)
    try:
        source = open_source(file.path, start=resume["procedure"]["frame"] if resume else 0)
    except MediaError as error:
        return str(error), None
    recorder = VideoRecorder(batch, file, source, resume)
    failure = None
    try:
        with closing(source.frames):
            _record(procedure, recorder, count)
    except MediaError as error:
        named = str(error).startswith(file.path)
        failure = str(error) if named else f"{file.path}: {error}"
    except BaseException:
        if recorder.overlay:
            recorder.overlay.abandon()
        raise
    recorder.finish(complete=failure is None)
    return failure or recorder.error, source


def _record(procedure: Procedure, recorder: VideoRecorder, count: Callable[[], object]) -> None:
    journal, file = recorder.batch.journal, recorder.file
    saved = time.monotonic()
    with closing(procedure.run(recorder.source.frames)) as steps:
        for step in steps:
            recorder.add(step)
            count()
            if time.monotonic() - saved < SAVE_EVERY or (state := procedure.state_after(step)) is None:
                continue
            recorder.write_summary(complete=False)
            journal.pause(file, recorder.state() | {"procedure": state})
            journal.take(file, "error")
            stopped = f"{file.path}: was stopped after frame {step.frame.number}; repeat the command to continue it"
            journal.add(file, "error", {"status": "error", "error": stopped})
            journal.commit()
            saved = time.monotonic()
