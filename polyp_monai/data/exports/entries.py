"""What every reader gives: an entry for each image, with the shapes drawn on it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from polyp_monai.data.samples import Box, Label, Split
from polyp_monai.data.shapes import Boxes, ClassMap, Outlines, Polygon, Runs, Size
from polyp_monai.errors import MediaError
from polyp_monai.media.pixels import check_size

Shape = Polygon | Runs | Box
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


@dataclass(slots=True)
class Entry:
    """One image of an export.

    Attributes:
        origin: the file and the entry within it, for messages.
        name: what the export calls the image.
        marks: the class and the shape of each thing drawn on it, or why the shape cannot be used.
        mask: a plain mask file or, if the export has `codes`, a picture of classes.
        seen: whether the export says that someone labelled it, so that having no polyp means polyp-free.
        file: its own label file, whose folders give its split and set if the image lies outside the data.
    """

    origin: str
    name: str
    image: Path | None = None
    size: Size = (0, 0)
    marks: list[tuple[str, Shape | str]] = field(default_factory=list)
    mask: Path | None = None
    seen: bool = True
    subset: str | None = None
    split: Split | None = None
    group: str | None = None
    channels: tuple[Path, ...] = ()
    problem: str | None = None
    file: Path | None = None

    @classmethod
    def of_file(cls, path: Path) -> "Entry":
        """An entry that is a whole file."""
        return cls(str(path), path.stem, file=path)

    @contextmanager
    def checked(self, where: str = "") -> Iterator[None]:
        """Make whatever malformed data causes in this block the entry's problem."""
        try:
            yield
        except _MALFORMED as error:
            self.problem = self.problem or explain(f"{self.origin}{where}", error)

    def mark(self, name: str, where: str, shapes: Callable[..., list[Shape]], *arguments: Any) -> None:
        """Add `shapes(*arguments, size)`. A fault in them matters only if the class turns out to be a polyp."""
        try:
            self.marks += [(name, shape) for shape in shapes(*arguments, self.size)]
        except _MALFORMED as error:
            self.marks.append((name, explain(f"{self.origin}{where}", error)))


@dataclass
class Export:
    """The entries that share one list of classes.

    Attributes:
        classes: the declared classes, each with its numbers and colours in the entries' pictures of classes.
        void: the numbers and colours that mean "not labelled" there.
        lists_images: whether it names all its images, so that others in its folder are not part of it.
        overlapping: whether its publishers put the same frames or patients in several of its sets.
    """

    kind: str
    origin: Path
    entries: list[Entry] = field(default_factory=list)
    classes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    void: tuple[int, ...] = ()
    lists_images: bool = False
    overlapping: bool = False
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def used_classes(self) -> set[str]:
        in_pictures = {name for name, codes in self.classes.items() if codes}
        return in_pictures | {name for entry in self.entries for name, _ in entry.marks}

    def label(self, entry: Entry, polyps: Collection[str]) -> Path | Label | None:
        """The entry's polyps. If one of them has only a box, they all become boxes."""
        if entry.problem:
            raise MediaError(entry.problem)
        shapes = [shape for name, shape in entry.marks if name in polyps]
        if faults := [shape for shape in shapes if isinstance(shape, str)]:
            raise MediaError(faults[0])
        boxes = [shape for shape in shapes if isinstance(shape, tuple)]
        outlines = tuple(shape for shape in shapes if isinstance(shape, Polygon | Runs))
        drawn: Label | None = Outlines(outlines, entry.origin, entry.size) if outlines else None
        if entry.mask:
            if not any(self.classes.values()):
                return entry.mask
            polyp = tuple(code for name in polyps for code in self.classes.get(name, ()))
            other = tuple(code for codes in self.classes.values() for code in codes if code not in polyp)
            drawn = ClassMap(entry.mask, polyp, other, self.void)
        if not boxes:
            return drawn
        outlined = _regions(drawn.draw(*entry.size)) if drawn else []
        alone = [box for box in boxes if not any(_surrounds(box, region) for region in outlined)]
        return Boxes((*outlined, *alone), entry.origin, entry.size) if alone else drawn


def explain(where: str, error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{where}: {error} is missing"
    if isinstance(error, MediaError):
        return f"{where}: {str(error).removeprefix(f'{where}: ')}"
    return f"{where}: is malformed ({str(error)[:200]})"


def _regions(mask: np.ndarray) -> list[Box]:
    stats = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:, :4].tolist()
    return [(left, top, left + width, top + height) for left, top, width, height in stats]


def _surrounds(box: Box, region: Box) -> bool:
    """Whether the box is a second mark on the polyp that has this region: they share a quarter of the larger."""
    across = min(box[2], region[2]) - max(box[0], region[0])
    down = min(box[3], region[3]) - max(box[1], region[1])
    larger = max((one[2] - one[0]) * (one[3] - one[1]) for one in (box, region))
    return across > 0 and across * down >= larger / 4


def stated_size(height: Any, width: Any) -> Size | None:
    """None where an export leaves it out or gives zeros."""
    size = int(float(height or 0)), int(float(width or 0))
    if min(size) < 0:
        raise MediaError(f"the size {width}x{height} is negative")
    check_size(*size[::-1])
    return size if min(size) else None


def points_of(numbers: Any) -> np.ndarray:
    """(N, 2) from x, y, x, y or from pairs."""
    flat = np.asarray(numbers, np.float64).ravel()
    if len(flat) % 2:
        raise MediaError(f"has {len(flat)} coordinates, which are not pairs")
    if not (np.abs(flat) < 1e6).all():
        raise MediaError("has a coordinate that is missing or far outside the image")
    return flat.reshape(-1, 2)


def box_around(numbers: Any, size: Size) -> list[Shape]:
    """The box around these points, which are on pixel edges, cut to the image."""
    points = points_of(numbers)
    _check_extent(points, size)
    left, top = np.clip(np.rint(points.min(axis=0)), 0, None).astype(int).tolist()
    right, bottom = np.minimum(np.rint(points.max(axis=0)), size[::-1]).astype(int).tolist()
    if right <= left or bottom <= top:
        raise MediaError("has a box with no width or no height")
    return [(left, top, right, bottom)]


def outline(numbers: Any, size: Size) -> list[Shape]:
    """A polygon. No polyp is a rectangle, so four corners at right angles are a box."""
    points = points_of(numbers)
    if len(points) < 3:
        raise MediaError(f"has a polygon of {len(points)} point(s); it needs three")
    _check_extent(points, size)
    corners = points[:-1] if (points[0] == points[-1]).all() else points
    if len(corners) == 4:
        sides = cv2.minAreaRect(corners.astype(np.float32))[1]
        if min(sides) > 4 and cv2.contourArea(corners.astype(np.float32)) > 0.99 * sides[0] * sides[1]:
            return box_around(corners, size)
    return [Polygon.through(points)]


def _check_extent(points: np.ndarray, size: Size) -> None:
    """A shape may run over the edge, but not lie beyond it."""
    height, width = size
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    if right < 0 or bottom < 0 or left >= width or top >= height:
        raise MediaError(f"lies outside its image of {width}x{height}")
    if min(left / width, top / height) < -0.5 or max(right / width, bottom / height) > 1.5:
        raise MediaError(f"reaches far beyond its image of {width}x{height}")
    if max(right, bottom) <= 1 and (points % 1).any():
        raise MediaError("has coordinates that are fractions of the image, not pixels")
