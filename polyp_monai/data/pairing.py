"""Finding the labelled images in whatever a command is given as its data."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from polyp_monai.data.choices import CHOICES, Choices, read_yaml
from polyp_monai.data.collection import Collection, apply_groups, polyp_classes
from polyp_monai.data.exports.coco import is_coco, read_coco
from polyp_monai.data.exports.discovery import read_drawings, read_layouts
from polyp_monai.data.exports.entries import Export
from polyp_monai.data.exports.labelme import is_labelme, read_labelme
from polyp_monai.data.exports.tree import Tree, read_json
from polyp_monai.data.exports.yolo import is_config, load_config, read_config
from polyp_monai.data.folders import Pairing, pair_folder, pictures
from polyp_monai.data.layout import declares_polyp_free, export_folder
from polyp_monai.data.manifests import NoHeaderError, read_manifest
from polyp_monai.data.samples import Label, Listing, Sample, read_sample
from polyp_monai.data.shapes import Size
from polyp_monai.errors import PolypError
from polyp_monai.media.files import suffix, walk
from polyp_monai.media.masks import read_mask

MANIFEST = "manifest.csv"
_LAYOUT = (
    "Put files of the same name in images/ and masks/, and images without a polyp in polyp-free/; "
    "or give a CSV manifest with the columns image and mask; or an export as COCO, YOLO, labelme, Pascal VOC, "
    "CVAT's segmentation masks or nnU-Net."
)
_EXPORT_SUFFIXES = (".json", ".yaml", ".yml", ".data")


class NoSamplesError(PolypError):
    """Nothing in the data is a labelled image."""


def find_samples(data: str | Path) -> Listing:
    """The samples in a folder, a manifest or an export. Raises if there is none."""
    data, choices = _open(Path(data))
    if data.is_dir():
        listing = _read_folder(data, choices)
    elif suffix(data) in _EXPORT_SUFFIXES:
        tree, exports = _read_file(data, choices)
        collection = Collection(tree)
        for export in exports:
            collection.add_export(export)
        listing = collection.listing(Pairing())
    else:
        listing = _read_manifest(data, choices)
    if not listing.samples:
        raise NoSamplesError("\n".join([f"{data} holds no image with a mask. {_LAYOUT}", *listing.problems[:5]]))
    return listing


def _open(data: Path) -> tuple[Path, Choices]:
    """The folder or file that holds the labels, and what the user says about it."""
    if not data.exists():
        raise PolypError(f"{data} does not exist")
    if data.is_file() and data.name.lower().endswith((".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")):
        raise PolypError(f"{data} is an archive. Unpack it, and give the folder.")
    if suffix(data) in (".xlsx", ".xls", ".ods"):
        raise PolypError(f"{data} is a workbook. Save the manifest as 'CSV UTF-8'.")
    if suffix(data) == ".xml":
        raise PolypError(f"{data} is one XML file. Give the folder of a Pascal VOC export, or export as COCO.")
    if data.is_file() and suffix(data) in (".yaml", ".yml") and not is_config(read_yaml(data)):
        choices = Choices.read(data)
        data = choices.data or data.parent
    else:
        choices = Choices.find(data if data.is_dir() else data.parent)
        if choices.data and choices.path.parent == data:
            data = choices.data
    if ".." in data.parts:
        data = data.resolve()
    if data.name == "dataset.json" and data.with_name("labelsTr").is_dir():
        data = data.parent
    return data, choices


def _read_manifest(path: Path, choices: Choices) -> Listing:
    listing = read_manifest(path)
    if choices.group and not any(sample.group for sample in listing.samples):
        listing.samples = apply_groups(choices, listing.samples, listing)
    return listing


def _read_folder(root: Path, choices: Choices) -> Listing:
    if (root / MANIFEST).is_file():
        try:
            return _read_manifest(root / MANIFEST, choices)
        except NoHeaderError:
            pass  # a table of something else
    files = list(walk(root))
    # A folder within that has choices of its own is read by them.
    chosen = {export_folder(path.parent): Choices.read(path) for path in files if path.name == CHOICES}
    if root not in chosen or choices.path.is_file():
        chosen[root] = choices
    parts = defaultdict(list)
    for path in files:
        parts[next(folder for folder in path.parents if folder in chosen) if len(chosen) > 1 else root].append(path)
    merged = Listing()
    for folder, own in parts.items():
        listing = _read_tree(Tree(root, own, chosen[folder]))
        merged.samples += listing.samples
        merged.problems += listing.problems
        merged.notes += listing.notes
        merged.overlapping |= listing.overlapping
    return merged


def _read_tree(tree: Tree) -> Listing:
    """Masks go before drawings, which are not even opened if every image has its mask."""
    collection = Collection(tree)
    for export in read_layouts(tree):
        collection.add_export(export)
    pairing = pair_folder(tree.root, tree.pictures())
    collection.add_pairs(pairing)
    bare = any(not declares_polyp_free(tree.title, tree.folders_above(image)) for image in pairing.bare)
    if bare or not pairing.pairs:
        for export in read_drawings(tree):
            collection.add_export(export)
    left = set(tree.files())
    bare_left, spare_left = ([path for path in paths if path in left] for paths in (pairing.bare, pairing.spare))
    return collection.listing(replace(pairing, bare=bare_left, spare=spare_left))


def _read_file(path: Path, choices: Choices, size: Size | None = None) -> tuple[Tree, list[Export]]:
    path = path.absolute()
    if suffix(path) != ".json":
        config = load_config(path)
        tree = Tree(config.top, [], choices, size)
        return tree, [read_config(tree, config, [file for file in walk(config.top) if suffix(file) == ".txt"])]
    tree = Tree(export_folder(path.parent), [], choices, size)
    document = read_json(path)
    if is_coco(document):
        return tree, [read_coco(tree, path, document)]
    if is_labelme(document):
        return tree, [Export("labelme", path, [read_labelme(tree, path, document)])]
    raise PolypError(f"{path} is neither COCO, with its lists of images, annotations and categories, nor labelme's")


def read_labels(data: str | Path, size: Size) -> dict[str, Path | Label | None]:
    """An export's labels by the names of its images, which need not exist: those of a video's frames, say.

    Args:
        size: the images' height and width.

    Returns:
        None for a polyp-free image. One that is not labelled is left out if the user's choices say so, else refused.
    """
    data, choices = _open(Path(data))
    if data.is_dir():
        tree = Tree(data, list(walk(data)), choices, size)
        exports = [*read_layouts(tree), *read_drawings(tree)]
    else:
        tree, exports = _read_file(data, choices, size)
    labels: dict[str, Path | Label | None] = {}
    for export in exports:
        if export.problems:
            raise PolypError(export.problems[0])
        polyps = polyp_classes(tree, export, [])
        for entry in export.entries:
            label = export.label(entry, polyps)
            if label or entry.seen or choices.unlabelled == "polyp-free":
                labels.setdefault(entry.name, label)
            elif not choices.unlabelled:
                raise PolypError(f"{entry.origin}: has no label. {choices.how_to_settle_unlabelled}")
    if not labels:
        raise PolypError(f"{data} holds no export of labels")
    return labels


def find_masks(source: Path) -> dict[Path, Path | Sample]:
    """The masks in a folder of masks or in labelled data, each under the name that its prediction would have.

    `read_truth` decodes them. Boxes are not masks, and are left out.
    """
    try:
        samples = find_samples(source).samples
    except NoSamplesError:
        if not source.is_dir():
            raise
        return {path.relative_to(source): path for path in pictures(source)}
    labelled = {sample.image.absolute(): sample for sample in samples if sample.kind == "mask"}
    above = os.path.commonpath([image.parent for image in labelled] or [source])
    return {
        image.relative_to(above): one.mask if isinstance(one.mask, Path) else one for image, one in labelled.items()
    }


def read_truth(found: Path | Sample) -> np.ndarray:
    return read_mask(found) if isinstance(found, Path) else read_sample(found)[1]
