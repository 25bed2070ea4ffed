"""Pictures of class numbers with a list of the classes: nnU-Net's raw layout and Roboflow's PNG masks."""

import csv
from pathlib import Path
from typing import Any

from polyp_monai.data.exports.entries import Entry, Export
from polyp_monai.data.exports.tree import Tree, read_json
from polyp_monai.data.folders import pair_folder, pictures
from polyp_monai.data.samples import Split
from polyp_monai.errors import MediaError
from polyp_monai.media.files import without_suffix
from polyp_monai.media.spreadsheets import read_lines

_NNUNET_SPLITS: dict[str, Split] = {"Tr": "train", "Ts": "test"}


def read_nnunet(tree: Tree) -> list[Export]:
    descriptions = (path for path in tree.files(".json") if path.name == "dataset.json")
    return [_read_dataset(tree, path) for path in descriptions if path.with_name("labelsTr").is_dir()]


def _read_dataset(tree: Tree, path: Path) -> Export:
    export = Export("nnU-Net", path, classes=_nnunet_classes(path, read_json(path)))
    export.void = export.classes.pop("ignore", ())
    tree.claim(path)
    has_test = path.with_name("labelsTs").is_dir()
    for ending, split in _NNUNET_SPLITS.items():
        images, labels = (_by_stem(path.with_name(role + ending)) for role in ("images", "labels"))
        tree.claim(*images.values(), *labels.values())
        entries = [_read_case(case, label, images) for case, label in labels.items()]
        if ending == "Tr" or labels:
            entries += [Entry(str(image), stem, image, seen=False) for stem, image in images.items()]
        elif images:
            export.notes.append(f"{path.with_name('imagesTs')}: is left out, since there is no labelsTs")
        subset = "/".join(tree.folders_above(path)) or tree.title
        for entry in entries:
            entry.split = split if has_test else None
            entry.subset = f"{subset}/{split}" if has_test else subset
        export.entries += entries
    return export


def _by_stem(folder: Path) -> dict[str, Path]:
    return {without_suffix(path).name: path for path in (pictures(folder) if folder.is_dir() else ())}


def _read_case(case: str, label: Path, images: dict[str, Path]) -> Entry:
    """Takes the case's files out of `images`: one of colour, or one each for red, green and blue."""
    files: list[Path] = []
    while file := images.pop(f"{case}_{len(files):04d}", None):
        files.append(file)
    entry = Entry(str(label), case, files[0] if files else images.pop(case, None), mask=label)
    if len(files) == 3:
        entry.channels = tuple(files)
    elif len(files) > 1:
        entry.problem = f"{label}: its image has {len(files)} channel files, not 1, or 3 for red, green and blue"
    return entry


def _nnunet_classes(path: Path, document: Any) -> dict[str, tuple[int, ...]]:
    """Version 2 maps a name to its number or its region's numbers; version 1 mapped a number to its name."""
    try:
        labels = document["labels"]
        if all(key.isdecimal() for key in labels):
            labels = {str(name): number for number, name in labels.items()}
        classes = {name: tuple(map(int, one if isinstance(one, list) else [one])) for name, one in labels.items()}
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        classes = {}
    if len(classes) < 2 or not all(0 <= number < 65536 for numbers in classes.values() for number in numbers):
        raise MediaError(f'{path}: labels must give each class a number, such as {{"background": 0, "polyp": 1}}')
    return {"background" if numbers == (0,) else name: numbers for name, numbers in classes.items()}


def read_roboflow_masks(tree: Tree) -> list[Export]:
    """`x.jpg` and `x_mask.png` lie beside `_classes.csv`."""
    exports = []
    for path in tree.files(".csv"):
        rows = list(csv.reader(read_lines(path), skipinitialspace=True)) if path.name == "_classes.csv" else []
        if not rows or rows[0][:1] != ["Pixel Value"]:
            continue
        export = Export("Roboflow masks", path)
        for number, row in enumerate(rows[1:], start=2):
            if any(row) and (len(row) < 2 or not row[0].strip().isdecimal()):
                raise MediaError(f"{path}, line {number}: needs a pixel value and a class")
            if any(row):
                export.classes[row[1].strip()] = (int(row[0]),)
        pairs = pair_folder(path.parent, [one for one in tree.pictures() if one.parent == path.parent]).pairs
        export.entries = [Entry(str(mask), image.name, image, mask=mask) for image, mask in pairs.items()]
        tree.claim(*pairs.values())
        exports.append(export)
    return exports
