"""Writing the results of a still, or of a stack of them."""

from typing import Any

import numpy as np

from polyp_monai.batch.inputs import Input
from polyp_monai.batch.outputs import frame_stem
from polyp_monai.batch.pictures import stored_preview
from polyp_monai.batch.writer import Batch, Writer, overlay
from polyp_monai.inference.findings import Result
from polyp_monai.media.frames import Frame, Source
from polyp_monai.media.stills import write_still


class StillsWriter(Writer):
    def __init__(self, batch: Batch, file: Input, source: Source) -> None:
        super().__init__(batch, file, source)
        self._nifti_masks: list[np.ndarray] = []

    def add(self, frame: Frame, result: Result) -> None:
        alone = self.source.kind == "still"
        stem = self.file.name if alone else frame_stem(self.file.name, frame.number)
        record: dict[str, Any] = {"content": self.content, **self.write_maps(stem, frame, result)}
        if not alone:
            record["frame"] = frame.number
        if self.batch.options.overlays:
            record["overlay"] = f"overlays/{stem}.jpg"
            write_still(self.batch.folder / record["overlay"], overlay(frame, result))
        if self.source.nifti is not None:
            self._nifti_masks.append(result.mask)
        if alone or result.polyps:
            record |= self.write_dicom(stem, frame, result.mask, reason=result.reason)
        record["polyps"] = [polyp.as_json() for polyp in result.polyps]
        preview = stored_preview(frame.pixels, record) if result.usable else None
        self.batch.journal.add(self.file, "image", record, preview)

    def finish(self) -> None:
        """Call it only if every frame was read."""
        if self._nifti_masks:
            from polyp_monai.media.nifti import write_nifti_mask

            path = self.batch.folder / f"masks/{self.file.name}.nii.gz"
            write_nifti_mask(path, self._nifti_masks, self.source.nifti)
