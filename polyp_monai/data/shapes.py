"""Labels that are not plain mask files: boxes, outlines, and classes of a label map."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from polyp_monai.data.samples import Box
from polyp_monai.errors import MediaError
from polyp_monai.media.files import suffix
from polyp_monai.media.masks import read_plane
from polyp_monai.media.pixels import check_size, reading

Size = tuple[int, int]
"""Height and width."""


@dataclass(frozen=True, slots=True)
class Polygon:
    """The pixels on and within a closed line. Labelling tools trace a mask through its outermost pixels."""

    corners: bytes
    """The column and row of each corner's pixel, as int32."""

    @classmethod
    def through(cls, points: np.ndarray) -> "Polygon":
        # Tools write a pixel as 7 or as 7.5, and fractions of the width make that 6.99.
        return cls(np.floor(points + 0.25).astype(np.int32).tobytes())

    def paint(self, canvas: np.ndarray) -> None:
        cv2.fillPoly(canvas, [np.frombuffer(self.corners, np.int32).reshape(-1, 2)], (1,))


@dataclass(frozen=True, slots=True)
class Runs:
    """A whole frame's mask as COCO codes it: down the columns, the lengths of background and polyp in turn."""

    size: Size
    lengths: bytes
    """As uint32."""

    @classmethod
    def of(cls, mask: np.ndarray) -> "Runs":
        changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
        lengths = np.diff(changes, prepend=0, append=mask.size)
        return cls((mask.shape[0], mask.shape[1]), lengths.astype(np.uint32).tobytes())

    def paint(self, canvas: np.ndarray) -> None:
        lengths = np.frombuffer(self.lengths, np.uint32)
        canvas |= np.repeat((np.arange(len(lengths)) % 2).astype(np.uint8), lengths).reshape(self.size[::-1]).T


@dataclass(frozen=True, slots=True)
class Outlines:
    """Polyps drawn on an image of the given size."""

    shapes: tuple[Polygon | Runs, ...]
    origin: str
    size: Size
    boxes: tuple[Box, ...] = ()

    def __str__(self) -> str:
        return self.origin

    def draw(self, height: int, width: int) -> np.ndarray:
        canvas = np.zeros(self.size, np.uint8)
        for shape in self.shapes:
            shape.paint(canvas)
        return canvas.view(bool)


@dataclass(frozen=True, slots=True)
class Boxes:
    """Polyps that have boxes alone."""

    boxes: tuple[Box, ...]
    origin: str = "boxes"
    size: Size | None = None
    """Of the image that they were drawn on, if the label states it."""

    def __str__(self) -> str:
        return self.origin

    def draw(self, height: int, width: int) -> np.ndarray:
        mask = np.zeros(self.size or (height, width), bool)
        for left, top, right, bottom in self.boxes:
            mask[top:bottom, left:right] = True
        return mask


def colour_code(red: Any, green: Any, blue: Any) -> Any:
    """A colour, or an array of them, as one number that no class number equals."""
    return 1 << 24 | red << 16 | green << 8 | blue


@dataclass(frozen=True, slots=True)
class ClassMap:
    """A picture in which each class has its number or its colour (see `colour_code`).

    Attributes:
        polyp: the numbers and colours of polyps.
        other: those of the background and all other classes.
        void: those of pixels that were left unlabelled. A thin band of them, as around VOC's objects, is background.
    """

    path: Path
    polyp: tuple[int, ...]
    other: tuple[int, ...]
    void: tuple[int, ...] = ()
    boxes: tuple[Box, ...] = ()

    def __str__(self) -> str:
        return str(self.path)

    def draw(self, height: int, width: int) -> np.ndarray:
        with reading(self.path):
            for codes in _readings(self.path):
                named = np.isin(codes, (*self.polyp, *self.other, *self.void))
                if named.all():
                    break
            else:
                raise MediaError(f"holds {_describe(codes[~named][0])}, which its list of classes does not name")
            if cv2.erode(np.isin(codes, self.void).view(np.uint8), np.ones((15, 15), np.uint8)).any():
                raise MediaError("leaves an area unlabelled, so that a polyp may be missing from it")
            return np.ascontiguousarray(np.isin(codes, self.polyp))


def _readings(path: Path) -> list[np.ndarray]:
    """Each pixel's code, by colour and by class number, as far as the file has these."""
    pixels = read_plane(path)
    if pixels.ndim == 2 and pixels.dtype != np.uint8:
        return [pixels]
    wide = pixels.astype(np.int32)
    red, green, blue = (wide, wide, wide) if wide.ndim == 2 else np.moveaxis(wide[..., :3], 2, 0)
    readings = [colour_code(red, green, blue)]
    if (indices := palette_indices(path)) is not None:
        readings.append(indices)
    elif np.array_equal(red, green) and np.array_equal(red, blue):
        readings.append(red)
    return readings


def palette_indices(path: Path) -> np.ndarray | None:
    if suffix(path) not in (".png", ".bmp"):
        return None
    with Image.open(path) as image:
        check_size(*image.size)
        return np.asarray(image) if image.mode == "P" else None


def _describe(code: float) -> str:
    if 1 << 24 <= code < 1 << 25:
        return f"the colour {tuple(int(code).to_bytes(4)[1:])}"
    return f"the value {code:g}"
