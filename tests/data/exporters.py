"""Writing labelled frames as each tool exports them. A case is (split, name, frame, mask)."""

import base64
import json
from functools import cache

import cv2
import nibabel
import numpy as np
from pycocotools import mask as coco_mask

from polyp_monai.data.pairing import find_samples
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.media.stills import encode, write_still

SPLITS = {"train": "train", "val": "validation", "test": "test"}
POLYP_COLOUR, TOOL_COLOUR = (250, 50, 83), (61, 245, 61)
TOOL = np.s_[:6, :6]


@cache
def phantom_cases():
    """Each split has two frames with polyps and one without."""
    return [
        (split, f"{split[1]}{number}", *make_phantom(10 * at + number, 160, 128, polyps=number))
        for at, split in enumerate(SPLITS)
        for number in range(3)
    ]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text, indent=1))
    return path


def contours(mask):
    found = cv2.findContours(mask.astype("u1"), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [contour[:, 0] for contour in found if cv2.contourArea(contour) > 30]


def boxes(mask):
    return [cv2.boundingRect(contour) for contour in contours(mask)]


def as_polygons(mask):
    return [{"segmentation": [one.ravel().tolist()], "bbox": cv2.boundingRect(one)} for one in contours(mask)]


def as_boxes(mask):
    return [{"segmentation": [], "bbox": box} for box in boxes(mask)]


def as_compressed_runs(mask):
    coded = coco_mask.encode(np.asfortranarray(mask.astype("u1")))
    return [{"segmentation": coded | {"counts": coded["counts"].decode()}}] if mask.any() else []


def as_runs(mask):
    edges = np.flatnonzero(np.diff(np.r_[0, mask.ravel(order="F"), 2]))
    counts = np.diff(np.r_[0, edges]).tolist()
    return [{"segmentation": {"counts": counts, "size": mask.shape}, "iscrowd": 1}] if mask.any() else []


def coco(cases, shapes=as_polygons, file_name="{}.png", categories=({"id": 1, "name": "polyp"},)):
    images, annotations = [], []
    for number, (_, name, _, mask) in enumerate(cases):
        images.append({"id": number, "file_name": file_name.format(name), "height": len(mask), "width": len(mask[0])})
        for shape in shapes(mask):
            annotations.append({"id": len(annotations) + 1, "image_id": number, "category_id": 1, **shape})
    return {"images": images, "annotations": annotations, "categories": list(categories)}


def of_split(cases, split):
    return [case for case in cases if case[0] == split]


def write_frames(root, cases, pattern):
    for split, name, frame, _ in cases:
        write_still(root / pattern.format(split=split, name=name), frame)


def mask_folder(root, cases):
    write_frames(root, cases, "images/{split}/{name}.png")
    for split, name, _, mask in cases:
        write_still(root / f"masks/{split}/{name}.png", mask)


def cvat_coco(root, cases, shapes=as_polygons):
    write_frames(root, cases, "images/{split}/{name}.png")
    for split in SPLITS:
        write(root / f"annotations/instances_{split}.json", coco(of_split(cases, split), shapes))
    write(root / "polyp-monai.yaml", "unlabelled: polyp-free\n")


def roboflow_coco(root, cases):
    write_frames(root, cases, "{split}/{name}.png")
    categories = [
        {"id": 0, "name": "our-project", "supercategory": "none"},
        {"id": 1, "name": "growth", "supercategory": "our-project"},
    ]
    for split in SPLITS:
        write(root / split / "_annotations.coco.json", coco(of_split(cases, split), categories=categories))


def label_studio_coco(root, cases):
    write_frames(root, cases, "images/{name}.png")
    write(root / "result.json", coco(cases, file_name="..\\..\\label-studio\\media\\upload\\1\\{}.png"))
    write(root / "polyp-monai.yaml", "unlabelled: polyp-free\n")


def yolo_lines(mask, polygons=True):
    size = np.array(mask.shape[::-1])
    corners = contours(mask) if polygons else [np.array([[x + w / 2, y + h / 2], [w, h]]) for x, y, w, h in boxes(mask)]
    return "".join("0 " + " ".join(f"{value:.6f}" for value in (one / size).ravel()) + "\n" for one in corners)


def ultralytics(root, cases, polygons=True):
    write_frames(root, cases, "images/{split}/{name}.png")
    for split, name, _, mask in cases:
        if mask.any():
            write(root / f"labels/{split}/{name}.txt", yolo_lines(mask, polygons))
    lines = "".join(f"{split}: images/{split}\n" for split in SPLITS)
    write(root / "data.yaml", f"path: /content/datasets/polyps\n{lines}names:\n  0: polyp\n  1: snare\n")


def roboflow_yolo(root, cases):
    write_frames(root, cases, "{split}/images/{name}.png")
    for split, name, _, mask in cases:
        write(root / f"{split}/labels/{name}.txt", yolo_lines(mask))
    write(root / "data.yaml", "".join(f"{one}: ../{one}/images\n" for one in SPLITS) + "nc: 1\nnames: ['polyp']\n")
    write(root / "README.roboflow.txt", "This dataset was exported.")


def darknet(root, cases):
    """CVAT's YOLO 1.1, but with all frames in one folder, so that only the lists give the splits."""
    write_frames(root, cases, "obj_all_data/{name}.png")
    for _, name, _, mask in cases:
        write(root / f"obj_all_data/{name}.txt", yolo_lines(mask, polygons=False))
    for split in SPLITS:
        write(root / f"{split}.txt", "".join(f"data/obj_all_data/{case[1]}.png\n" for case in of_split(cases, split)))
    write(root / "obj.names", "polyp\n")
    lists = "train = data/train.txt\nvalid = data/val.txt\ntest = data/test.txt\n"
    write(root / "obj.data", f"classes = 1\n{lists}names = data/obj.names\nbackup = backup/\n")


def labelme_document(name, mask, shapes):
    height, width = mask.shape
    return {"version": "5.5.0", "shapes": shapes, "imagePath": name, "imageHeight": height, "imageWidth": width}


def labelme(root, cases, kind="polygon"):
    write_frames(root, cases, "{split}/{name}.png")
    for split, name, _, mask in cases:
        shapes = [{"points": contour.tolist()} for contour in contours(mask)]
        if kind == "rectangle":
            shapes = [{"points": [[x + w, y + h], [x, y]]} for x, y, w, h in boxes(mask)]
        if kind == "mask" and mask.any():
            x, y, w, h = cv2.boundingRect(mask.astype("u1"))
            patch = base64.b64encode(encode(mask[y : y + h, x : x + w].astype("u1"), ".png")).decode()
            shapes = [{"points": [[x, y], [x + w - 1, y + h - 1]], "mask": patch}]
        shapes = [{"label": "Polyp", "shape_type": kind, **shape} for shape in shapes]
        write(root / f"{split}/{name}.json", labelme_document(f"..\\old\\{name}.png", mask, shapes))


def voc_xml(name, mask, found):
    objects = "".join(
        f"<object><name>polyp</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}.0</xmax>"
        f"<ymax>{y + h}</ymax></bndbox></object>\n"
        for x, y, w, h in found
    )
    size = f"<size><width>{mask.shape[1]}</width><height>{mask.shape[0]}</height></size>"
    return f"<annotation><filename>{name}.png</filename>{size}\n{objects}</annotation>"


def voc_lists(root, cases, task):
    write_frames(root, cases, "JPEGImages/{name}.png")
    for split in SPLITS:
        write(root / f"ImageSets/{task}/{split}.txt", "".join(f"{case[1]}\n" for case in of_split(cases, split)))
    write(root / f"ImageSets/{task}/trainval.txt", "".join(f"{case[1]}\n" for case in cases if case[0] != "test"))


def voc_boxes(root, cases):
    voc_lists(root, cases, "Main")
    write(root / "ImageSets/Main/polyp_train.txt", "".join(f"{case[1]} 1\n" for case in cases))
    for _, name, _, mask in cases:
        write(root / f"Annotations/{name}.xml", voc_xml(name, mask, boxes(mask)))


def class_numbers(mask):
    """1 is an instrument, and 2 a polyp."""
    numbers = np.zeros(mask.shape, "u1")
    numbers[TOOL] = 1
    numbers[mask] = 2
    return numbers


def cvat_masks(root, cases):
    voc_lists(root, cases, "Segmentation")
    colours = np.array([(0, 0, 0), TOOL_COLOUR, POLYP_COLOUR], "u1")
    for _, name, _, mask in cases:
        write_still(root / f"SegmentationClass/{name}.png", colours[class_numbers(mask)])
        write_still(root / f"SegmentationObject/{name}.png", colours[class_numbers(mask)] // 2)
    classes = "background:0,0,0::\ninstrument:61,245,61::\npolyp:250,50,83::\n"
    write(root / "labelmap.txt", f"# label:color_rgb:parts:actions\n{classes}")


def roboflow_masks(root, cases):
    write_frames(root, cases, "{split}/{name}.png")
    for split, name, _, mask in cases:
        write_still(root / f"{split}/{name}_mask.png", class_numbers(mask))
        write(root / f"{split}/_classes.csv", "Pixel Value, Class\n0, background\n1, forceps\n2, polyp")


def nnunet(root, cases, channels=False):
    for split, name, frame, mask in cases:
        ending = "Ts" if split == "test" else "Tr"
        if not channels:
            write_still(root / f"images{ending}/{name}_0000.png", frame)
            write_still(root / f"labels{ending}/{name}.png", class_numbers(mask))
            continue
        planes = {f"images{ending}/{name}_000{at}": frame[..., at] for at in range(3)}
        for stem, plane in (planes | {f"labels{ending}/{name}": class_numbers(mask)}).items():
            (root / stem).parent.mkdir(parents=True, exist_ok=True)
            nibabel.save(nibabel.Nifti1Image(plane.T[..., None], np.eye(4)), root / f"{stem}.nii.gz")
    write(root / "dataset.json", {"labels": {"background": 0, "instrument": 1, "polyp": 2}, "numTraining": len(cases)})


OUTLINED = {
    "cvat-coco": cvat_coco,
    "cvat-coco-runs": lambda root, cases: cvat_coco(root, cases, as_runs),
    "coco-compressed-runs": lambda root, cases: cvat_coco(root, cases, as_compressed_runs),
    "roboflow-coco": roboflow_coco,
    "label-studio-coco": label_studio_coco,
    "ultralytics": ultralytics,
    "roboflow-yolo": roboflow_yolo,
    "labelme": labelme,
    "labelme-masks": lambda root, cases: labelme(root, cases, "mask"),
    "cvat-masks": cvat_masks,
    "roboflow-masks": roboflow_masks,
    "nnunet": nnunet,
    "nnunet-channels": lambda root, cases: nnunet(root, cases, channels=True),
}
BOXED = {
    "cvat-coco": lambda root, cases: cvat_coco(root, cases, as_boxes),
    "ultralytics": lambda root, cases: ultralytics(root, cases, polygons=False),
    "darknet": darknet,
    "labelme": lambda root, cases: labelme(root, cases, "rectangle"),
    "voc": voc_boxes,
}


def by_name(data):
    listing = find_samples(data)
    assert listing.problems == []
    return {sample.image.name[:2]: sample for sample in listing.samples}
