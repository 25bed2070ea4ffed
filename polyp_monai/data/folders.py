"""Pairing images with mask files, always by name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from polyp_monai.data.layout import find_role, split_named
from polyp_monai.media.files import MASK_SUFFIXES, suffix, walk, without_suffix
from polyp_monai.media.sources import is_dicom

Mask = TypeVar("Mask")
_MASK_ENDING = re.compile(r"[-_. ](mask|gt|seg|label)$")
_TEXT_SUFFIXES = (".txt", ".json", ".xml", ".yaml", ".yml", ".csv")
NO_MASK = "no mask has this name"


@dataclass
class Pairing:
    """The pictures of a folder, sorted.

    Attributes:
        unclear: each image that has several possible masks, to a sentence on that.
        bare: the images that have no mask.
        spare: the masks that have no image.
    """

    pairs: dict[Path, Path] = field(default_factory=dict)
    unclear: dict[Path, str] = field(default_factory=dict)
    bare: list[Path] = field(default_factory=list)
    spare: list[Path] = field(default_factory=list)


def is_picture(path: Path) -> bool:
    """Whether this file may be an image or a mask."""
    return suffix(path) in MASK_SUFFIXES or (suffix(path) not in _TEXT_SUFFIXES and is_dicom(path))


def pictures(folder: Path) -> list[Path]:
    return [path for path in walk(folder) if is_picture(path)]


def pair_by_name(
    images: Mapping[Path, Path], masks: Mapping[Path, Mask]
) -> tuple[dict[Path, Mask], list[str], list[Mask]]:
    """Match files whose names differ only in extension, letter case or an ending such as `_mask`.

    Args:
        images: each file's path below its folder, to its full path.
        masks: likewise, to whatever stands for the mask.

    Returns:
        Image to mask; a sentence for each image with no mask or several; the masks left over.
    """
    found = match_names(images, masks)
    pairs = {images[image]: masks[mask] for image, mask in found.pairs.items()}
    problems = [
        f"{images[image]}: {why}" for image, why in (dict.fromkeys(found.bare, NO_MASK) | found.unclear).items()
    ]
    return pairs, problems, [masks[mask] for mask in found.spare]


def match_names(images: Iterable[Path], masks: Iterable[Path]) -> Pairing:
    """Pair paths that are relative to the folder of images and the folder of masks."""
    by_name = _by_name(images)
    candidates = defaultdict(list)
    for name, paths in _by_name(masks).items():
        candidates[name if name in by_name else _MASK_ENDING.sub("", name)].extend(paths)
    pairing = Pairing()
    for name, namesakes in by_name.items():
        found = candidates.pop(name, [])
        for image in namesakes:
            exact = found if len(namesakes) == len(found) == 1 else [mask for mask in found if mask.name == image.name]
            if len(exact) == 1 and len(found) <= len(namesakes):
                pairing.pairs[image] = exact[0]
            elif found:
                names = ", ".join(path.name for path in (*namesakes, *found))
                pairing.unclear[image] = f"cannot tell which files belong together among {names}"
            else:
                pairing.bare.append(image)
    pairing.spare = [mask for paths in candidates.values() for mask in paths]
    return pairing


def _by_name(files: Iterable[Path]) -> dict[str, list[Path]]:
    grouped = defaultdict(list)
    for path in files:
        grouped[without_suffix(path).as_posix().casefold()].append(path)
    return grouped


def pair_folder(root: Path, files: Iterable[Path]) -> Pairing:
    """Sort each picture into a set and a role by the folders above it, then pair within each set."""
    images: dict[tuple[str, ...], dict[Path, Path]] = defaultdict(dict)
    masks: dict[tuple[str, ...], dict[Path, Path]] = defaultdict(dict)
    for path in files:
        parts = path.parts[len(root.parts) :]
        if found := find_role(parts[:-1]):
            depth, role = found
            split = split_named(parts[depth])
            folder = (*parts[:depth], split) if split else parts[:depth]
            (images if role == "images" else masks)[folder][Path(*parts[depth + 1 :])] = path
        else:
            _sort_loose_file(path, images[parts[:-1]], masks[parts[:-1]])
    pairing = Pairing()
    for folder in sorted({*images, *masks}):
        named = match_names(images[folder], masks[folder])
        pairing.pairs |= {images[folder][image]: masks[folder][mask] for image, mask in named.pairs.items()}
        pairing.unclear |= {images[folder][image]: why for image, why in named.unclear.items()}
        pairing.bare += [images[folder][image] for image in named.bare]
        pairing.spare += [masks[folder][mask] for mask in named.spare]
    return pairing


def _sort_loose_file(path: Path, images: dict[Path, Path], masks: dict[Path, Path]) -> None:
    """Masks lie beside their images as `x_mask`, or as CVC-ColonDB's `pN` (its `cpN` are contours)."""
    name = without_suffix(path).name.lower()
    if re.fullmatch(r"p\d+", name) and suffix(path) in (".tif", ".tiff"):
        masks[Path(path.name[1:])] = path
    elif _MASK_ENDING.search(name):
        masks[Path(path.name)] = path
    elif not re.fullmatch(r"cp\d+", name):
        images[Path(path.name)] = path
