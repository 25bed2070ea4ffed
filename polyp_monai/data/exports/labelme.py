"""labelme: a JSON file for each image."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from polyp_monai.data.exports.entries import Entry, Shape, box_around, outline, points_of, stated_size
from polyp_monai.data.exports.tree import Tree
from polyp_monai.data.shapes import Runs, Size
from polyp_monai.errors import MediaError
from polyp_monai.media.pixels import check_size


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document and bool({"imagePath", "version"} & set(document))


def read_labelme(tree: Tree, path: Path, document: dict[str, Any]) -> Entry:
    """A file with no shapes says that someone looked and found nothing."""
    entry = Entry.of_file(path)
    with entry.checked():
        entry.name, entry.image = tree.image_for(path)  # files are often renamed together, which leaves imagePath stale
        entry.image = entry.image or tree.find_image(document["imagePath"], [path.parent], anywhere=True)
        entry.size = stated_size(document.get("imageHeight"), document.get("imageWidth")) or tree.size_of(entry.image)
        if not isinstance(document["shapes"], list):
            raise MediaError("has no list of shapes")
        for number, shape in enumerate(document["shapes"], start=1):
            with entry.checked(f", shape {number}"):
                entry.mark(str(shape["label"]), f", shape {number}", _shapes, shape)
    return entry


def _shapes(shape: dict[str, Any], size: Size) -> list[Shape]:
    kind, points = shape.get("shape_type") or "polygon", points_of(shape["points"])
    if kind == "polygon":
        return outline(points, size)
    if kind in ("rectangle", "oriented_rectangle", "rotation"):
        return box_around(points, size)
    if kind == "circle":
        centre, edge = points
        angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
        return outline(centre + np.linalg.norm(edge - centre) * np.stack([np.cos(angles), np.sin(angles)], 1), size)
    if kind == "mask":
        return [_patch(shape["mask"], points[0], size)]
    raise MediaError(f"is a {kind}, which has no area; draw a polygon or a rectangle")


def _patch(encoded: str, corner: np.ndarray, size: Size) -> Runs:
    """A PNG that is laid on the image with its top left at `corner`."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"]) as patch:
            check_size(*patch.size)
            canvas = Image.new("L", size[::-1])
            canvas.paste(patch.convert("L"), (int(corner[0]), int(corner[1])))
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise MediaError("has a damaged mask") from None
    if not canvas.getbbox():
        raise MediaError("has a mask that marks no pixel of its image")
    return Runs.of(np.asarray(canvas) > 0)
