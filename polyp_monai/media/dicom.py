"""Reading endoscopy stills and video from DICOM."""

import itertools
import struct
import tempfile
from collections.abc import Generator, Iterable
from fractions import Fraction
from pathlib import Path

import pydicom
from pydicom import Dataset, uid
from pydicom.pixels import apply_color_lut, iter_pixels

from polyp_monai.errors import MediaError, NotEndoscopyError
from polyp_monai.media.frames import Frame, Source
from polyp_monai.media.pixels import check_size, to_rgb
from polyp_monai.media.video import read_video

_ENDOSCOPIC = {uid.VLEndoscopicImageStorage, uid.VideoEndoscopicImageStorage}
_ANY_PICTURE = {
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.VLPhotographicImageStorage,
    uid.VideoPhotographicImageStorage,
}
_CAMERA_MODALITIES = {"ES", "OT", "SC", "XC", ""}


def open_dicom(path: Path) -> Source:
    with path.open("rb") as file:
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        pixel_offset = file.tell()
    sop_class = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    if not sop_class or ("SOPInstanceUID" not in header and sop_class != uid.MediaStorageDirectoryStorage):
        raise MediaError("is not DICOM, or is cut short")
    modality = header.get("Modality") or ""
    if sop_class not in _ENDOSCOPIC and not (sop_class in _ANY_PICTURE and modality in _CAMERA_MODALITIES):
        raise NotEndoscopyError(f"is {sop_class.name}{f' (modality {modality})' if modality else ''}, not endoscopy")
    if "Rows" not in header:
        raise MediaError("has no pixel data; it may be cut short")
    count = int(header.get("NumberOfFrames") or 1)
    check_size(header.Columns, header.Rows, count)
    if header.file_meta.get("TransferSyntaxUID") in uid.MPEGTransferSyntaxes:
        return Source("video", _video_frames(path, pixel_offset, header, count), dicom=header)
    times = _frame_times(header, count)
    kind = "still" if count == 1 else "video" if times else "stack"
    return Source(kind, _picture_frames(path, header, count, times), dicom=header)  # type: ignore[arg-type]


def _frame_time(header: Dataset) -> Fraction | None:
    if header.get("FrameTime"):
        return Fraction(str(header.FrameTime)) / 1000
    rate = header.get("CineRate") or header.get("RecommendedDisplayFrameRate")
    return Fraction(1, int(rate)) if rate else None


def _frame_times(header: Dataset, count: int) -> Iterable[Fraction] | None:
    if count == 1:
        return None
    if "FrameTimeVector" in header and count == header["FrameTimeVector"].VM:
        return itertools.accumulate(Fraction(str(step)) / 1000 for step in (0, *header.FrameTimeVector[1:]))
    step = _frame_time(header)
    return (number * step for number in range(count)) if step else None


def _picture_frames(
    path: Path, header: Dataset, count: int, times: Iterable[Fraction | None] | None
) -> Generator[Frame, None, None]:
    # pydicom streams frames from a file, but must inflate a deflated one whole.
    deflated = header.file_meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian
    decoded = iter_pixels(pydicom.dcmread(path) if deflated else path)
    read = 0
    for time, pixels in zip(times or [None] * count, decoded, strict=False):
        if header.PhotometricInterpretation == "PALETTE COLOR":
            pixels = apply_color_lut(pixels, header)
        rgb = to_rgb(pixels)
        yield Frame(255 - rgb if header.PhotometricInterpretation == "MONOCHROME1" else rgb, read, time)
        read += 1
    if read < count:
        raise MediaError(f"is cut short: it holds {read} of {count} frames")


def _video_frames(path: Path, pixel_offset: int, header: Dataset, count: int) -> Generator[Frame, None, None]:
    """The fragments of Pixel Data, joined, are an ordinary video file. They are copied in pieces, never whole."""
    with path.open("rb") as file, tempfile.TemporaryFile() as stream:
        file.seek(pixel_offset + 12)
        for item in itertools.count():
            start = file.read(8)
            if len(start) < 8:
                raise MediaError("is cut short")
            _, element, remaining = struct.unpack("<HHL", start)
            if element != 0xE000:
                break
            while remaining and (piece := file.read(min(remaining, 1 << 20))):
                remaining -= len(piece)
                if item:  # the first item is the offset table
                    stream.write(piece)
        stream.seek(0)
        yield from read_video(stream, _frame_time(header))
