"""What the names of the folders above an image say about it: its role, its set, its split and its group."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from polyp_monai.data.samples import Split

IMAGE_FOLDERS = {"images", "image", "imgs", "img", "original", "originals", "frames", "jpegimages"}
MASK_FOLDERS = {"masks", "mask", "groundtruth", "gt", "labels", "label", "annotations"}
POLYP_FREE_FOLDERS = {"polypfree", "nopolyp", "negatives"}
FEWEST_GROUPS = 5
"""Fewer sub-folders than this are more likely kinds of polyp, sites or batches than patients."""

_SPLIT_WORDS: dict[Split, str] = {  # the most guarded first
    "test": "(test|testing|holdout|heldout)(data)?(set)?",
    "validation": "(val|valid|validation)(data)?(set)?",
    "train": "(train|training)(data)?(set)?",
}
_FILLERS = {"data", "set", "dataset", "split"}


class Place(NamedTuple):
    """Where an image lies.

    Attributes:
        subfolders: the folders within its set, which may stand for patients or videos.
    """

    subset: str
    split: Split | None
    subfolders: tuple[str, ...]


def words(name: str) -> list[str]:
    """The words of `TestEasyDataset`, `val2017` or `non-polyp`, in lower case and without numbers."""
    name = unicodedata.normalize("NFKC", name)
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def export_folder(folder: Path) -> Path:
    """COCO keeps its files in `annotations`, beside the images. What lies there is about the folder above."""
    return folder.parent if plain(folder.name) == "annotations" else folder


def _split_of_word(word: str) -> Split | None:
    return next((split for split, pattern in _SPLIT_WORDS.items() if re.fullmatch(pattern, word)), None)


@lru_cache(4096)
def split_named(name: str) -> Split | None:
    """The split that a folder, file or cell is named after. `train_test_split` names none."""
    splits = {_split_of_word(word) for word in words(name)} - {None}
    return splits.pop() if len(splits) == 1 else None


def _without_split(name: str) -> str:
    return "".join(word for word in words(name) if not _split_of_word(word) and word not in _FILLERS)


def split_among(folders: Iterable[str]) -> Split | None:
    """The split of what lies in these nested folders. `train` counts for more than `test_run`."""
    named = [folder for folder in folders if split_named(folder)]
    exact = [folder for folder in named if not _without_split(folder)]
    found = {split_named(folder) for folder in exact or named}
    return next((split for split in _SPLIT_WORDS if split in found), None)


@lru_cache(4096)
def find_role(folders: tuple[str, ...]) -> tuple[int, Literal["images", "masks"]] | None:
    """Which of these nested folders says that it holds images or masks, as `images` and `test_masks` do."""
    with_split = [_without_split(folder) if split_named(folder) else "" for folder in folders]
    for names in ([plain(folder) for folder in folders], with_split):
        for depth in reversed(range(len(names))):
            if names[depth] in IMAGE_FOLDERS | MASK_FOLDERS:
                return depth, "images" if names[depth] in IMAGE_FOLDERS else "masks"
    return None


def declares_polyp_free(title: str, folders: tuple[str, ...]) -> bool:
    role = find_role(folders)
    above = folders[: role[0]] if role else folders
    return any(plain(name) in POLYP_FREE_FOLDERS for name in (title, *above))


@lru_cache(4096)
def locate(title: str, folders: tuple[str, ...], sets: bool = True) -> Place:
    """The place of an image that lies in these nested folders below the data folder `title`.

    Args:
        sets: whether each folder is a set of its own when none is named for images or for polyp-free ones.
    """
    polyp_free = [depth for depth, name in enumerate((title, *folders)) if plain(name) in POLYP_FREE_FOLDERS]
    if role := find_role(folders):
        depth = role[0]
    elif polyp_free:
        depth = polyp_free[0]
    else:
        depth = len(folders) if sets else 0
    above, below = folders[:depth], folders[depth:]
    subset = "/".join([*(above or [title]), *filter(split_named, below)])
    subfolders = tuple(name for name in below[bool(role) :] if not split_named(name))
    return Place(subset, split_among(folders), subfolders)


def groups_of(subfolders: Sequence[tuple[str, ...]]) -> list[str | None]:
    """Each image's group: its sub-folder, at the first depth that has enough of them to be patients or videos."""
    for depth in range(1, max(map(len, subfolders), default=0) + 1):
        groups = ["/".join(folders[:depth]).casefold() or None for folders in subfolders]
        if len(set(groups) - {None}) >= FEWEST_GROUPS:
            return groups
    return [None] * len(subfolders)
