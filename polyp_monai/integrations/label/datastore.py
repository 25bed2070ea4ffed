"""Label's folder of studies, taught the product's file types and made careful with labels."""

import hashlib
import shutil
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from monailabel.datastore.local import LocalDatastore

from polyp_monai.data.samples import Sample, read_sample
from polyp_monai.errors import PolypError, UsageError
from polyp_monai.integrations.label.formats import read_annotations
from polyp_monai.integrations.label.grids import VOLUME_SUFFIXES, Grid, as_readable
from polyp_monai.integrations.label.studies import IMAGE_SUFFIXES, REPLACED, study_files
from polyp_monai.media.files import MASK_SUFFIXES, is_litter, suffix, walk, without_suffix
from polyp_monai.media.masks import read_mask
from polyp_monai.media.sources import read_image
from polyp_monai.media.stills import write_still

MODELS_TAG = "original"
_WATCHED_DEPTH = 4
_DIGITS_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")


class StudyFolder(LocalDatastore):
    """An image's id is its path below the folder, without the extension. Its label has that path in `labels/final`."""

    def __init__(self, folder: str, runs: Path, auto_reload: bool) -> None:
        self._folder, self._runs = Path(folder), runs
        self._changing = threading.RLock()
        names = Counter(self._to_id(name)[0] for name in self._list_files(folder, None))
        if twice := [name for name, count in names.items() if count > 1]:
            raise PolypError(f"Two images in {folder} are named {twice[0]!r} and would share a label. Rename one.")
        watched = [f"{'*/' * depth}*{ending}" for depth in range(_WATCHED_DEPTH) for ending in MASK_SUFFIXES]
        super().__init__(folder, extensions=watched, auto_reload=auto_reload)
        if auto_reload:  # most copying programs write a file under another name first
            self._handler.on_moved = self._on_any_event
            self._dispatch = self._handler.dispatch
            self._handler.dispatch = self._dispatch_change

    def _dispatch_change(self, event: Any) -> None:
        """Merely reading a study raises events too, and matching each against the patterns would slow the request."""
        if event.event_type in ("created", "deleted", "modified", "moved"):
            self._dispatch(event)

    def _list_files(self, path: str, patterns: Any) -> dict[str, str]:
        if (folder := Path(path)) == self._folder:
            files = [file for file in study_files(folder, self._runs) if suffix(file) in IMAGE_SUFFIXES]
        else:
            files = [file for file in walk(folder) if suffix(file) in MASK_SUFFIXES]
        names = [file.relative_to(folder).as_posix() for file in files]
        return dict(zip(names, names, strict=True))

    def _to_id(self, file: str) -> tuple[str, str]:
        stem = without_suffix(Path(file)).as_posix()
        return stem, file[len(stem) :]

    def refresh(self) -> None:
        """Label's watcher calls this on a thread of its own, and empties the list of images while it rebuilds it."""
        with self._changing:
            super().refresh()

    def remove_image(self, image_id: str) -> None:
        with self._changing:
            super().remove_image(image_id)
            self.refresh()  # the watcher would notice too late for the next request

    def image_path(self, image_id: str) -> Path:
        with self._changing:
            path = self.get_image_uri(image_id)
        if path:
            return Path(path)
        raise UsageError(f"There is no image {image_id!r}")

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        """Slicer opens `path`, or else its download `name`, and stacks it with any file that differs by a number.

        So there is no path, and the name has letters that only this picture has.
        """
        info = super().get_image_info(image_id)
        if (path := info.pop("path", None)) and Path(path).exists():
            stamp = f"{path} {Path(path).stat().st_mtime_ns}".encode(errors="backslashreplace")
            letters = hashlib.sha256(stamp).hexdigest()[:10].translate(_DIGITS_AS_LETTERS)
            info["name"] = f"{Path(image_id).name}-{letters}{suffix(Path(path))}"
        return info

    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        """Slicer uploads a study again if it was opened as a file. That leaves the study as it is."""
        with self._changing, tempfile.TemporaryDirectory() as scratch:
            image = as_readable(Path(image_filename), Path(scratch))
            if suffix(image) not in IMAGE_SUFFIXES:
                raise UsageError(f"An image is one of {', '.join(IMAGE_SUFFIXES)} or .nrrd, not {image.suffix!r}")
            frame = read_image(image)
            if _plain(image_id) not in self.list_images():
                return super().add_image(image_id, str(image), image_info)
        study = self.image_path(image_id)
        if not _looks_alike(Grid.of(study).upright(frame) if _is_volume(image) else frame, read_image(study)):
            raise UsageError(f"There is already another image {image_id!r}")
        return image_id

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        """Refuse a label that training could not read. The one it replaces is kept."""
        image, label = self.image_path(image_id), Path(label_filename)
        tag = _plain(getattr(label_tag, "value", label_tag))
        with self._changing, tempfile.TemporaryDirectory() as scratch:
            for_training = _as_mask_file(label, image, Path(scratch))
            read_sample(Sample(image, for_training, ""))
            if earlier := self.get_label_uri(image_id, tag):
                kept = self._folder / REPLACED / tag / Path(image_id).parent / f"{time.time_ns()}-{Path(earlier).name}"
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(earlier, kept)
            Path(self._datastore.label_path(tag), image_id).parent.mkdir(parents=True, exist_ok=True)
            # Slicer loads the model's masks again, so they stay on its grid.
            stored = label if tag == MODELS_TAG and _is_volume(label) else for_training
            saved = super().save_label(image_id, str(stored), tag, label_info)
        if earlier and not Path(earlier).samefile(self.get_label_uri(image_id, tag)):
            Path(earlier).unlink()
        return saved


def _as_mask_file(label: Path, image: Path, scratch: Path) -> Path:
    if suffix(label) == ".json":
        mask = read_annotations(label, read_image(image).shape[:2])
    elif _is_volume(label) and (grid := Grid.of(image)).orientation != 1:
        mask = grid.upright(read_mask(label))
    elif suffix(label) in MASK_SUFFIXES:
        return label
    else:
        raise UsageError(f"A label is one of {', '.join(MASK_SUFFIXES)} or .json, not {label.suffix!r}")
    write_still(converted := scratch / "label.png", mask.astype(np.uint8) > 0)
    return converted


def _is_volume(path: Path) -> bool:
    return suffix(path) in VOLUME_SUFFIXES


def _looks_alike(one: np.ndarray, other: np.ndarray) -> bool:
    """Two JPEG decoders differ by a level or two."""
    return one.shape == other.shape and float(np.abs(one.astype(np.int16) - other).mean()) < 1.5


def _plain(name: str) -> str:
    if not name or Path(name).name != name or is_litter(name):
        raise UsageError(f"{name!r} cannot be used as a file name")
    return name
