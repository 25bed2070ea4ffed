"""Pascal VOC: XML files of boxes, and pictures of classes, which are also CVAT's "Segmentation mask" export."""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from polyp_monai.data.exports.entries import Entry, Export, Shape, box_around, outline, stated_size
from polyp_monai.data.exports.tree import Tree
from polyp_monai.data.layout import split_named
from polyp_monai.data.samples import Split
from polyp_monai.data.shapes import Size, colour_code, palette_indices
from polyp_monai.errors import MediaError
from polyp_monai.media.files import without_suffix
from polyp_monai.media.pixels import reading
from polyp_monai.media.spreadsheets import read_lines

_CLASS_FOLDERS = ("SegmentationClass", "SegmentationClassPNG")
_SIDES = ("xmin", "ymin", "xmax", "ymax")
_VOID = (255, colour_code(224, 224, 192))


def read_voc_masks(tree: Tree) -> list[Export]:
    """An export for each folder that has pictures of classes, with the boxes of its XML files too."""
    below: dict[Path, list[Path]] = defaultdict(list)
    for path in tree.files():
        folders = (tree.title, *tree.folders_above(path))
        if not (own := [at for at, name in enumerate(folders) if at and re.match("Segmentation(Class|Object)", name)]):
            continue
        tree.claim(path)  # also masks of instances, and drawings for the eye
        if folders[own[0]] in _CLASS_FOLDERS and path.suffix.lower() == ".png":
            below[tree.root.joinpath(*folders[1 : own[0]])].append(path)
    return [_read_masks(tree, top, masks) for top, masks in below.items()]


def _read_masks(tree: Tree, top: Path, masks: list[Path]) -> Export:
    export = Export("Pascal VOC", top, classes=_read_classes(top))
    if not export.classes:
        with reading(masks[0]):
            if palette_indices(masks[0]) is not None:
                export.classes = {"background": (0,), "1": (1,)}
    named = {code for codes in export.classes.values() for code in codes}
    export.void = tuple(code for code in _VOID if code not in named)
    entries = {}
    for path in tree.files(".xml"):
        if path.is_relative_to(top / "Annotations") and (entry := _read_xml(tree, path)):
            entries[entry.name] = entry
            # Beside masks, a file without boxes says nothing: CVAT keeps polygons out of it.
            entry.seen = bool(entry.marks)
            tree.claim(path)
    for path in masks:
        entry = Entry.of_file(path)
        with entry.checked():
            entry.name, entry.image = tree.image_for(path)
        entry = entries.setdefault(entry.name, entry)
        entry.mask, entry.seen = path, True
    export.entries = list(entries.values())
    _apply_splits(tree, top, export)
    return export


def _voc_colour(number: int) -> int:
    """VOC deals the bits of a class number to red, green and blue in turn, from their highest bit down."""
    levels = (sum((number >> 3 * place + channel & 1) << 7 - place for place in range(8)) for channel in range(3))
    return colour_code(*levels)


def _read_classes(top: Path) -> dict[str, tuple[int, ...]]:
    """CVAT's `labelmap.txt` has lines of `name:red,green,blue::`, and labelme's `class_names.txt` the names alone."""
    path = next((top / name for name in ("labelmap.txt", "class_names.txt") if (top / name).is_file()), None)
    classes: dict[str, tuple[int, ...]] = {}
    for number, line in enumerate(read_lines(path) if path else (), start=1):
        if not (line := line.strip().strip('"')) or line.startswith("#"):
            continue
        name, colour, *_ = (*line.rsplit(":", 3), "")
        levels = [level.strip() for level in colour.split(",")]
        if colour and (len(levels) != 3 or not all(level.isdecimal() and int(level) < 256 for level in levels)):
            raise MediaError(f"{path}, line {number}: {colour!r} is not a colour such as 250,50,83")
        code = colour_code(*map(int, levels)) if colour else _voc_colour(len(classes))
        if twin := next((other for other, codes in classes.items() if code in codes), None):
            raise MediaError(f"{path}, line {number}: {name} has the same colour as {twin}")
        classes[name.strip()] = (len(classes), code)
    if classes and not any(colour_code(0, 0, 0) in codes for codes in classes.values()):
        classes["background"] = (*classes.get("background", ()), colour_code(0, 0, 0))
    return classes


def read_voc_boxes(tree: Tree) -> list[Export]:
    """One export of all the XML files, so that their classes are judged together."""
    export = Export("Pascal VOC", tree.root)
    by_top = defaultdict(list)
    for path in tree.files(".xml"):
        if entry := _read_xml(tree, path):
            top = next((folder.parent for folder in path.parents if folder.name == "Annotations"), tree.root)
            by_top[top].append(entry)
    for top, entries in by_top.items():
        part = Export(export.kind, top, entries)
        _apply_splits(tree, top, part)
        export.entries += part.entries
    return [export] if export.entries else []


def _apply_splits(tree: Tree, top: Path, export: Export) -> None:
    """`ImageSets` lists each split's names. Its `polyp_train.txt` and the like are about one class."""
    lists = sorted((top / "ImageSets/Segmentation").glob("*.txt")) + sorted((top / "ImageSets/Main").glob("*.txt"))
    entries = {entry.name: entry for entry in export.entries}
    splits: dict[str, Split] = {}
    for path in lists:
        split = split_named(path.stem)
        if not split or path.with_stem(path.stem.rpartition("_")[2]) in set(lists) - {path}:
            continue
        for line in read_lines(path):
            name = line.strip().strip('"').replace("\\", "/")
            if name and name not in entries:
                name = without_suffix(Path(name)).as_posix()
            if name and name not in entries and (image := tree.find_image(name, [top / "JPEGImages", top / "images"])):
                entries[name] = Entry(f"{path}, {name}", name, image, seen=False)
                export.entries.append(entries[name])
            if name not in entries:
                continue
            if splits.setdefault(name, split) != split:
                entries[name].problem = f"{path}: {name} is in both {splits[name]} and {split}"
            entries[name].split = split


def _read_xml(tree: Tree, path: Path) -> Entry | None:
    entry = Entry.of_file(path)
    with entry.checked():
        entry.name, entry.image = tree.image_for(path)
        try:
            document = ElementTree.parse(path).getroot()
        except ElementTree.ParseError as error:
            raise MediaError(f"is not valid XML ({error})") from None
        if document.tag != "annotation":
            return None
        if not entry.image and (name := document.findtext("filename", "").strip()):
            entry.image = tree.find_image(name, [path.parent], anywhere=True)
        size = stated_size(document.findtext("size/height", "").strip(), document.findtext("size/width", "").strip())
        entry.size = size or tree.size_of(entry.image)
        for number, element in enumerate(document.findall("object"), start=1):
            if element.findtext("deleted", "").strip() != "1":
                with entry.checked(f", object {number}"):
                    entry.mark(_text(element, "name"), f", object {number}", _shapes, element)
    return entry


def _text(element: ElementTree.Element, path: str) -> str:
    if not (text := element.findtext(path, "").strip()):
        raise KeyError(path)
    return text


def _shapes(element: ElementTree.Element, size: Size) -> list[Shape]:
    """Roboflow adds a `polygon` of `x1`, `y1` and so on, and LabelMe one of `pt` elements."""
    polygon = [one.text for one in element.iterfind("polygon//*") if re.fullmatch(r"[xy]\d*", one.tag)]
    if polygon:
        return outline(polygon, size)
    return box_around([_text(element, f"bndbox/{side}").replace(",", ".") for side in _SIDES], size)
