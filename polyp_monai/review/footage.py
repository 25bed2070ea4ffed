"""The pixels of the frames that a folder of results speaks of."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from polyp_monai.errors import MediaError
from polyp_monai.media.frames import Frame
from polyp_monai.media.sources import can_leap, open_source, read_image
from polyp_monai.media.view import View
from polyp_monai.review.results import Record, Results

_SAME_TIME = 0.001
_WORTH_A_LEAP = 4
"""Seconds. Across a shorter gap, decoding on costs less than starting again at a key frame."""


def view_in(record: Record) -> View | None:
    """The field of view that a frame was analysed with. Results of release 0.2.0 do not say."""
    if not record.get("view"):
        return None
    left, top, right, bottom = record["view"]
    return View(left, top, right, bottom, record["height"], record["width"])


def read_frames(results: Results, source: str, records: Sequence[Record]) -> Iterator[tuple[Record, np.ndarray]]:
    """Some lines of one source, in order, each with its frame.

    The frames come from the source while it is the file that was analysed, and otherwise from those that were stored
    in the folder, as a live session's are. With neither, or if the source lacks a frame, it is a `MediaError`.
    """
    if results.is_unchanged(source):
        for stretch in _stretches(source, records):
            yield from _decode(source, stretch)
        return
    stored = [record for record in records if record.get("image")]
    if not stored:
        raise MediaError(f"{source} has moved or changed since it was analysed. Repeat `predict` on it.")
    for record in stored:
        yield record, read_image(results.folder / record["image"])


def _stretches(source: str, records: Sequence[Record]) -> Iterable[list[Record]]:
    leaps = len(records) > 1 and "time" in records[0] and can_leap(Path(source))
    stretches: list[list[Record]] = []
    for record in records:
        if not stretches or (leaps and record["time"] - stretches[-1][-1]["time"] > _WORTH_A_LEAP):
            stretches.append([])
        stretches[-1].append(record)
    return stretches


def _decode(source: str, records: list[Record]) -> Iterator[tuple[Record, np.ndarray]]:
    with closing(open_source(source, seek=records[0].get("time", 0)).frames) as frames:
        for record in records:
            frame = next((frame for frame in frames if _ahead(frame, record) > -_SAME_TIME), None)
            size = (record["height"], record["width"])
            if frame is None or _ahead(frame, record) > _SAME_TIME or frame.pixels.shape[:2] != size:
                raise MediaError(f"{source}: frame {record.get('frame', 0)} cannot be read again")
            yield record, frame.pixels


def _ahead(frame: Frame, record: Record) -> float:
    """How far a frame lies after a line's. A video goes by time, since a leap loses count of the frames."""
    return float(frame.time or 0) - record["time"] if "time" in record else frame.number - record.get("frame", 0)
