"""A labelled image, and a list of them with whatever did not fit."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from polyp_monai.errors import MediaError
from polyp_monai.media.masks import read_mask, read_plane
from polyp_monai.media.pixels import reading, to_rgb
from polyp_monai.media.sources import read_image

Split = Literal["train", "validation", "test"]
Box = tuple[int, int, int, int]
"""Left, top, right and bottom in pixels. Right and bottom are the first pixels outside."""


class Label(Protocol):
    """A label that is not a plain mask file. It is small, hashable and picklable, and `str` names where it is from."""

    @property
    def boxes(self) -> tuple[Box, ...]:
        """A box for each polyp if any of them lacks an outline, else none."""

    def draw(self, height: int, width: int) -> np.ndarray:
        """The boolean mask. The label's own size wins over the given one, so that a mismatch shows."""


@dataclass(frozen=True)
class Sample:
    """An image and its label. `read_sample` decodes both.

    Attributes:
        mask: a mask file or another label; none for an image that is declared polyp-free.
        subset: the set it belongs to, such as `Kvasir` or `export/test`; evaluation gives each a table row.
        group: the patient or video it comes from, if known; a split never separates a group.
        split: where the data's own folders, lists or column put it, if anywhere.
        channels: the files of red, green and blue, where each has its own. `image` is then the first of them.
    """

    image: Path
    mask: Path | Label | None
    subset: str
    group: str | None = None
    split: Split | None = None
    channels: tuple[Path, ...] = ()

    @property
    def boxes(self) -> tuple[Box, ...]:
        """The polyps' boxes if `kind` is "boxes", else none."""
        return () if self.mask is None or isinstance(self.mask, Path) else self.mask.boxes

    @property
    def kind(self) -> Literal["mask", "boxes", "polyp-free"]:
        """What the label is, known without decoding. A "mask" may still turn out to be empty."""
        if self.mask is None:
            return "polyp-free"
        return "boxes" if self.boxes else "mask"


@dataclass
class Listing:
    """The samples found, a sentence for each file or row that could not be made into one, and what deserves a look.

    Attributes:
        overlapping: the sets that are published with frames or patients in common, so that this is no fault.
    """

    samples: list[Sample] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    overlapping: set[str] = field(default_factory=set)


def read_sample(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """An RGB frame and its boolean mask: empty for a polyp-free image, and the filled boxes for boxes alone."""
    frame = _join_channels(sample.channels) if sample.channels else read_image(sample.image)
    return frame, read_label(sample, *frame.shape[:2])


def read_label(sample: Sample, height: int, width: int) -> np.ndarray:
    """The mask that `read_sample` gives, for a frame of this size."""
    if sample.mask is None:
        return np.zeros((height, width), bool)
    mask = read_mask(sample.mask) if isinstance(sample.mask, Path) else sample.mask.draw(height, width)
    if mask.shape != (height, width):
        sizes = f"the mask is {mask.shape[1]}x{mask.shape[0]} but {sample.image.name} is {width}x{height}"
        raise MediaError(f"{sample.mask}: size mismatch: {sizes}")
    return mask


def _join_channels(files: tuple[Path, ...]) -> np.ndarray:
    with reading(files[0]):
        return to_rgb(np.stack([read_plane(file) for file in files], axis=-1))
