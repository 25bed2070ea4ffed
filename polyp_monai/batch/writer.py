"""Everything that is written for one input."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from polyp_monai.batch.inputs import Input
from polyp_monai.batch.journal import Journal
from polyp_monai.errors import MediaError
from polyp_monai.inference.findings import Result, paint
from polyp_monai.inference.tracking import Finding, Tracker
from polyp_monai.media.files import atomic
from polyp_monai.media.frames import Frame, Source
from polyp_monai.media.stills import write_still
from polyp_monai.media.video import VideoWriter
from polyp_monai.reports.overlays import draw_overlay, preview


@dataclass(frozen=True)
class Options:
    """What to write besides the masks and the records, and whether to track polyps through videos."""

    probabilities: bool = False
    overlays: bool = False
    tracking: bool = True


class SourceWriter:
    """Takes one input's results frame by frame.

    Attributes:
        last_mask: the latest mask's path below the output folder.
        error: why an output is missing, if one is.
        open_files: to be closed if the input is given up; that discards a half-written video.
    """

    def __init__(
        self, folder: Path, journal: Journal, options: Options, model: str, file: Input, source: Source
    ) -> None:
        self.folder, self.journal, self.options, self.model, self.file, self.source = (
            folder,
            journal,
            options,
            model,
            file,
            source,
        )
        self.last_mask = ""
        self.error: MediaError | None = None
        self._tracker = Tracker() if source.kind == "video" and options.tracking else None
        self._frames, self._seconds = 0, 0.0
        self._nifti_masks: list[np.ndarray] = []
        self._key_frame_series = ""
        self._video: VideoWriter | None = None
        self.open_files = ExitStack()

    def add(self, frame: Frame, result: Result) -> None:
        for tracked in self._tracker.push(frame, result) if self._tracker else [(frame, result)]:
            self._write_frame(*tracked)
        self._write_findings()

    def finish(self, complete: bool) -> None:
        for tracked in self._tracker.finish() if self._tracker else ():
            self._write_frame(*tracked)
        self._write_findings()
        if self.source.kind == "video" and self._frames:
            summary = {"frames": self._frames, "duration": self._seconds, "complete": complete}
            self.journal.add(self.file, "video", summary)
        if self._nifti_masks and complete:
            from polyp_monai.media.nifti import write_nifti_mask

            write_nifti_mask(self.folder / f"masks/{self.file.name}.nii.gz", self._nifti_masks, self.source.nifti)
        self.open_files.close()

    def _write_frame(self, frame: Frame, result: Result) -> None:
        kind = self.source.kind
        stem = self.file.name if kind == "still" else f"{self.file.name}/frame-{frame.number:06d}"
        self.last_mask = f"masks/{stem}.png"
        self._frames, self._seconds = self._frames + 1, float(frame.time or 0)
        write_still(self.folder / self.last_mask, result.mask)
        if self.options.probabilities:
            write_still(self.folder / f"probabilities/{stem}.png", cv2.convertScaleAbs(result.probability, alpha=255))
        if self.options.overlays:
            self._write_overlay(stem, frame._replace(pixels=draw_overlay(frame.pixels, result.polyps)))
        if self.source.nifti is not None:
            self._nifti_masks.append(result.mask)
        record = {"status": "ok", **_size(frame), "mask": self.last_mask}
        if kind != "still":
            record["frame"] = frame.number
        if kind == "video":
            record["time"] = round(self._seconds, 6)
        if kind == "still" or (kind == "stack" and result.polyps):
            record |= self._write_dicom(stem, frame, result.mask)
        record["polyps"] = [polyp.as_json() for polyp in result.polyps]
        if kind == "video":
            self.journal.add(self.file, "video frame", record)
        else:
            self.journal.add(self.file, "image", record, preview(frame.pixels))

    def _write_overlay(self, stem: str, frame: Frame) -> None:
        if self.source.kind != "video":
            write_still(self.folder / f"overlays/{stem}.jpg", frame.pixels)
            return
        if self._video is None:
            self._video = VideoWriter(
                self.open_files.enter_context(atomic(self.folder / f"overlays/{self.file.name}.mp4"))
            )
            self.open_files.callback(self._video.close)
        self._video.write(frame)

    def _write_findings(self) -> None:
        while self._tracker and self._tracker.closed:
            self._write_finding(self._tracker.closed.pop(0))

    def _write_finding(self, finding: Finding) -> None:
        frame = finding.best_frame
        mask = paint([finding.best], frame.pixels.shape[:2])
        record = {
            "finding": finding.number,
            "first_time": float(finding.first_time),
            "last_time": float(finding.last_time),
            "sightings": finding.sightings,
            "best_frame": frame.number,
            "best_time": float(frame.time or 0),
            **_size(frame),
            **self._write_dicom(f"{self.file.name}/finding-{finding.number}", frame, mask),
            "polyps": [finding.best.as_json()],
        }
        self.journal.add(self.file, "finding", record, preview(frame.pixels))

    def _write_dicom(self, stem: str, frame: Frame, mask: np.ndarray) -> dict[str, str]:
        """For a DICOM source, a SEG. That of a video or a stack refers to a key frame, which is written too."""
        if self.source.dicom is None:
            return {}
        written, header = {"seg": f"dicom/{stem}.seg.dcm"}, self.source.dicom
        try:
            from pydicom.uid import generate_uid

            from polyp_monai.media.dicom_seg import write_key_frame, write_seg

            if self.source.kind != "still":
                written["key_frame"] = f"dicom/{stem}.key.dcm"
                self._key_frame_series = self._key_frame_series or generate_uid()
                path = self.folder / written["key_frame"]
                header = write_key_frame(path, frame, header, self._key_frame_series, frame.number + 1)
            write_seg(self.folder / written["seg"], mask, header, self.model)
        except (AttributeError, ImportError, KeyError, TypeError, ValueError) as error:
            self.error = MediaError(f"{self.file.path}: no DICOM SEG could be written for it ({error})")
            return {}
        return written


def _size(frame: Frame) -> dict[str, Any]:
    return {"width": frame.pixels.shape[1], "height": frame.pixels.shape[0]}
