"""Finding the inputs, and giving each a name for its outputs."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from polyp_monai.batch.outputs import JOURNAL_FILE, OUTPUT_FILES, OUTPUT_FOLDERS, PART_OF_A_RECORDING, REVIEW_ENTRIES
from polyp_monai.errors import PolypError, UsageError
from polyp_monai.media.files import walk, without_suffix
from polyp_monai.media.sources import why_not_source

Found = dict[str, tuple[Path, str]]
"""For each file's path: its path below the folder it was found in, and that folder's name."""
_RESULT_ENTRIES = frozenset((*OUTPUT_FOLDERS, *OUTPUT_FILES, *REVIEW_ENTRIES))


@dataclass(frozen=True, slots=True)
class Input:
    """A file, its path below the folder it was found in, and the stem of its outputs' paths."""

    path: str
    shown: str
    name: str


def find_inputs(inputs: Sequence[Path], output: Path) -> tuple[list[Input], list[str]]:
    """The files to segment into a new folder, and a sentence for each other file."""
    found, skipped = find_files(inputs, output)
    return with_names(found, {}), skipped


def find_files(inputs: Sequence[Path], output: Path, dicom_only: bool = False) -> tuple[Found, list[str]]:
    """The files to segment, and a sentence for each other file.

    The results in `output`, and those of other batches below an input folder, never become inputs.
    """
    output = output.resolve()
    results = tuple(f"{output / folder}{os.sep}" for folder in OUTPUT_FOLDERS)
    found: Found = {}
    skipped = []
    for given in inputs:
        if not given.exists():
            shown = re.sub(r":[/\\].*@", "://", str(given))  # an address may hold a password
            raise UsageError(f"{shown}: {why_not_source(given) or 'there is no such file'}")
        root = given.resolve() if given.is_dir() else given.parent.resolve() / given.name
        if f"{root}{os.sep}".startswith(results):
            raise UsageError(f"{given} lies where the results would be written. Choose another output folder.")
        if not root.is_dir():
            found.setdefault(str(root), (Path(root.name), root.parent.name))
            continue
        for path in _outside_results(root, output):
            if reason := why_not_source(path, dicom_only):
                skipped.append(f"{path}: {reason}")
            else:
                found.setdefault(str(path), (path.relative_to(root), root.name))
    if not found:
        first = f" ({skipped[0]})" if skipped else ""
        raise PolypError(f"No image, video, DICOM or NIfTI file in {', '.join(map(str, inputs))}{first}")
    return found, skipped


def _outside_results(root: Path, output: Path) -> Iterator[Path]:
    @cache
    def is_result(entry: Path) -> bool:
        if entry == root:
            return False
        if entry.name in _RESULT_ENTRIES and (entry.parent == output or (entry.parent / JOURNAL_FILE).exists()):
            return True
        return is_result(entry.parent)

    return (path for path in walk(root) if not is_result(path if path.name in _RESULT_ENTRIES else path.parent))


class _Names:
    """The names in use. `clip` and `clip/frame-000000` exclude each other, since a video's masks are named so."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names: set[str] = set()
        self._recordings: set[str] = set()
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        self._names.add(name.casefold())
        self._recordings.add(_recording_of(name))

    def is_free(self, name: str) -> bool:
        folded = name.casefold()
        return folded not in self._names and folded not in self._recordings and _recording_of(name) not in self._names


def _recording_of(name: str) -> str:
    folder, _, last = name.casefold().rpartition("/")
    return folder if PART_OF_A_RECORDING.fullmatch(last) else ""


def with_names(found: Found, named: dict[str, str]) -> list[Input]:
    """No two files share a name, whatever the letter case. `named` has those given earlier, by path."""
    names, taken = dict(named), _Names(named.values())
    holders = {name: path for path, name in named.items()}
    # A PNG has the first claim on the mask of its own name.
    for path in sorted(found, key=lambda path: not path.lower().endswith(".png")):
        if path not in names:
            names[path] = next(filter(taken.is_free, _candidates(*found[path], holders)))
            taken.add(names[path])
            holders[names[path]] = path
    return [Input(path, _shown(relative, names[path]), names[path]) for path, (relative, _) in found.items()]


def _candidates(relative: Path, folder: str, holders: dict[str, str]) -> Iterable[str]:
    """The extension tells two files apart only if the holder of the plain name has another."""
    stem = without_suffix(relative).as_posix()
    numbered = (f"{stem}-{number}" for number in itertools.count(2))
    namesake = Path(holders.get(stem, "")).name == relative.name
    with_extension = [] if relative.suffix == ".png" or namesake else [relative.as_posix()]
    return itertools.chain([stem, *with_extension, f"{folder or 'root'}/{stem}"], numbered)


def _shown(relative: Path, name: str) -> str:
    return name if name == relative.as_posix() else name + relative.name[len(without_suffix(relative).name) :]
