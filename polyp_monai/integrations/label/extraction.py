"""Stills to label from DICOM files and videos. This runs before the server, whose environment cannot read DICOM."""

import hashlib
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from polyp_monai.errors import MediaError
from polyp_monai.integrations.label.studies import EXTRACTED, IMAGE_SUFFIXES, study_files
from polyp_monai.media.files import VIDEO_SUFFIXES, suffix, without_suffix
from polyp_monai.media.frames import Frame
from polyp_monai.media.sources import is_dicom, open_source, why_not_source
from polyp_monai.media.stills import write_still

if TYPE_CHECKING:
    from polyp_monai.inference.segmenter import Segmenter

LOOKS_A_SECOND = 5
APART_SECONDS = 2
"""Frames that are closer than this show nearly the same, so only one of them is worth labelling."""
MOST_OF_A_KIND = 20


def uncertainty(probability: np.ndarray) -> float:
    """The expected number of wrong pixels, relative to the expected size of the polyp."""
    return float(np.minimum(probability, 1 - probability).mean() / (probability.mean() + 0.005))


def extract_frames(studies: Path, runs: Path, model: str) -> None:
    """Give each DICOM file and video that has none yet a folder of PNG files below `EXTRACTED`."""

    @cache
    def segmenter() -> "Segmenter":
        from polyp_monai.inference.segmenter import Segmenter

        return Segmenter.load(model, throughput=True)

    for path in list(study_files(studies, runs)):
        if suffix(path) in IMAGE_SUFFIXES:
            continue
        try:
            if (suffix(path) in VIDEO_SUFFIXES or is_dicom(path)) and not why_not_source(path):
                folder = studies / EXTRACTED / f"{without_suffix(path.relative_to(studies))}-{_stamp(path)}"
                if not folder.exists():
                    _extract(path, folder, segmenter)
        except MediaError as error:
            print(f"skipped: {error}", file=sys.stderr)


def _stamp(path: Path) -> str:
    """Another recording under the same name must not inherit this one's frames and labels."""
    with path.open("rb") as file:
        return hashlib.sha256(f"{path.stat().st_size}".encode() + file.read(1 << 20)).hexdigest()[:8]


def _extract(path: Path, folder: Path, segmenter: Callable[[], "Segmenter"]) -> None:
    source = open_source(path)
    partial = folder.with_name(f".part-{folder.name}")
    shutil.rmtree(partial, ignore_errors=True)
    with closing(source.frames):
        frames: Iterable[Frame] = source.frames
        if source.kind == "video":
            print(f"Picking frames from {path}", flush=True)
            frames = pick_frames(frames, segmenter())
        for frame in frames:
            write_still(partial / f"frame-{frame.number:06d}.png", frame.pixels)
    if source.lost:
        print(f"{path} is incomplete; frames were picked from what could be read", file=sys.stderr)
    partial.mkdir(parents=True, exist_ok=True)
    partial.rename(folder)


class _Best:
    """The frames with the highest scores, no two of them close in time."""

    def __init__(self) -> None:
        self.kept: list[tuple[float, Frame]] = []

    def offer(self, score: float, frame: Frame) -> None:
        near = [kept for kept in self.kept if _is_near(kept[1], frame)]
        if all(score > other for other, _ in near):
            far = [kept for kept in self.kept if not _is_near(kept[1], frame)]
            self.kept = sorted([*far, (score, frame)], key=lambda kept: -kept[0])[:MOST_OF_A_KIND]


def _is_near(one: Frame, other: Frame) -> bool:
    return abs(float(one.time or 0) - float(other.time or 0)) < APART_SECONDS


def pick_frames(frames: Iterable[Frame], segmenter: "Segmenter") -> list[Frame]:
    """The clearest sighting of each finding, and the usable frames about which the model is least sure."""
    from polyp_monai.procedure.procedure import Procedure

    sightings: dict[int, tuple[float, Frame]] = {}
    unsure = _Best()
    looked = False
    try:
        for step in Procedure(segmenter).run(_thinned(frames)):
            looked = True
            if step.raw.usable:
                unsure.offer(uncertainty(step.raw.probability), step.frame)
            for polyp in step.result.polyps:
                if polyp.finding and polyp.confidence > sightings.get(polyp.finding, (0, None))[0]:
                    sightings[polyp.finding] = polyp.confidence, step.frame
            if len(sightings) > MOST_OF_A_KIND:
                del sightings[min(sightings, key=lambda finding: sightings[finding][0])]
    except MediaError:
        if not looked:
            raise
    picked = {frame.number: frame for _, frame in (*sightings.values(), *unsure.kept)}
    return [picked[number] for number in sorted(picked)]


def _thinned(frames: Iterable[Frame]) -> Iterator[Frame]:
    last = None
    for frame in frames:
        if (look := int((frame.time or 0) * LOOKS_A_SECOND)) != last:
            last = look
            yield frame
