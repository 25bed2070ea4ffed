"""What is written for a frame, whichever kind of input it comes from."""

from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from polyp_monai.batch.inputs import Input
from polyp_monai.batch.journal import Journal
from polyp_monai.errors import MediaError
from polyp_monai.inference.findings import Result
from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.media.frames import Frame, Source
from polyp_monai.media.stills import write_still
from polyp_monai.media.view import View
from polyp_monai.reports.overlays import draw_overlay, draw_unusable


@dataclass(frozen=True)
class Options:
    """What to write besides the masks and the records, whether to track polyps, and a stated field of view."""

    probabilities: bool = False
    overlays: bool = False
    tracking: bool = True
    field_of_view: tuple[int, int, int, int] | None = None

    def qualify(self, fingerprint: str) -> str:
        """A model's fingerprint for DICOM results. Another field of view gives other masks, which need other UIDs."""
        return f"{fingerprint} in {','.join(map(str, self.field_of_view))}" if self.field_of_view else fingerprint


@dataclass(frozen=True)
class Batch:
    """An output folder that is open for writing, and how its results are made."""

    folder: Path
    journal: Journal
    options: Options
    segmenter: Segmenter

    @classmethod
    def open(cls, folder: Path, options: Options, segmenter: Segmenter, inputs: list[str]) -> "Batch":
        settings: dict[str, Any] = {"model, threshold or tiling": segmenter.fingerprint}
        settings |= {f"setting for {key.replace('_', ' ')}": value for key, value in asdict(options).items()}
        journal = Journal(folder, settings)
        journal.about = {
            "model": segmenter.model.name,
            "inputs": inputs,
            "date": datetime.now().astimezone().isoformat(timespec="seconds"),
            "threshold": segmenter.threshold,
            "detection_threshold": segmenter.detection_threshold,
            "tiles": segmenter.tiles,
        }
        return cls(folder, journal, options, segmenter)

    @property
    def model(self) -> str:
        """As the report names it."""
        return f"{self.segmenter.model.name} ({self.segmenter.backend})"

    def close(self) -> None:
        self.journal.close()


class Writer:
    """Writes one input's files and records.

    Attributes:
        error: why an output is missing, if one is.
    """

    def __init__(self, batch: Batch, file: Input, source: Source) -> None:
        self.batch = batch
        self.file = file
        self.source = source
        self.content = batch.journal.identity(file.path).content
        self.error: str | None = None

    def write_maps(self, stem: str, frame: Frame, result: Result, with_mask: bool = True) -> dict[str, Any]:
        """Write the mask and, on request, the probabilities. Returns the frame's record, without its polyps."""
        mask = f"masks/{stem}.png" if with_mask else None
        if mask:
            write_still(self.batch.folder / mask, result.mask)
        if self.batch.options.probabilities:
            grey = cv2.convertScaleAbs(result.probability, alpha=255)
            write_still(self.batch.folder / f"probabilities/{stem}.png", grey)
        usability = {"usable": result.usable, "reason": result.reason}
        return {"status": "ok", **geometry(frame, result.view), **usability, "mask": mask}

    def write_dicom(
        self, stem: str, frame: Frame, mask: np.ndarray, finding: int = 0, reason: str | None = None
    ) -> dict[str, str]:
        """For a DICOM source, a SEG. Returns the paths of what was written."""
        if self.source.dicom is None:
            return {}
        try:
            from polyp_monai.media.dicom_seg import write_result

            model = self.batch.options.qualify(self.batch.segmenter.fingerprint)
            return write_result(self.batch.folder, f"dicom/{stem}", self.source, frame, mask, model, finding, reason)
        except ImportError:
            self.error = f"{self.file.path}: a DICOM SEG needs another package: pip install highdicom"
        except MediaError as error:
            self.error = f"{self.file.path}: {error}"
        return {}


def geometry(frame: Frame, view: View | None) -> dict[str, Any]:
    height, width = frame.pixels.shape[:2]
    return {"width": width, "height": height, "view": (view or View.whole(frame.pixels)).box}


def overlay(frame: Frame, result: Result) -> np.ndarray:
    if result.reason:
        return draw_unusable(frame.pixels, result.reason)
    return draw_overlay(frame.pixels, result.polyps, result.view)
