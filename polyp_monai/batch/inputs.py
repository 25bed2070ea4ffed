"""Finding the inputs, and giving each a name for its outputs."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from polyp_monai.errors import MediaError, PolypError, UsageError
from polyp_monai.media.files import SOURCE_SUFFIXES, suffix, walk, without_suffix
from polyp_monai.media.sources import is_dicom

OUTPUT_FOLDERS = ("masks", "probabilities", "overlays", "dicom")
OUTPUT_FILES = ("results.jsonl", "findings.jsonl", "coco.json", "report.html")


@dataclass(frozen=True, slots=True)
class Input:
    """A file, its path below the folder it was found in, and the stem of its outputs' paths."""

    path: str
    shown: str
    name: str


def find_inputs(
    inputs: Sequence[Path], output: Path, named: dict[str, str] | None = None, dicom_only: bool = False
) -> tuple[list[Input], list[str]]:
    """The files to segment, and a sentence for each other file. No two share a name, whatever the letter case.

    Args:
        output: its result folders are never read, so results cannot become inputs or replace them.
        named: the names that files already have in `output`, by path.
    """
    output = output.resolve()
    results = tuple(f"{output / folder}{os.sep}" for folder in OUTPUT_FOLDERS)
    found: dict[str, tuple[Path, str]] = {}
    skipped = []
    for given in inputs:
        if not given.exists():
            raise UsageError(f"{given} does not exist")
        root = given.resolve() if given.is_dir() else given.parent.resolve() / given.name
        if f"{root}{os.sep}".startswith(results):
            raise UsageError(f"{given} lies where the results would be written. Choose another output folder.")
        if not root.is_dir():
            found.setdefault(str(root), (Path(root.name), root.parent.name))
            continue
        for path in walk(root):
            if str(path).startswith(results) or (path.name in OUTPUT_FILES and path.parent == output):
                continue
            if _is_source(path, dicom_only):
                found.setdefault(str(path), (path.relative_to(root), root.name))
            else:
                skipped.append(f"{path}: is not {'DICOM' if dicom_only else 'a kind of file that can be segmented'}")
    if not found:
        raise PolypError(f"No image, video, DICOM or NIfTI file in {', '.join(map(str, inputs))}")
    return list(_with_names(found, named or {})), skipped


def _is_source(path: Path, dicom_only: bool) -> bool:
    try:
        return (suffix(path) in SOURCE_SUFFIXES and not dicom_only) or is_dicom(path)
    except MediaError:
        return True  # so that it is reported as unreadable


def _with_names(found: dict[str, tuple[Path, str]], named: dict[str, str]) -> Iterator[Input]:
    names, taken = dict(named), {name.casefold() for name in named.values()}
    # A PNG has the first claim on the mask of its own name.
    for path in sorted(found, key=lambda path: not path.lower().endswith(".png")):
        if path not in names:
            names[path] = next(name for name in _candidates(*found[path]) if name.casefold() not in taken)
            taken.add(names[path].casefold())
    return (Input(path, _shown(relative, names[path]), names[path]) for path, (relative, _) in found.items())


def _candidates(relative: Path, folder: str) -> Iterable[str]:
    stem = without_suffix(relative).as_posix()
    numbered = (f"{stem}-{number}" for number in itertools.count(2))
    with_extension = [] if relative.suffix == ".png" else [relative.as_posix()]
    return itertools.chain([stem, *with_extension, f"{folder or 'root'}/{stem}"], numbered)


def _shown(relative: Path, name: str) -> str:
    return name if name == relative.as_posix() else name + relative.name[len(without_suffix(relative).name) :]
