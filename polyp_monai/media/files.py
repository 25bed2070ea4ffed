"""Listing folders and writing files safely."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# A file's contents choose its reader. These say what to strip from a name, and that an unreadable file is a failure.
STILL_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp"),
    *(".gif", ".jp2", ".j2k", ".avif", ".ppm", ".pgm"),
)
NIFTI_SUFFIXES = (".nii", ".nii.gz")
DICOM_SUFFIXES = (".dcm", ".dicom")
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".mxf", ".flv", ".dv", ".ogv", ".y4m"),
    *(".mpg", ".mpeg", ".vob", ".m2v", ".ts", ".mts", ".m2t", ".m2ts", ".h264", ".h265", ".hevc", ".mjpg", ".mjpeg"),
)
SOURCE_SUFFIXES = (*STILL_SUFFIXES, *VIDEO_SUFFIXES, *NIFTI_SUFFIXES, *DICOM_SUFFIXES)
MASK_SUFFIXES = (*STILL_SUFFIXES, *NIFTI_SUFFIXES, ".nrrd")
_LITTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "$recycle.bin", "system volume information", "@eadir"}


def suffix(path: Path) -> str:
    """The extension in lower case; `.nii.gz` counts as one."""
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def without_suffix(path: Path) -> Path:
    """Only a known extension is removed: the last part of a DICOM UID is none."""
    known = suffix(path) in (*SOURCE_SUFFIXES, *MASK_SUFFIXES)
    return path.with_name(path.name[: -len(suffix(path))]) if known else path


def is_litter(name: str) -> bool:
    """Whether this is a hidden file, or something that macOS or Windows leaves in folders."""
    return name.startswith(".") or name.lower() in _LITTER or name.endswith(":Zone.Identifier")


def walk(folder: Path, _above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every file below `folder` but the litter, in name order. Links are followed unless they form a loop."""
    if (real := folder.resolve()) in _above:
        return
    for entry in sorted(folder.iterdir()):
        if is_litter(entry.name):
            continue
        if entry.is_dir():
            yield from walk(entry, (*_above, real))
        else:
            yield entry


@contextmanager
def atomic(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Give a hidden name to write to, and move that file to `path` only if the block succeeds.

    `durable` also waits for the disk, so that the file survives a power cut.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".part-{path.name}")
    try:
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
