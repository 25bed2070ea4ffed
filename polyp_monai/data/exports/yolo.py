"""YOLO's text files of boxes or polygons, with Ultralytics' `data.yaml`, Darknet's `obj.data` or neither."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from polyp_monai.data.choices import read_yaml
from polyp_monai.data.exports.entries import Entry, Export, Shape, box_around, outline, points_of
from polyp_monai.data.exports.tree import Tree
from polyp_monai.data.folders import pictures
from polyp_monai.data.layout import split_named
from polyp_monai.data.samples import Split
from polyp_monai.data.shapes import Size
from polyp_monai.errors import MediaError, PolypError
from polyp_monai.media.files import suffix, walk
from polyp_monai.media.spreadsheets import read_lines

_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_USUAL_CONFIGS = ("data.yaml", "dataset.yaml", "obj.data")
_LABEL_FOLDER = re.compile(r"labels|obj_.*_data", re.IGNORECASE)


@dataclass
class Config:
    """What a folder of YOLO labels says about itself.

    Attributes:
        parts: for each split, the folders of images or the text files that list them.
        backgrounds: whether a listed image needs no label file to be empty, as in Ultralytics' format.
    """

    path: Path
    top: Path
    names: dict[int, str] | None = None
    parts: dict[Split, list[Path]] = field(default_factory=dict)
    backgrounds: bool = False
    keypoints: bool = False


def is_config(document: Any) -> bool:
    return isinstance(document, dict) and bool({"names", "nc"} & set(document))


def read_yolo(tree: Tree) -> list[Export]:
    """An export for each config or list of class names, with the label files below it."""
    configs = _find_configs(tree)
    labels: dict[Path, list[Path]] = defaultdict(list)
    for path in tree.files(".txt"):
        labels[next((folder for folder in path.parents if folder in configs), tree.root)].append(path)
    for folder in labels.keys() - configs.keys():
        configs[folder] = _config_above(tree) or Config(folder, folder)
    exports = [read_config(tree, config, labels[folder]) for folder, config in configs.items()]
    return [export for export in exports if export.entries]


def _find_configs(tree: Tree) -> dict[Path, Config]:
    found: dict[Path, list[Path]] = defaultdict(list)
    for path in tree.files(".yaml", ".yml", ".data"):
        if _is_config_file(path):
            found[path.parent].append(path)
    configs = {}
    for folder, paths in found.items():
        usual = [path for path in paths if path.name in _USUAL_CONFIGS]
        if len(paths) > 1 and not usual:
            raise PolypError(f"{folder} has both {paths[0].name} and {paths[1].name}. Give one of them as the data.")
        configs[folder] = load_config((usual or paths)[0])
    for path in tree.files():
        if path.name in _NAME_LISTS and not any(folder in configs for folder in path.parents):
            configs[path.parent] = Config(path, path.parent, _read_names(path))
    return configs


def _is_config_file(path: Path) -> bool:
    if suffix(path) == ".data":
        return path.name == "obj.data"
    try:
        return is_config(read_yaml(path))
    except PolypError:
        if path.name in _USUAL_CONFIGS:
            raise
        return False  # some other program's


def _config_above(tree: Tree) -> Config | None:
    """One split of an export still has the export's classes."""
    above = tree.root.resolve().parent / "data.yaml"
    if not above.is_file() or not is_config(read_yaml(above)):
        return None
    config = load_config(above)
    return Config(above, tree.root, config.names, keypoints=config.keypoints)


def _read_names(path: Path) -> dict[int, str]:
    return dict(enumerate(line.strip() for line in read_lines(path) if line.strip()))


def load_config(path: Path) -> Config:
    if suffix(path) == ".data":
        values = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in read_lines(path))}
        config = Config(path, path.parent)
        if names := _locate(config, values.get("names", "obj.names")):
            config.names = _read_names(names)
    else:
        values = read_yaml(path)
        config = Config(path, path.parent, backgrounds=True, keypoints="kpt_shape" in values)
        listed = values.get("names")
        if listed and not isinstance(listed, list | dict):
            raise PolypError(f"{path}: names must be a list, not {listed!r}")
        numbered = listed.items() if isinstance(listed, dict) else enumerate(listed or ())
        config.names = {int(number): str(name) for number, name in numbered if str(number).isdecimal()} or None
        # `path` is often that of the computer on which the export was made.
        stated = path.parent / str(values.get("path") or ".")
        if os.path.isdir(stated) and not (path.parent / "labels").is_dir():  # noqa: PTH112  (any text is a name to it)
            config.top = Path(os.path.normpath(stated))
    for key, value in values.items():
        if key in ("train", "val", "valid", "validation", "test") and value and (split := split_named(key)):
            located = (_locate(config, str(name)) for name in (value if isinstance(value, list) else [value]))
            config.parts[split] = [part for part in located if part]
    return config


def _locate(config: Config, name: str) -> Path | None:
    """Roboflow writes `../train/images` for `train/images`, and CVAT `data/train.txt` for `train.txt`."""
    name = name.replace("\\", "/")
    parts = [part for part in name.split("/") if part not in ("", ".", "..")]
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    candidates = (os.path.normpath(config.top / tail) for tail in (*tails, name))
    return next((Path(path) for path in candidates if os.path.exists(path)), None)  # noqa: PTH110


