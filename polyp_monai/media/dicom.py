"""Reading endoscopy stills and video from DICOM."""

import itertools
import re
from collections.abc import Callable, Generator
from fractions import Fraction
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset, uid

from polyp_monai.errors import MediaError, NotEndoscopyError
from polyp_monai.media.dicom_pixels import coded_pictures, open_video_stream
from polyp_monai.media.dicom_privacy import discreet
from polyp_monai.media.frames import Display, Frame, Loss, Source, Start, add_loss
from polyp_monai.media.pixels import check_size
from polyp_monai.media.video import is_indexed, read_video

MAKER = "polyp-monai"
"""The Manufacturer of every object that we write."""
_ENDOSCOPIC = {uid.VLEndoscopicImageStorage, uid.VideoEndoscopicImageStorage}
_ANY_PICTURE = {
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.VLPhotographicImageStorage,
    uid.VideoPhotographicImageStorage,
}
CAMERA_MODALITIES = {"ES", "OT", "SC", "XC", ""}
_UNREADABLE = "is damaged or cut short"


def read_header(path: Path) -> Dataset:
    """Everything before the pixels."""
    with discreet(_UNREADABLE):
        return pydicom.dcmread(path, stop_before_pixels=True, force=True)


def is_own_result(header: Dataset) -> bool:
    with discreet(_UNREADABLE):
        return header.get("Manufacturer") == MAKER


def is_endoscopy(sop_class: str, modality: str) -> bool:
    return sop_class in _ENDOSCOPIC or (sop_class in _ANY_PICTURE and modality in CAMERA_MODALITIES)


def open_dicom(path: Path, start: Start) -> Source:
    with discreet(_UNREADABLE), path.open("rb") as file:
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        offset = file.tell()
        _check_kind(header)
        count = int(header.get("NumberOfFrames") or 1)
        check_size(header.Columns, header.Rows, count)
        lost: list[Loss] = []
        if header.file_meta.get("TransferSyntaxUID") in uid.MPEGTransferSyntaxes:
            return Source("video", _video_frames(path, offset, header, count, lost, start), dicom=header, lost=lost)
        time_of = _clock(header, count)
        frames = _picture_frames(path, offset, header, count, lost, start)
        if count == 1:
            return Source("still", frames, dicom=header)
        return Source("stack" if time_of(0) is None else "video", frames, dicom=header, lost=lost)


def dicom_leaps(path: Path) -> bool:
    with discreet(_UNREADABLE), path.open("rb") as file:
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        if header.file_meta.get("TransferSyntaxUID") not in uid.MPEGTransferSyntaxes:
            return True
        with open_video_stream(path, file.tell()) as stream:
            return is_indexed(stream)


def _check_kind(header: Dataset) -> None:
    sop_class = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    if not sop_class or ("SOPInstanceUID" not in header and sop_class != uid.MediaStorageDirectoryStorage):
        raise MediaError("is not DICOM, or is cut short")
    modality = header.get("Modality") or ""
    if not is_endoscopy(sop_class, modality):
        # In a damaged file, either value can run on into the patient's details.
        name = sop_class.name if sop_class.is_valid else "an unknown kind of object"
        detail = f" (modality {modality})" if re.fullmatch("[A-Z]{2,8}", modality) else ""
        raise NotEndoscopyError(f"is {name}{detail}, not endoscopy")
    if "Rows" not in header:
        raise MediaError("has no pixel data; it may be cut short")


def _numbers(header: Dataset, keyword: str) -> list[Fraction]:
    """An optional attribute's values. One that is not numbers counts as absent."""
    try:
        element: Any = header[keyword]
        return [Fraction(str(value)) for value in (element.value if element.VM > 1 else [element.value])]
    except (KeyError, ValueError):
        return []


def _frame_time(header: Dataset) -> Fraction | None:
    for milliseconds in _numbers(header, "FrameTime"):
        if milliseconds > 0:
            return milliseconds / 1000
    rates = _numbers(header, "CineRate") + _numbers(header, "RecommendedDisplayFrameRate")
    return next((1 / rate for rate in rates if rate > 0), None)


def _clock(header: Dataset, count: int) -> Callable[[int], Fraction | None]:
    """A frame's time from its number."""
    steps = _numbers(header, "FrameTimeVector")[1:]
    if steps and len(steps) == count - 1 and min(steps) > 0:
        times = list(itertools.accumulate(steps, initial=Fraction(0)))
        return lambda number: (times[min(number, count - 1)] + max(number - count + 1, 0) * steps[-1]) / 1000
    step = _frame_time(header) if count > 1 else None
    return lambda number: number * step if step else None


def _aspect(header: Dataset) -> Fraction:
    sides = _numbers(header, "PixelAspectRatio")
    return sides[1] / sides[0] if len(sides) == 2 and min(sides) > 0 else Fraction(1)


def _picture_frames(
    path: Path, offset: int, header: Dataset, count: int, lost: list[Loss], start: Start
) -> Generator[Frame, None, None]:
    time_of, display = _clock(header, count), Display(_aspect(header))
    number, failure, any_read = -1, MediaError("is cut short"), False
    with discreet(_UNREADABLE):
        for number, decode in enumerate(coded_pictures(path, offset, header, count)):
            if start.leaps(time_of(number)):
                any_read = True
                continue
            try:
                with discreet("has pixel data that cannot be decoded"):
                    pixels = decode()
            except MediaError as error:
                failure = error
                add_loss(lost, Loss("missing", number, number, time_of(number), time_of(number)))
                continue
            any_read = True
            if number >= start.number:
                yield Frame(pixels, number, time_of(number), display)
    if not any_read:
        raise failure
    if number + 1 < count:
        add_loss(lost, Loss("cut short", number + 1, count - 1, time_of(number + 1), time_of(count - 1)))


def _video_frames(
    path: Path, offset: int, header: Dataset, count: int, lost: list[Loss], start: Start
) -> Generator[Frame, None, None]:
    aspect = _aspect(header)
    with open_video_stream(path, offset) as stream:
        for frame in read_video(stream, lost, start, _frame_time(header), count):
            yield frame if aspect == 1 else frame._replace(display=frame.display._replace(aspect=aspect))
