"""What every reader returns."""

from collections.abc import Generator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np

BT709 = 1
"""The code of BT.709 among H.273's primaries, transfer functions and matrices."""


class Display(NamedTuple):
    """How a frame is to be shown."""

    aspect: Fraction = Fraction(1)
    """A pixel's width over its height."""
    primaries: int = BT709
    transfer: int = BT709


class Frame(NamedTuple):
    pixels: np.ndarray
    """Upright uint8 (H, W, 3)."""
    number: int = 0
    """From 0. The numbers of lost frames are left out."""
    time: Fraction | None = None
    """Seconds from the first frame, in a video."""
    display: Display = Display()


class Start(NamedTuple):
    """Where reading begins: see `open_source`."""

    number: int = 0
    seconds: float = 0

    def takes(self, number: int, time: Fraction | None) -> bool:
        return number >= self.number and not self.leaps(time)

    def leaps(self, time: Fraction | None) -> bool:
        """Times come back from JSON rounded, so a millisecond earlier still counts."""
        return time is not None and time < self.seconds - 0.001


class Loss(NamedTuple):
    """A stretch of a file that was not read as it was recorded. Both ends belong to it; None is not known.

    `missing` frames could not be decoded, and the file is `cut short` before the last ones. `damaged` frames were
    decoded, but parts of them may be wrong.
    """

    cause: Literal["missing", "damaged", "cut short"]
    first_frame: int
    last_frame: int | None
    start: Fraction | None = None
    end: Fraction | None = None

    def as_json(self) -> dict[str, Any]:
        start, end = (None if time is None else round(float(time), 6) for time in (self.start, self.end))
        return self._asdict() | {"start": start, "end": end}

    def __str__(self) -> str:
        if self.last_frame == self.first_frame:
            frames = f"frame {self.first_frame}"
        else:
            frames = f"frames {self.first_frame} to {self.last_frame or 'the end'}"
        when = "" if self.start is None else f" at {float(self.start):.2f} s"
        return f"{frames}{when} ({self.cause})"


def add_loss(lost: list[Loss], loss: Loss) -> None:
    """Append `loss`, or lengthen the last stretch if it continues that."""
    if lost and lost[-1].cause == loss.cause and lost[-1].last_frame == loss.first_frame - 1:
        lost[-1] = lost[-1]._replace(last_frame=loss.last_frame, end=loss.end)
    else:
        lost.append(loss)


@dataclass
class Source:
    """An open file. Frames are decoded as they are asked for.

    Attributes:
        kind: a `stack` has several frames that, unlike a video's, have no times and need not be related.
        dicom: the pydicom data set without its pixels, if the file is DICOM.
        nifti: the nibabel image, if the file is NIfTI.
        lost: grows as the frames are read. If it is not empty, a `MediaError` follows the last frame.
    """

    kind: Literal["still", "stack", "video"]
    frames: Generator[Frame, None, None]
    dicom: Any = None
    nifti: Any = None
    lost: list[Loss] = field(default_factory=list)
