"""Pictures of the frames that records describe, and reading those frames again."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from polyp_monai.batch.journal import Journal
from polyp_monai.errors import MediaError
from polyp_monai.media.frames import Frame
from polyp_monai.media.sources import open_source
from polyp_monai.media.stills import write_still
from polyp_monai.media.view import View
from polyp_monai.reports.blanking import blank_outside
from polyp_monai.reports.previews import MEDIUM, SMALL, preview


def stored_preview(pixels: np.ndarray, record: dict[str, Any]) -> bytes:
    return preview(pixels, _view(pixels, record.get("view")), MEDIUM if record["polyps"] else SMALL)


def save_frame(path: Path, pixels: np.ndarray, box: Sequence[int] | None) -> None:
    """Write a frame, black outside its field of view."""
    write_still(path, blank_outside(pixels, _view(pixels, box)))


def _view(pixels: np.ndarray, box: Sequence[int] | None) -> View | None:
    return View.stated(box, pixels) if box else None


def read_again(journal: Journal, source: str, numbers: Collection[int]) -> Iterator[Frame]:
    """These frames of a source, as far as it is unchanged and can be read."""
    if not numbers or not journal.is_unchanged(source):
        return
    last = max(numbers)
    with suppress(MediaError), closing(open_source(source, start=min(numbers)).frames) as frames:
        for frame in frames:
            if frame.number in numbers:
                yield frame
            if frame.number >= last:
                return


def restore_previews(journal: Journal) -> None:
    """Make the pictures that a repaired journal lacks."""
    for source, rows in itertools.groupby(journal.without_preview(), lambda row: row[1]["source"]):
        wanted: dict[int, list[tuple[int, dict[str, Any]]]] = {}
        for row, record in rows:
            wanted.setdefault(record.get("best_frame", record.get("frame", 0)), []).append((row, record))
        for frame in read_again(journal, source, wanted):
            for row, record in wanted[frame.number]:
                journal.set_preview(row, stored_preview(frame.pixels, record))
        journal.commit()
