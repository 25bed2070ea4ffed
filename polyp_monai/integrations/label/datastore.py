"""Label's folder of studies, taught the product's file types and made careful with labels."""

import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from monailabel.datastore.local import LocalDatastore

from polyp_monai.data.checks import read_pair
from polyp_monai.errors import PolypError, UsageError
from polyp_monai.integrations.label.formats import read_annotations
from polyp_monai.media.files import MASK_SUFFIXES, is_litter, suffix, without_suffix
from polyp_monai.media.sources import read_image
from polyp_monai.media.stills import write_still

REPLACED = "replaced-labels"


class StudyFolder(LocalDatastore):
    """The images lie in the folder itself, and their labels in `labels/final`."""

    def __init__(self, folder: str, auto_reload: bool) -> None:
        names = Counter(self._to_id(name)[0] for name in self._list_files(folder, None))
        if twice := [name for name, count in names.items() if count > 1]:
            raise PolypError(f"Two images in {folder} are named {twice[0]!r} and would share a label. Rename one.")
        super().__init__(folder, extensions=[f"*{ending}" for ending in MASK_SUFFIXES], auto_reload=auto_reload)

    def _list_files(self, path: str, patterns: Any) -> dict[str, str]:
        files = (file for file in sorted(Path(path).iterdir()) if file.is_file() and not is_litter(file.name))
        return {file.name: file.name for file in files if suffix(file) in MASK_SUFFIXES}

    def _to_id(self, file: str) -> tuple[str, str]:
        stem = without_suffix(Path(file)).name
        return stem, file[len(stem) :]

    def image_path(self, image_id: str) -> str:
        if path := self.get_image_uri(image_id):
            return path
        raise UsageError(f"There is no image {image_id!r}")

    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        if _plain(image_id) in self.list_images():
            raise UsageError(f"There is already an image {image_id!r}")
        read_image(image_filename)
        return super().add_image(image_id, image_filename, image_info)

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        """Refuse a label that training could not read. The one it replaces is kept."""
        image, label = self.image_path(image_id), Path(label_filename)
        tag = _plain(getattr(label_tag, "value", label_tag))
        with tempfile.TemporaryDirectory() as scratch:
            if suffix(label) == ".json":
                mask = read_annotations(label, read_image(image).shape[:2])
                write_still(label := Path(scratch) / "label.png", mask)
            if suffix(label) not in MASK_SUFFIXES:
                raise UsageError(f"A label is one of {', '.join(MASK_SUFFIXES)} or .json, not {label.suffix!r}")
            read_pair(image, label)
            if earlier := self.get_label_uri(image_id, tag):
                kept = Path(self._datastore_path, REPLACED, tag, f"{time.time_ns()}-{Path(earlier).name}")
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(earlier, kept)
            saved = super().save_label(image_id, str(label), tag, label_info)
        if earlier and not Path(earlier).samefile(self.get_label_uri(image_id, tag)):
            Path(earlier).unlink()
        return saved


def _plain(name: str) -> str:
    if Path(name).name != name or is_litter(name):
        raise UsageError(f"{name!r} cannot be used as a file name")
    return name
