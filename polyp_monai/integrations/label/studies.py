"""Which files in a folder of studies are images to label, and which belong together."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from polyp_monai.data.layout import MASK_FOLDERS, plain
from polyp_monai.media.files import NIFTI_SUFFIXES, STILL_SUFFIXES, is_litter

IMAGE_SUFFIXES = (*STILL_SUFFIXES, *NIFTI_SUFFIXES)
REPLACED = "replaced-labels"
EXTRACTED = "extracted-frames"
_RESULT_MARKS = ("results.jsonl", "run.json", "served.json")


def study_files(folder: Path, runs: Path, _above: Collection[Path] = ()) -> Iterator[Path]:
    """Every file below the folder, but for labels, fine-tunes and the results of other commands."""
    if (real := folder.resolve()) in _above:
        return
    for entry in sorted(folder.iterdir()):
        if is_litter(entry.name):
            continue
        if not entry.is_dir():
            yield entry
        elif _holds_studies(entry, runs):
            yield from study_files(entry, runs, (*_above, real))


def _holds_studies(folder: Path, runs: Path) -> bool:
    if plain(folder.name) in MASK_FOLDERS or folder.name == REPLACED or folder.resolve() == runs:
        return False
    return not any((folder / name).exists() for name in _RESULT_MARKS)


def groups_of_studies(ids: Sequence[str]) -> list[str]:
    """The first folder of each image's id. An image in no folder is a group of its own.

    A folder that holds them all is passed over, since nothing could be held out otherwise.
    """
    paths = [name.removeprefix(f"{EXTRACTED}/").split("/") for name in ids]
    depth = 0
    while len({tuple(path[: depth + 1]) for path in paths}) < 2 and any(len(path) > depth + 1 for path in paths):
        depth += 1
    return ["/".join(path[: depth + 1]) for path in paths]
