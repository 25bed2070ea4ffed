"""The pictures that pages show: JPEGs of the field of view alone, each of which knows where in its frame it lay."""

import base64
import io
import json
from collections.abc import Iterable, Mapping
from typing import Any

import cv2
import numpy as np
from PIL import Image

from polyp_monai.media.view import View, resize
from polyp_monai.reports.blanking import cut_out, visible_view

SMALL = 320
MEDIUM = 640
LARGE = 1280
"""Longest sides in pixels: of a frame with nothing to look at, of a stored finding, and of one under review."""


def preview(frame: np.ndarray, view: View | None = None, side: int = MEDIUM) -> bytes:
    """A JPEG of the endoscope's picture, blanked around it. Its comment holds the `View` that it shows."""
    view = visible_view(frame, view)
    return encoded(cut_out(frame, view), view, side)


def encoded(picture: np.ndarray, view: View, side: int) -> bytes:
    """A picture that stands for `view`, as a preview."""
    height, width = picture.shape[:2]
    if (scale := side / max(height, width)) < 1:
        picture = resize(picture, max(round(width * scale), 1), max(round(height * scale), 1), quick=True)
    file = io.BytesIO()
    comment = json.dumps([int(value) for value in view])
    Image.fromarray(picture).save(file, "JPEG", quality=85 if side > MEDIUM else 72, comment=comment)
    return file.getvalue()


def upgraded(jpeg: bytes) -> bytes:
    """A stored preview as `preview` makes it. Those of release 0.2.0 show the whole screen, and have no comment."""
    return jpeg if "comment" in Image.open(io.BytesIO(jpeg)).info else preview(pixels_of(jpeg))


def pixels_of(jpeg: bytes) -> np.ndarray:
    return np.array(Image.open(io.BytesIO(jpeg)).convert("RGB"))


def view_of(jpeg: bytes, width: int, height: int) -> View:
    """The part of a frame of this size that a preview shows."""
    made = View(*json.loads(Image.open(io.BytesIO(jpeg)).info["comment"]))
    across, down = width / made.width, height / made.height
    left, right = round(made.left * across), round(made.right * across)
    return View(left, round(made.top * down), right, round(made.bottom * down), height, width)


def for_page(jpeg: bytes, width: int, height: int) -> dict[str, Any]:
    """What the pages' `picture` component takes: the JPEG as an address, and its left, top, width and height."""
    jpeg = upgraded(jpeg)
    view = view_of(jpeg, width, height)
    return {
        "picture": f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}",
        "box": [view.left, view.top, view.right - view.left, view.bottom - view.top],
    }


def outlined(jpeg: bytes, record: Mapping[str, Any]) -> dict[str, Any]:
    """`for_page`, with the outline of the polyps in a frame's line of results."""
    shown = for_page(jpeg, record["width"], record["height"])
    return shown | {"outline": svg_path((polyp["outline"] for polyp in record["polyps"]), max(shown["box"][2:]))}


def as_svg(shown: Mapping[str, Any]) -> str:
    """An `outlined` picture as a file that a browser opens."""
    left, top, width, height = shown["box"]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{left} {top} {width} {height}" style="background: #000">'
        f'<image href="{shown["picture"]}" x="{left}" y="{top}" width="{width}" height="{height}"/>'
        f'<path d="{shown["outline"]}" fill="none" stroke="#0fa" stroke-width="2" vector-effect="non-scaling-stroke"/>'
        "</svg>"
    )


def svg_path(outlines: Iterable[Any], side: int) -> str:
    """Outlines as SVG path data, without the detail that a preview of a frame `side` pixels long cannot show."""
    simplified = (cv2.approxPolyDP(np.array(outline, np.int32), side / 800, True) for outline in outlines)
    return "".join(f"M{' '.join(map(str, points.ravel().tolist()))}Z" for points in simplified)
