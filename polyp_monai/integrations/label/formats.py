"""Masks as MONAI Label's clients exchange them."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from polyp_monai.data.prompts import tight_box
from polyp_monai.errors import UsageError
from polyp_monai.inference.findings import Polyp
from polyp_monai.integrations.label.grids import VOLUME_SUFFIXES, Grid
from polyp_monai.media.files import suffix
from polyp_monai.media.pixels import reading
from polyp_monai.media.stills import write_still

EXTENSIONS = (".png", *VOLUME_SUFFIXES)


def write_mask(path: Path, mask: np.ndarray, image: Path) -> None:
    """An upright PNG of 0 and 255, or a label map of 0 and 1 on the grid that 3D Slicer gives the image."""
    if suffix(path) == ".png":
        write_still(path, mask)
    else:
        Grid.of(image).write_mask(path, mask)


def as_annotations(polyps: list[Polyp]) -> list[dict[str, Any]]:
    """Polygons as CVAT's MONAI Label function reads them."""
    elements = [{"label": "polyp", "contours": [polyp.outline]} for polyp in polyps if len(polyp.outline) > 2]
    return [{"annotation": {"elements": elements}}]


def as_runs(mask: np.ndarray) -> dict[str, Any]:
    """The mask within its `box`, row by row, as the lengths of alternate `runs`. The first is background."""
    left, top, right, bottom = map(int, tight_box(mask))
    pixels = mask[top:bottom, left:right].ravel()
    changes = np.flatnonzero(np.diff(pixels, prepend=False))
    runs = np.diff([0, *changes, pixels.size]).tolist()
    return {"width": mask.shape[1], "height": mask.shape[0], "box": [left, top, right, bottom], "runs": runs}


def read_annotations(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """The mask of a JSON file whose `annotations` have the form that `as_annotations` gives."""
    mask = np.zeros(shape, np.uint8)
    with reading(path):
        for annotation in json.loads(path.read_bytes())["annotations"]:
            for element in annotation["annotation"]["elements"]:
                if element["label"].lower() != "polyp":
                    raise UsageError(f"the only label is 'polyp', not {element['label']!r}")
                for contour in element["contours"]:
                    cv2.fillPoly(mask, [np.rint(contour).astype(np.int32).reshape(-1, 2)], (1,))
    return mask > 0
