"""Finding images and their masks, always by name."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from polyp_monai.data.manifests import read_manifest
from polyp_monai.data.samples import Listing, Sample
from polyp_monai.errors import PolypError
from polyp_monai.media.files import MASK_SUFFIXES, suffix, walk, without_suffix
from polyp_monai.media.sources import is_dicom

IMAGE_FOLDERS = {"images", "image", "imgs", "img", "original", "originals", "frames"}
MASK_FOLDERS = {"masks", "mask", "groundtruth", "gt", "labels", "label", "annotations"}
POLYP_FREE_FOLDERS = {"polypfree", "nopolyp", "negatives"}
_MASK_ENDING = re.compile(r"[-_. ](mask|gt|seg|label)$")
_LAYOUT = (
    "Put files of the same name in images/ and masks/, and images without a polyp in polyp-free/, "
    "or give a CSV manifest with the columns image and mask."
)


def find_samples(data: str | Path) -> Listing:
    """The samples in a folder or a CSV manifest. Raises if there is none."""
    data = Path(data)
    if not data.exists():
        raise PolypError(f"{data} does not exist")
    listing = _pair_folder(data) if data.is_dir() else read_manifest(data)
    if not listing.samples:
        raise PolypError("\n".join([f"{data} holds no image with a mask. {_LAYOUT}", *listing.problems[:5]]))
    return listing


def pictures(folder: Path) -> list[Path]:
    """Every file below `folder` that may be an image or a mask."""
    return [path for path in walk(folder) if suffix(path) in MASK_SUFFIXES or is_dicom(path)]


def pair_by_name(images: dict[Path, Path], masks: dict[Path, Path]) -> tuple[dict[Path, Path], list[str], list[Path]]:
    """Match files whose names differ only in extension, letter case or an ending such as `_mask`.

    Args:
        images: each file's path below its folder, to its full path.
        masks: likewise.

    Returns:
        Image to mask; a sentence for each image with no mask or several; the masks left over.
    """
    by_name = _by_name(images)
    candidates = defaultdict(list)
    for name, paths in _by_name(masks).items():
        candidates[name if name in by_name else _MASK_ENDING.sub("", name)].extend(paths)
    pairs, problems = {}, []
    for name, namesakes in by_name.items():
        found = candidates.pop(name, [])
        for image in namesakes:
            exact = found if len(namesakes) == len(found) == 1 else [mask for mask in found if mask.name == image.name]
            if len(exact) == 1 and len(found) <= len(namesakes):
                pairs[image] = exact[0]
            elif found:
                names = ", ".join(path.name for path in (*namesakes, *found))
                problems.append(f"{image}: cannot tell which files belong together among {names}")
            else:
                problems.append(f"{image}: no mask has this name")
    return pairs, problems, [mask for paths in candidates.values() for mask in paths]


def _by_name(files: dict[Path, Path]) -> dict[str, list[Path]]:
    grouped = defaultdict(list)
    for relative, path in files.items():
        grouped[without_suffix(relative).as_posix().casefold()].append(path)
    return grouped


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def _pair_folder(root: Path) -> Listing:
    """Sort each file into a set and a role by the folders above it, then pair within each set."""
    title = root.absolute().name or "data"
    images: dict[Path, dict[Path, Path]] = defaultdict(dict)
    masks: dict[Path, dict[Path, Path]] = defaultdict(dict)
    loose: dict[Path, list[Path]] = defaultdict(list)
    listing = Listing()
    for path in pictures(root):
        parts = path.relative_to(root).parts
        roles = [depth for depth, name in enumerate(parts[:-1]) if _plain(name) in IMAGE_FOLDERS | MASK_FOLDERS]
        if not roles:
            loose[Path(*parts[:-1])].append(path)
            continue
        role = images if _plain(parts[roles[-1]]) in IMAGE_FOLDERS else masks
        role[Path(*parts[: roles[-1]])][Path(*parts[roles[-1] + 1 :])] = path
    for folder, paths in loose.items():
        _sort_flat_folder(paths, images[folder], masks[folder])
    for folder in sorted({*images, *masks}):
        subset = folder.as_posix() if folder.parts else title
        if not masks[folder] and POLYP_FREE_FOLDERS & {_plain(name) for name in (title, *folder.parts)}:
            listing.samples += [Sample(image, None, subset) for image in images[folder].values()]
            continue
        pairs, problems, spare = pair_by_name(images[folder], masks[folder])
        listing.samples += [Sample(image, mask, subset) for image, mask in pairs.items()]
        listing.problems += [*problems, *(f"{mask}: no image has this name" for mask in spare)]
    return listing


def _sort_flat_folder(paths: Iterable[Path], images: dict[Path, Path], masks: dict[Path, Path]) -> None:
    """Masks lie beside their images as `x_mask`, or as CVC-ColonDB's `pN` (its `cpN` are contours)."""
    for path in paths:
        name = without_suffix(path).name.lower()
        if re.fullmatch(r"p\d+", name) and suffix(path) in (".tif", ".tiff"):
            masks[Path(path.name[1:])] = path
        elif _MASK_ENDING.search(name):
            masks[Path(path.name)] = path
        elif not re.fullmatch(r"cp\d+", name):
            images[Path(path.name)] = path


def find_masks(source: Path) -> dict[Path, Path]:
    """The masks in a folder of masks, a data folder or a manifest, each under the name its prediction would have."""
    if source.is_dir():
        try:
            samples = find_samples(source).samples
        except PolypError:
            return {path.relative_to(source): path for path in pictures(source)}
    else:
        samples = find_samples(source).samples
    labelled = {sample.image.absolute(): sample.mask for sample in samples if isinstance(sample.mask, Path)}
    above = os.path.commonpath([image.parent for image in labelled] or [source])
    return {image.relative_to(above): mask for image, mask in labelled.items()}
