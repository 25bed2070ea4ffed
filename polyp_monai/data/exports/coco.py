"""COCO, as CVAT, Label Studio, Roboflow and `polyp-monai predict --coco` write it."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from polyp_monai.data.exports.entries import Entry, Export, Shape, box_around, outline, points_of, stated_size
from polyp_monai.data.exports.tree import Tree
from polyp_monai.data.layout import export_folder, split_named
from polyp_monai.data.shapes import Polygon, Runs, Size
from polyp_monai.errors import MediaError

OTHER_TASKS = ("captions_", "image_info_", "labels_", "panoptic_", "person_keypoints_", "stuff_")
"""The files that lie beside `instances_*.json` and hold no instances."""


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and "images" in document and bool({"annotations", "categories"} & set(document))


def is_model_labelled(document: dict[str, Any]) -> bool:
    return "Model-labelled by polyp-monai" in str(document.get("info"))


def read_coco(tree: Tree, path: Path, document: dict[str, Any]) -> Export:
    export = Export("COCO", path, lists_images=True)
    for key in ("images", "annotations", "categories"):
        if not isinstance(document.get(key), list):
            raise MediaError(f"{path}: has no list of {key}")
    names = _read_categories(export, document)
    entries = _read_images(tree, export, document)
    for at, annotation in enumerate(document["annotations"]):
        fields = annotation if isinstance(annotation, dict) else {}
        where = f", annotation {fields['id']}" if "id" in fields else f", annotations[{at}]"
        entry = entries.get(str(fields.get("image_id")))
        name = names.get(str(fields.get("category_id")))
        if not entry:
            export.problems.append(f"{path}{where}: no image has the id {fields.get('image_id')}")
        elif name is None:
            entry.problem = f"{entry.origin}{where}: no category has the id {fields.get('category_id')}"
        else:
            entry.seen = True
            entry.mark(name, where, _shapes, fields)
    return export


def _read_categories(export: Export, document: dict[str, Any]) -> dict[str, str]:
    names = {}
    for at, category in enumerate(document["categories"]):
        if not isinstance(category, dict) or not {"id", "name"} <= set(category) or str(category["id"]) in names:
            raise MediaError(f"{export.origin}, categories[{at}]: needs a name and an id of its own")
        names[str(category["id"])] = str(category["name"])
    # Roboflow lists the project itself as a category above the real ones.
    above = {str(one.get("supercategory")) for one in document["categories"] if one.get("supercategory") != one["name"]}
    export.classes = {name: () for name in names.values() if name not in above}
    return names


def _read_images(tree: Tree, export: Export, document: dict[str, Any]) -> dict[str, Entry]:
    path, predicted = export.origin, is_model_labelled(document)
    # Roboflow exports an image without shapes only if someone marked it as empty. Other tools list every image.
    seen = predicted or path.name == "_annotations.coco.json" or "roboflow" in str(document.get("info")).lower()
    sources = _predicted_from(path) if predicted else {}
    bases, split = _image_folders(tree, path), split_named(path.stem)
    entries: dict[str, Entry] = {}
    frames = 0
    for at, image in enumerate(document["images"]):
        fields = image if isinstance(image, dict) else {}
        name = str(fields.get("file_name", ""))
        entry = Entry(f"{path}, {name or f'images[{at}]'}", name, seen=seen, split=split)
        if predicted and "frame" in fields:
            frames += 1
        else:
            export.entries.append(entry)
        with entry.checked():
            if (other := entries.setdefault(str(fields["id"]), entry)) is not entry:
                other.problem = entry.problem = f"{entry.origin}: has the same id, {fields['id']}, as {other.name}"
            entry.image = sources.get(name) or tree.find_image(fields["file_name"], bases, anywhere=not predicted)
            entry.size = stated_size(fields.get("height"), fields.get("width")) or tree.size_of(entry.image)
    if predicted:
        export.notes.append(f"{path}: these labels are model-labelled, not drawn by a person")
    if frames:
        export.notes.append(f"{path}: {frames} frame(s) of videos or stacks are left out, since they are not stills")
    return entries


def _image_folders(tree: Tree, path: Path) -> list[Path]:
    """CVAT's `images/train` and COCO's `train2017` for `annotations/instances_train*.json`, then the nearest ones."""
    tops = dict.fromkeys((path.parent, export_folder(path.parent), tree.root))
    subset = path.stem.removeprefix("instances_")
    folders = (f"images/{subset}", subset, f"{subset}/images", ".", "images", "data")
    return [top / folder for folder in folders for top in tops if (top / folder).is_dir()]


def _predicted_from(path: Path) -> dict[str, Path]:
    """A result folder holds no images, but its records say where they were."""
    records = path.with_name("results.jsonl")
    if not records.is_file():
        return {}
    try:
        with records.open("rb") as file:
            sources = {record["name"]: Path(record["source"]) for record in map(json.loads, file)}
    except (ValueError, KeyError, TypeError):
        raise MediaError(f"{records}: is damaged; repeat the `predict` command") from None
    return {name: source for name, source in sources.items() if source.is_file()}


def _shapes(annotation: dict[str, Any], size: Size) -> list[Shape]:
    segmentation = annotation.get("segmentation")
    if isinstance(segmentation, dict):
        return [_runs(segmentation, size)]
    if segmentation and not isinstance(segmentation[0], list):
        segmentation = [segmentation]
    if parts := [part for part in segmentation or () if part]:
        parts.sort(key=len, reverse=True)
        # Tracing a mask leaves specks of one or two points beside the polyp's own outline.
        return [*outline(parts[0], size), *(Polygon.through(points_of(part)) for part in parts[1:])]
    if len(annotation["bbox"]) != 4:
        raise MediaError(f"has a bbox of {len(annotation['bbox'])} numbers, not 4")
    corner, sides = points_of(annotation["bbox"])
    if sides.min() < 0:
        raise MediaError("has a bbox with a negative width or height")
    rotation = float((annotation.get("attributes") or {}).get("rotation") or 0)  # CVAT's
    if rotation:
        return box_around(cv2.boxPoints((tuple(corner + sides / 2), tuple(sides), rotation)), size)
    return box_around([corner, corner + sides], size)


def _runs(segmentation: dict[str, Any], size: Size) -> Runs:
    height, width = segmentation["size"]
    if (height, width) != size:
        raise MediaError(f"has run lengths for {width}x{height}, but its image is {size[1]}x{size[0]}")
    counts = segmentation["counts"]
    lengths = _decompress(counts) if isinstance(counts, str) else np.asarray(counts, np.int64).ravel()
    if not ((lengths >= 0) & (lengths <= height * width)).all() or lengths.sum() != height * width:
        raise MediaError(f"has run lengths that do not add up to {width}x{height} pixels")
    if not lengths[1::2].any():
        raise MediaError("has run lengths that mark no pixel")
    return Runs(size, lengths.astype(np.uint32).tobytes())


def _decompress(text: str) -> np.ndarray:
    """COCO's text form: five bits a character, low ones first. From the fourth on, a run is a step from two before."""
    codes = np.frombuffer(text.encode("ascii"), np.uint8).astype(np.int64) - 48
    last = np.flatnonzero(codes & 32 == 0)
    if not len(last) or last[-1] != len(codes) - 1 or codes.min() < 0 or codes.max() > 63:
        raise MediaError("has damaged run lengths")
    digits = np.diff(last, prepend=-1)
    first = last - digits + 1
    place = np.arange(len(codes)) - np.repeat(first, digits)
    lengths = np.add.reduceat((codes & 31) << 5 * place, first)
    lengths -= (codes[last] >> 4 & 1) << 5 * digits  # the top bit is the sign
    lengths[1::2] = np.cumsum(lengths[1::2])
    lengths[2::2] = np.cumsum(lengths[2::2])
    return lengths