def read_config(tree: Tree, config: Config, texts: list[Path]) -> Export:
    """The labels among `texts` and beside the config's folders of images, with the config's splits."""
    export = Export("YOLO", config.path, classes=dict.fromkeys((config.names or {}).values(), ()))
    parts = [part for parts in config.parts.values() for part in parts]
    mirrors = (_label_folder(part) for part in parts if part.is_dir())
    beside = [path for folder in mirrors if folder.is_dir() for path in walk(folder) if suffix(path) == ".txt"]
    for path in dict.fromkeys([*texts, *beside]):
        if path.name not in _NAME_LISTS and path not in parts and (entry := _read_label(tree, config, path)):
            export.entries.append(entry)
    _apply_splits(tree, config, export)
    return export


def _label_folder(images: Path) -> Path:
    above, found, below = f"/{images.as_posix()}/".rpartition("/images/")
    return Path(f"{above}/labels/{below}"[1:]) if found else images


def _apply_splits(tree: Tree, config: Config, export: Export) -> None:
    listed = {split: _listed_images(tree, config, parts) for split, parts in config.parts.items()}
    splits: dict[Path, Split] = {}
    entries = {entry.image: entry for entry in export.entries}
    for split in ("train", "validation", "test"):
        images = listed.get(split, [])
        # Ultralytics demands `val`, so people who have none name their training images twice.
        if all(image in splits for image in images):
            continue
        labelled = any(image in entries for image in images)
        for image in images:
            if image not in entries:
                entries[image] = Entry(str(image), image.stem, image, seen=config.backgrounds and labelled)
                export.entries.append(entries[image])
            if splits.setdefault(image, split) != split:
                entries[image].problem = f"{config.path}: {image} is in both {splits[image]} and {split}"
            entries[image].split = split
    if splits:
        unlisted = [entry for entry in export.entries if entry.image and entry.image not in splits]
        left_out = [entry.image for entry in unlisted if entry.image and not _is_held_out(tree, entry.image)]
        if left_out:
            export.notes.append(f"{config.path}: {len(left_out)} image(s) in no split are left out: {left_out[0]}")
            tree.claim(*left_out)
            gone = set(left_out)
            export.entries = [entry for entry in export.entries if entry.image not in gone]


def _is_held_out(tree: Tree, image: Path) -> bool:
    return any(split_named(name) in ("validation", "test") for name in tree.folders_above(image))


def _listed_images(tree: Tree, config: Config, parts: list[Path]) -> list[Path]:
    images = []
    for part in parts:
        if part.is_dir():
            images += pictures(part)
        else:
            names = (line.strip() for line in read_lines(part))
            found = (tree.find_image(name, [part.parent, config.top]) for name in names if name)
            images += [image for image in found if image]
    return images


def _read_label(tree: Tree, config: Config, path: Path) -> Entry | None:
    entry = Entry.of_file(path)
    with entry.checked():
        entry.name, entry.image = tree.image_for(path)
        if not entry.image and not any(map(_LABEL_FOLDER.fullmatch, (tree.title, *tree.folders_above(path)))):
            return None  # some other text file
        lines = [(number, cells) for number, line in enumerate(read_lines(path), start=1) if (cells := _cells(line))]
        if lines:
            entry.size = tree.size_of(entry.image)
        for number, (first, *numbers) in lines:
            with entry.checked(f", line {number}"):
                numbers = numbers[:4] if config.keypoints else numbers
                entry.mark(_class_name(config, first), f", line {number}", _shapes, numbers)
    return entry


def _cells(line: str) -> list[str]:
    """A spreadsheet may have changed the spaces to commas, or the points to commas."""
    cells = re.findall(r"[^\s;\"]+", line)
    if len(cells) == 1 or any(cell.startswith(",") or cell.endswith(",") for cell in cells):
        return re.findall(r"[^\s;\",]+", line)
    return [cell.replace(",", ".") for cell in cells]


def _class_name(config: Config, cell: str) -> str:
    if not re.fullmatch(r"\d+(\.0*(e\+?0+)?)?", cell):
        raise MediaError(f"starts with {cell[:20]!r}, not with the number of a class")
    number = int(float(cell))
    if config.names and number not in config.names:
        raise MediaError(f"has the class {number}, which {config.path.name} does not name")
    return config.names[number] if config.names else str(number)


def _shapes(cells: list[str], size: Size) -> list[Shape]:
    if len(cells) < 4:
        raise MediaError(f"has {len(cells)} number(s) after its class; a box has 4, and a polygon 6 or more")
    points = points_of(cells[:4] if len(cells) == 5 else cells)  # a fifth number is a box's confidence
    if np.abs(points).max() > 1.5:
        raise MediaError("has coordinates above 1; YOLO's are fractions of the width and the height")
    points *= size[::-1]
    if len(points) > 2:
        return outline(points, size)
    centre, sides = points
    if sides.min() < 0:
        raise MediaError("has a box with a negative width or height")
    return box_around([centre - sides / 2, centre + sides / 2], size)
