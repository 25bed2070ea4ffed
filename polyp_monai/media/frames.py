"""What every reader returns."""

from collections.abc import Generator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np


class Frame(NamedTuple):
    pixels: np.ndarray
    """Upright uint8 (H, W, 3)."""
    number: int = 0
    """From 0."""
    time: Fraction | None = None
    """Seconds from the first frame, in a video."""


@dataclass
class Source:
    """An open file. Frames are decoded as they are asked for.

    Attributes:
        kind: a `stack` has several frames that, unlike a video's, have no times and need not be related.
        dicom: the pydicom data set without its pixels, if the file is DICOM.
        nifti: the nibabel image, if the file is NIfTI.
    """

    kind: Literal["still", "stack", "video"]
    frames: Generator[Frame, None, None]
    dicom: Any = None
    nifti: Any = None
