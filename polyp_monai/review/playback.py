"""A finding's pictures as the page takes them. All are blanked, and no unusable frame can be made out."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from polyp_monai.batch.summaries import LEAD_IN
from polyp_monai.errors import PolypError
from polyp_monai.reports.overlays import draw_unusable
from polyp_monai.reports.previews import LARGE, MEDIUM, encoded, outlined, preview, svg_path
from polyp_monai.review.footage import read_frames, view_in
from polyp_monai.review.results import Finding, Record, Results

LONGEST_CLIP = 60
"""Seconds. The page holds a whole clip in memory."""
_LEAD_OUT = 1
_SHORTEST_STEP = 1 / 31


def stored_picture(results: Results, finding: Finding) -> dict[str, Any]:
    """The best frame as the folder holds it, which needs no source."""
    return outlined(results.preview(finding), results.best_frame(finding))


def sharp_picture(results: Results, finding: Finding) -> dict[str, Any]:
    """The best frame from its source."""
    record = results.best_frame(finding)
    line = record
    if finding.times and not results.is_unchanged(finding.source):  # the frame's own line may name a stored copy
        line = next((frame for frame in results.frames(finding.source) if frame["frame"] == finding.frame), record)
    [(_, pixels)] = read_frames(results, finding.source, [line])
    return outlined(preview(pixels, view_in(record), LARGE), record)


def clip(results: Results, finding: Finding) -> Iterator[dict[str, Any]]:
    """The frames from just before a finding's first sighting to just after its last, each with its `time`."""
    if not finding.times:
        raise PolypError("A still cannot be played.")
    start = finding.times[0] - LEAD_IN
    end = min(finding.times[1] + _LEAD_OUT, start + LONGEST_CLIP)
    records: list[Record] = []
    for record in results.frames(finding.source):
        if record["time"] > end:
            break
        if record["time"] >= start and (not records or record["time"] - records[-1]["time"] >= _SHORTEST_STEP):
            records.append(record)
    for record, pixels in read_frames(results, finding.source, records):
        own = [polyp for polyp in record["polyps"] if polyp.get("finding") == finding.number]
        others = [polyp["outline"] for polyp in record["polyps"] if polyp not in own]
        shown = outlined(_jpeg(record, pixels), record | {"polyps": own})
        yield shown | {"time": record["time"], "others": svg_path(others, max(pixels.shape))}


def _jpeg(record: Record, pixels: np.ndarray) -> bytes:
    view = view_in(record)
    if view and not record["usable"]:
        return encoded(draw_unusable(view.crop(pixels), record["reason"]), view, MEDIUM)
    return preview(pixels, view)
