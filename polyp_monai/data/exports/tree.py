"""The files of one data set, and finding among them the image that a label names."""

import json
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from PIL import ExifTags, Image

from polyp_monai.data.choices import Choices
from polyp_monai.data.folders import is_picture, pictures
from polyp_monai.data.layout import IMAGE_FOLDERS, find_role, plain
from polyp_monai.data.shapes import Size
from polyp_monai.errors import MediaError
from polyp_monai.media.files import is_litter, suffix, without_suffix
from polyp_monai.media.pixels import reading
from polyp_monai.media.sources import read_image

_LABEL_FOLDERS = {"labels", "label", "annotations", "annotation", "segmentationclass", "segmentationclasspng"}


class Tree:
    """Readers take their files from here, and `claim` those that no later reader should see.

    Args:
        size: that of images which are absent, such as a video's frames, for labels that do not state it.
    """

    def __init__(self, root: Path, files: Sequence[Path], choices: Choices, size: Size | None = None) -> None:
        self.root, self.choices, self.size = root, choices, size
        self.title = root.absolute().name or "data"
        self._files = dict.fromkeys(files)
        self._folders: dict[str, tuple[dict[str, list[Path]], dict[str, list[Path]]]] = {}
        self._image_folders: dict[Path, list[Path]] = {}

    def files(self, *suffixes: str) -> list[Path]:
        return [path for path in self._files if not suffixes or suffix(path) in suffixes]

    def pictures(self) -> list[Path]:
        return [path for path in self._files if is_picture(path)]

    def claim(self, *paths: Path) -> None:
        for path in paths:
            self._files.pop(path, None)

    def holds(self, path: Path) -> bool:
        parts, depth = path.parts, len(self.root.parts)
        return parts[:depth] == self.root.parts and path.anchor == self.root.anchor and ".." not in parts[depth:]

    def folders_above(self, path: Path) -> tuple[str, ...]:
        """Those between the root and a file; none if it lies elsewhere."""
        return path.parts[len(self.root.parts) : -1] if self.holds(path) else ()

    def find_image(self, name: str, bases: Sequence[Path], anywhere: bool = False) -> Path | None:
        """The image of this name below one of `bases`. Its leading folders may be those of another computer.

        Args:
            anywhere: whether to look through the whole data set in the end, for one path that ends so.
        """
        name = name.replace("\\", "/")
        tops = [*map(str, bases), *([str(self.choices.images)] if self.choices.images else [])]
        for by_stem in (False, True):
            for spelling in dict.fromkeys((name, unquote(name))):
                for tail in _tails(spelling):
                    for top in tops:
                        if found := self._in_folder(os.path.normpath(f"{top}/{tail}"), by_stem):
                            return _only(found, name)
        if os.path.isabs(name) and os.path.isfile(name):  # noqa: PTH113, PTH117  (any text is a name to these)
            return Path(name)
        key = _key(without_suffix(Path(name)).as_posix())
        found = self._among_given.get(key) or (self._among_all.get(key, []) if anywhere else [])
        return _only(found, name) if found else None

    def image_for(self, label: Path) -> tuple[str, Path | None]:
        """The name that a label file has below its folder of labels, and the image of that name."""
        if suffix(label) != ".png" and (beside := self._in_folder(os.path.normpath(label.with_suffix("")), True)):
            return label.stem, _only(beside, label.stem)
        folders = label.absolute().parts[:-1]
        inside = len(self.folders_above(label)) + 1 if self.holds(label) else len(folders)
        depth = next((at for at in range(inside) if plain(folders[-1 - at]) in _LABEL_FOLDERS), None)
        if depth is None:
            return label.stem, self.find_image(label.stem, [])
        name = "/".join([*folders[len(folders) - depth :], label.stem])
        top = Path(os.path.normpath(label.parent / ("../" * (depth + 1))))
        if top not in self._image_folders:
            self._image_folders[top] = [one for one in sorted(top.iterdir()) if plain(one.name) in IMAGE_FOLDERS]
        return name, self.find_image(name, self._image_folders[top] or [top])

    def size_of(self, image: Path | None) -> Size:
        if image:
            return _upright_size(image)
        return self.size or (1000, 1000)  # an entry without its image is only ever reported

    def _in_folder(self, path: str, by_stem: bool) -> list[Path]:
        folder, name = os.path.split(path)
        if folder not in self._folders:
            names: dict[str, list[Path]] = defaultdict(list)
            stems: dict[str, list[Path]] = defaultdict(list)
            for file in sorted(Path(folder).iterdir()) if os.path.isdir(folder or ".") else ():  # noqa: PTH112
                if not is_litter(file.name) and file.is_file() and is_picture(file):
                    names[_key(file.name)].append(file)
                    stems[_key(without_suffix(file).name)].append(file)
            self._folders[folder] = names, stems
        names, stems = self._folders[folder]
        if by_stem:
            return stems.get(_key(name)) or (stems.get(_key(without_suffix(Path(name)).name), []) if stems else [])
        found = names.get(_key(name), [])
        return [path for path in found if path.name == name] or found

    @cached_property
    def _among_given(self) -> dict[str, list[Path]]:
        return _by_tail(pictures(self.choices.images) if self.choices.images else [])

    @cached_property
    def _among_all(self) -> dict[str, list[Path]]:
        roles = ((path, find_role(self.folders_above(path))) for path in pictures(self.root))
        return _by_tail([path for path, role in roles if not role or role[1] == "images"])


def _key(name: str) -> str:
    """macOS spells an accent as two characters, and Windows ignores the letter case."""
    return unicodedata.normalize("NFC", name).casefold()


def _tails(name: str) -> Iterator[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    return ("/".join(parts[start:]) for start in range(len(parts)))


def _by_tail(paths: Sequence[Path]) -> dict[str, list[Path]]:
    index = defaultdict(list)
    for path in paths:
        for tail in _tails(_key(without_suffix(path).as_posix())):
            index[tail].append(path)
    return index


def _only(found: list[Path], name: str) -> Path:
    if len(found) > 1:
        raise MediaError(f"{name} may be {found[0]} or {found[1]}")
    return found[0]


def _upright_size(path: Path) -> Size:
    """From the header for JPEG and PNG, which nearly all exports use."""
    if suffix(path) in (".jpg", ".jpeg", ".png"):
        with reading(path), Image.open(path) as image:
            turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) > 4  # PNG's own method decodes
            return (image.width, image.height) if turned else (image.height, image.width)
    height, width = read_image(path).shape[:2]
    return height, width


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise MediaError(f"{path}: is not valid JSON ({error})") from None
