"""Recognising the exports in a folder."""

from pathlib import Path

from polyp_monai.data.exports.coco import OTHER_TASKS, is_coco, is_model_labelled, read_coco
from polyp_monai.data.exports.entries import Entry, Export
from polyp_monai.data.exports.label_maps import read_nnunet, read_roboflow_masks
from polyp_monai.data.exports.labelme import is_labelme, read_labelme
from polyp_monai.data.exports.published import read_polypgen, read_sun_seg
from polyp_monai.data.exports.tree import Tree, read_json
from polyp_monai.data.exports.voc import read_voc_boxes, read_voc_masks
from polyp_monai.data.exports.yolo import read_yolo
from polyp_monai.errors import MediaError


def read_layouts(tree: Tree) -> list[Export]:
    """The exports whose pictures would be misread as plain images and masks. Their files are claimed."""
    exports = []
    for reader in (read_polypgen, read_sun_seg, read_nnunet, read_voc_masks, read_roboflow_masks):
        for export in reader(tree):
            tree.claim(*(entry.image for entry in export.entries if entry.image))
            exports.append(export)
    return exports


def read_drawings(tree: Tree) -> list[Export]:
    """The exports that are text."""
    return [*read_json_files(tree), *read_voc_boxes(tree), *read_yolo(tree)]


def read_json_files(tree: Tree) -> list[Export]:
    exports = []
    labelme = Export("labelme", tree.root)
    for path in tree.files(".json"):
        if _is_another_task(path):
            continue
        try:
            document = read_json(path)
        except MediaError as error:
            if image := tree.image_for(path)[1]:
                labelme.entries.append(Entry(str(path), path.stem, image, problem=str(error)))
            else:
                exports.append(Export("COCO", path, problems=[str(error)], lists_images=True))
            continue
        if is_labelme(document):
            labelme.entries.append(read_labelme(tree, path, document))
        elif is_coco(document) and not is_model_labelled(document):
            exports.append(read_coco(tree, path, document))
        elif is_coco(document) and path.parent == tree.root:  # a model's labels count only where they are asked for
            exports.append(read_coco(tree, path, document))
            tree.claim(*(file for file in tree.files() if tree.folders_above(file)))
    return [*exports, labelme] if labelme.entries else exports


def _is_another_task(path: Path) -> bool:
    prefix = next((prefix for prefix in OTHER_TASKS if path.name.startswith(prefix)), None)
    return prefix is not None and path.with_name(path.name.replace(prefix, "instances_", 1)).exists()
