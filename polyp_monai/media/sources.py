"""The one reader: any supported file as a stream of RGB frames."""

import itertools
import re
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from polyp_monai.errors import MediaError
from polyp_monai.media.files import DICOM_SUFFIXES, NIFTI_SUFFIXES, SOURCE_SUFFIXES, suffix
from polyp_monai.media.frames import Frame, Loss, Source, Start
from polyp_monai.media.pixels import reading, to_rgb
from polyp_monai.media.stills import is_still, read_pages
from polyp_monai.media.video import is_indexed, is_video, read_video

_URL = re.compile(r"[a-z][a-z0-9+.-]+:[/\\]", re.IGNORECASE)
_JPEG_STREAMS = (".mjpg", ".mjpeg")  # they start as one JPEG does
_UNPACK = "unpack it first"
_SIGNATURES = (
    (0, b"PK\x03\x04", f"is a zip archive; {_UNPACK}"),
    (0, b"7z\xbc\xaf", f"is a 7z archive; {_UNPACK}"),
    (0, b"Rar!", f"is a RAR archive; {_UNPACK}"),
    (0, b"\x1f\x8b\x08", f"is a gzip archive; {_UNPACK}"),
    (257, b"ustar", f"is a tar archive; {_UNPACK}"),
    (0, b"%PDF", "is a PDF document, not a picture"),
    (4, b"ftyphei", "is a HEIC picture; export it as PNG or JPEG"),
    (4, b"ftypmif1", "is a HEIF picture; export it as PNG or JPEG"),
)
_OFFICE_SUFFIXES = (".docx", ".xlsx", ".pptx", ".odt", ".ods")  # zip archives only in form
_LISTED_LOSSES = 10


def is_dicom(path: Path) -> bool:
    """A PACS exports files with no extension, or named by a UID, so any unknown file is looked into."""
    if suffix(path) in SOURCE_SUFFIXES:
        return suffix(path) in DICOM_SUFFIXES
    with reading(path):
        return path.is_file() and _has_dicom_prefix(path)


def why_not_source(path: Path, dicom_only: bool = False) -> str | None:
    """What a path is, to follow its name in a sentence, or None if `open_source` should be tried on it.

    A file that cannot be looked into, or that is named as a picture, is tried, so that it is reported as failed.
    """
    try:
        if reason := _why_not_file(path):
            return None if path.is_symlink() and not path.exists() and suffix(path) in SOURCE_SUFFIXES else reason
        if is_dicom(path) or (dicom_only and _has_dicom_prefix(path)):
            return "is a result of polyp-monai" if _is_own_result(path) else None
        if suffix(path) in SOURCE_SUFFIXES:
            return "is not DICOM" if dicom_only else None
        if reason := _other_format(path):
            return reason
        if dicom_only:
            return "is not DICOM"
        with reading(path):
            return None if is_still(path) or is_video(path) else "is not a kind of file that can be segmented"
    except (MediaError, OSError):
        return None


def open_source(path: str | Path, start: int = 0, seek: float = 0) -> Source:
    """Open a still, video, DICOM or NIfTI file. Any failure, now or after the last frame, is a `MediaError`.

    Args:
        start: the number of the first frame that is wanted. Numbers, times and losses do not depend on it.
        seek: the time of the first frame that is wanted, in seconds. It leaps there where the format allows. Times
            do not depend on it, but numbers are then estimates, and losses before it go unnoticed.
    """
    path = Path(path)
    with reading(path):
        source = _open(path, Start(start, seek))
    return replace(source, frames=_checked_frames(path, source, start))


def can_leap(path: str | Path) -> bool:
    """Whether `open_source` reaches `seek` in this video without decoding all that comes before."""
    path = Path(path)
    with reading(path):
        if _has_dicom_prefix(path) or is_dicom(path):
            from polyp_monai.media.dicom import dicom_leaps

            return dicom_leaps(path)
        with path.open("rb") as file:
            return is_indexed(file)


def read_image(path: str | Path) -> np.ndarray:
    """The one frame in a file, as upright uint8 (H, W, 3)."""
    source = open_source(path)
    with closing(source.frames):
        if source.kind != "still":
            raise MediaError(f"{path}: is a {source.kind}, not one image; `polyp-monai predict` reads those")
        return next(source.frames).pixels


def _why_not_file(path: Path) -> str | None:
    if path.is_file():
        return None
    if path.is_dir():
        return "is a folder, not a file"
    if path.exists():
        return "is a pipe or a device, not a file; save it to a file first, or use `polyp-monai live`"
    if _URL.match(str(path)):
        return "is a URL, not a file; download it first, or use `polyp-monai pacs` or `polyp-monai live`"
    return "there is no such file"


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def _has_dicom_prefix(path: Path) -> bool:
    return _start_of(path).startswith(b"DICM", 128)


def _other_format(path: Path) -> str | None:
    if suffix(path) in _OFFICE_SUFFIXES:
        return "is a document, not a picture"
    start = _start_of(path)
    return next((reason for offset, signature, reason in _SIGNATURES if start.startswith(signature, offset)), None)


def _is_own_result(path: Path) -> bool:
    try:
        from polyp_monai.media.dicom import is_own_result, read_header
    except ImportError:
        return False
    return is_own_result(read_header(path))


def _open(path: Path, start: Start) -> Source:
    if reason := _why_not_file(path):
        raise MediaError(reason)
    if suffix(path) in NIFTI_SUFFIXES:
        from polyp_monai.media.nifti import open_nifti

        return open_nifti(path)
    if _has_dicom_prefix(path):
        return _open_dicom(path, start)
    if suffix(path) not in _JPEG_STREAMS and is_still(path):
        return _open_still(path)
    if reason := _other_format(path):
        raise MediaError(reason)
    if suffix(path) in DICOM_SUFFIXES and _start_of(path).startswith((b"\x02\0", b"\x08\0")):  # no preamble
        return _open_dicom(path, start)
    bad_jpeg = _start_of(path).startswith(b"\xff\xd8") and suffix(path) not in _JPEG_STREAMS  # a video, to FFmpeg
    if not bad_jpeg and is_video(path):
        lost: list[Loss] = []
        return Source("video", _video_frames(path, lost, start), lost=lost)
    expected = "DICOM" if suffix(path) in DICOM_SUFFIXES else "an image or a video of a known format"
    raise MediaError(f"is not {expected}, or is damaged or cut short")


def _open_dicom(path: Path, start: Start) -> Source:
    try:
        from polyp_monai.media.dicom import open_dicom
    except ImportError:
        raise MediaError("DICOM needs more packages: pip install 'pydicom>=3' highdicom") from None
    return open_dicom(path, start)


def _open_still(path: Path) -> Source:
    pages = read_pages(path)
    first = list(itertools.islice(pages, 2))
    frames = (Frame(to_rgb(page), number) for number, page in enumerate(itertools.chain(first, pages)))
    return Source("still" if len(first) == 1 else "stack", frames)


def _video_frames(path: Path, lost: list[Loss], start: Start) -> Generator[Frame, None, None]:
    with path.open("rb") as file:
        yield from read_video(file, lost, start)


def _checked_frames(path: Path, source: Source, start: int) -> Generator[Frame, None, None]:
    with reading(path), closing(source.frames):
        yield from (frame for frame in source.frames if frame.number >= start)
        if source.lost:
            listed = ", ".join(map(str, source.lost[:_LISTED_LOSSES]))
            more = len(source.lost) - _LISTED_LOSSES
            raise MediaError(f"is incomplete: {listed}" + (f" and {more} more stretches" if more > 0 else ""))
