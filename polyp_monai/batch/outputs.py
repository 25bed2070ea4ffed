"""Where each input's results lie in an output folder."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

JOURNAL_FILE = ".progress.db"
SAVED_FRAMES = "saved-frames"
OUTPUT_FOLDERS = ("masks", "probabilities", "overlays", "dicom", SAVED_FRAMES)
OUTPUT_FILES = ("results.jsonl", "findings.jsonl", "videos.jsonl", "coco.json", "report.html")
REVIEW_ENTRIES = ("report-pictures", "reviewed", "review.json")
"""What the report and the review add to an output folder."""
PART_OF_A_RECORDING = re.compile(r"frame-\d{6,}|finding-\d+")
_ENDINGS = {
    "masks": (".png", ".nii.gz"),
    "probabilities": (".png",),
    "overlays": (".jpg", ".mp4"),
    "dicom": (".seg.dcm", ".key.dcm"),
    SAVED_FRAMES: (".jpg",),
}


def frame_stem(name: str, number: int) -> str:
    return f"{name}/frame-{number:06d}"


def overlay_parts(folder: Path, name: str) -> Path:
    """The hidden folder in which a video's overlay grows."""
    path = folder / "overlays" / name
    return path.with_name(f".parts-{path.name}")


def remove_outputs(folder: Path, name: str, last_frame: int = -1, last_finding: int = 0) -> None:
    """Delete what was written for the input called `name`, but for its frames and findings up to these numbers."""
    kept = {"frame": last_frame, "finding": last_finding}
    if last_frame < 0:
        shutil.rmtree(overlay_parts(folder, name), ignore_errors=True)
    for kind, endings in _ENDINGS.items():
        for ending in endings:
            with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
                (folder / kind / f"{name}{ending}").unlink()
        parts = folder / kind / name
        for path in list(parts.iterdir()) if parts.is_dir() else []:
            stem, dot, ending = path.name.removeprefix(".part-").partition(".")
            if PART_OF_A_RECORDING.fullmatch(stem) and dot + ending in endings:
                part, _, number = stem.partition("-")
                if int(number) > kept[part]:
                    path.unlink()
        for below in (Path(name), *Path(name).parents[:-1]):
            with suppress(OSError):  # it is not empty, or not there
                (folder / kind / below).rmdir()
