"""The one reader: any supported file as a stream of RGB frames."""

import itertools
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from polyp_monai.errors import MediaError
from polyp_monai.media.files import DICOM_SUFFIXES, NIFTI_SUFFIXES, SOURCE_SUFFIXES, VIDEO_SUFFIXES, suffix
from polyp_monai.media.frames import Frame, Source
from polyp_monai.media.pixels import reading, to_rgb
from polyp_monai.media.stills import read_pages
from polyp_monai.media.video import read_video


def is_dicom(path: Path) -> bool:
    """A PACS exports files with no extension, or named by a UID, so any unknown file is looked into."""
    if suffix(path) in SOURCE_SUFFIXES:
        return suffix(path) in DICOM_SUFFIXES
    with reading(path), path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def open_source(path: str | Path) -> Source:
    """Open a still, video, DICOM or NIfTI file. Any failure, now or at a later frame, is a `MediaError`."""
    path = Path(path)
    with reading(path):
        source = _open(path)
    return replace(source, frames=_naming_errors(path, source.frames))


def read_image(path: str | Path) -> np.ndarray:
    """The one frame in a file, as upright uint8 (H, W, 3)."""
    source = open_source(path)
    with closing(source.frames):
        if source.kind != "still":
            raise MediaError(f"{path}: is a {source.kind}, not one image; `polyp-monai predict` reads those")
        return next(source.frames).pixels


def _open(path: Path) -> Source:
    if not path.is_file():
        raise MediaError("there is no such file")
    if is_dicom(path):
        try:
            from polyp_monai.media.dicom import open_dicom
        except ImportError:
            raise MediaError("DICOM needs more packages: pip install 'pydicom>=3' highdicom") from None
        return open_dicom(path)
    if suffix(path) in NIFTI_SUFFIXES:
        from polyp_monai.media.nifti import open_nifti

        return open_nifti(path)
    if suffix(path) in VIDEO_SUFFIXES:
        return Source("video", _video_frames(path))
    pages = read_pages(path)
    first = list(itertools.islice(pages, 2))
    frames = (Frame(to_rgb(page), number) for number, page in enumerate(itertools.chain(first, pages)))
    return Source("still" if len(first) == 1 else "stack", frames)


def _video_frames(path: Path) -> Generator[Frame, None, None]:
    with path.open("rb") as file:
        yield from read_video(file)


def _naming_errors(path: Path, frames: Iterable[Frame]) -> Generator[Frame, None, None]:
    with reading(path):
        yield from frames
