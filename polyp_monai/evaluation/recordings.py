"""Labelled frames in their order in time: folders of frames, and videos with labels beside them."""

import re
from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from polyp_monai.data.exports.tree import read_json
from polyp_monai.data.folders import pictures
from polyp_monai.data.pairing import read_labels
from polyp_monai.data.samples import Label, Listing, Sample, read_label, read_sample
from polyp_monai.data.shapes import Boxes
from polyp_monai.errors import MediaError, PolypError
from polyp_monai.evaluation.unseen import LabelledFrame, list_sets
from polyp_monai.media.files import suffix, walk, without_suffix
from polyp_monai.media.frames import Frame
from polyp_monai.media.sources import open_source, why_not_source

Frames = Generator[tuple[Frame, LabelledFrame | None], None, None]
"""Each frame, with its label if it has one."""
FrameLabels = dict[int, Path | Label | None]
_EXPORT_SUFFIXES = (".json", ".txt", ".xml")


@dataclass(frozen=True)
class FrameFolder:
    name: str
    samples: list[Sample]
    rate: float

    def read(self, problems: list[str]) -> Frames:
        for number, sample in enumerate(self.samples):
            try:
                pixels, truth = read_sample(sample)
            except MediaError as error:
                problems.append(str(error))
                continue
            grouped = replace(sample, group=sample.group or self.name)
            yield Frame(pixels, number, number / Fraction(self.rate)), LabelledFrame(grouped, pixels, truth)


@dataclass(frozen=True)
class LabelledVideo:
    """`labels` are by frame number from 0. A frame that is not among them is unlabelled, not polyp-free.

    Attributes:
        length: how many frames the video must have for its labels to fit, if that is known.
    """

    name: str
    path: Path
    labels: FrameLabels
    length: int | None = None

    def read(self, problems: list[str]) -> Frames:
        count = 0
        try:
            with closing(open_source(self.path).frames) as frames:
                for frame in frames:
                    count = frame.number + 1
                    yield frame, self._label(frame)
        except MediaError as error:
            problems.append(str(error))
            return
        if count <= max(self.labels) or self.length not in (None, count):
            stated = self.length or f"at least {max(self.labels) + 1}"
            raise PolypError(f"{self.path} has {count} frames, but its labels are for {stated}. Number them from 0.")

    def _label(self, frame: Frame) -> LabelledFrame | None:
        if frame.number not in self.labels:
            return None
        sample = Sample(self.path, self.labels[frame.number], self.name, group=self.name)
        try:
            return LabelledFrame(sample, frame.pixels, read_label(sample, *frame.pixels.shape[:2]))
        except MediaError as error:
            # Labels of the wrong size would give this sentence once for every frame.
            raise PolypError(str(error)) from None


Recording = FrameFolder | LabelledVideo


def is_recording(path: Path) -> bool:
    """Whether DATA is a video, and not a folder or a file of labels."""
    if not path.is_file() or why_not_source(path):
        return False
    source = open_source(path)
    source.frames.close()
    return source.kind != "still"


def list_recordings(sources: Sequence[Path], rate: float) -> tuple[list[Recording], Listing]:
    """The sequences in these folders, manifests and videos, and the listing of the frames that are files.

    Args:
        rate: frames a second, for folders.
    """
    videos = [source for source in sources if is_recording(source)]
    listing = list_sets([source for source in sources if source not in videos])
    recordings: list[Recording] = [*_frame_folders(listing, rate), *map(_labelled_video, videos)]
    names = [recording.name for recording in recordings]
    for at, recording in enumerate(recordings):
        if names.count(recording.name) > 1:
            recordings[at] = replace(recording, name=f"{recording.name} ({names[: at + 1].count(recording.name)})")
    return recordings, listing


def _frame_folders(listing: Listing, rate: float) -> list[FrameFolder]:
    """A sequence is the frames of one set that share a folder and a group, ordered by their names' numbers."""
    sequences = defaultdict(list)
    for sample in listing.samples:
        sequences[sample.subset, sample.image.parent, sample.group].append(sample)
    folders = []
    for (subset, folder, group), samples in sequences.items():
        name = group or (subset if folder.name.lower() == "images" else folder.name)
        folders.append(FrameFolder(name, sorted(samples, key=lambda one: _natural(one.image.name)), rate))
    return folders


def _natural(name: str) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]


def _labelled_video(path: Path) -> LabelledVideo:
    stem = without_suffix(path).name
    boxes, folder = path.with_name(f"{stem}-boxes.json"), path.with_name(f"{stem}-labels")
    if boxes.is_file() == folder.is_dir():
        either = f"either the folder {folder.name}, with masks or an export named by frame numbers, or {boxes.name}"
        raise PolypError(f"{path} needs its labels beside it: {either}")
    if boxes.is_file():
        labels = _read_boxes(boxes)
        return LabelledVideo(stem, path, labels, len(labels))
    labels = _number_labels(folder, path)
    if sorted(labels) == list(range(1, len(labels) + 1)):
        # FFmpeg numbers frames from 1. If the video has just these frames, that is the only reading.
        return LabelledVideo(stem, path, {number - 1: label for number, label in labels.items()}, len(labels))
    return LabelledVideo(stem, path, labels)


def _number_labels(folder: Path, video: Path) -> FrameLabels:
    named: dict[str, Path | Label | None]
    if any(suffix(file) in _EXPORT_SUFFIXES for file in walk(folder)):
        with closing(open_source(video).frames) as frames:
            height, width = next(frames).pixels.shape[:2]
        named = read_labels(folder, (height, width))
    else:
        named = {mask.relative_to(folder).as_posix(): mask for mask in pictures(folder)}
    if not named:
        raise PolypError(f"{folder} holds no label")
    names: dict[int, str] = {}
    for name in named:
        numbers = re.findall(r"[0-9]+", without_suffix(Path(name)).name)
        if not numbers:
            raise PolypError(f"{folder}: {name} holds no frame number")
        if (other := names.setdefault(int(numbers[-1]), name)) != name:
            raise PolypError(f"{folder}: {other} and {name} are for the same frame")
    return {number: named[name] for number, name in names.items()}


def _read_boxes(path: Path) -> FrameLabels:
    """`{"width": W, "height": H, "frames": [[{"bbox": [left, top, right, bottom]}, ...], ...]}`"""
    labels: FrameLabels = {}
    place = ""
    content = read_json(path)
    try:
        size = (int(content["height"]), int(content["width"])) if "width" in content else None
        for number, entries in enumerate(content["frames"]):
            place = f", frame {number}"
            boxes = []
            for entry in entries:
                left, top, right, bottom = (max(round(float(value)), 0) for value in entry["bbox"])
                if right <= left or bottom <= top:
                    raise ValueError(f"{entry['bbox']} is not left, top, right and bottom")
                boxes.append((left, top, right, bottom))
            labels[number] = Boxes(tuple(boxes), f"{path}{place}", size)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise PolypError(f'{path}{place}: expected "frames", each a list of {{"bbox": [...]}} ({error!r})') from None
    if not labels:
        raise PolypError(f"{path} lists no frame")
    return labels
