"""The one reader: any supported file as a stream of RGB frames."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from polyp_monai.errors import MediaError
from polyp_monai.media.pixels import reading, to_rgb
from polyp_monai.media.stills import read_pages


def read_image(path: str | Path) -> np.ndarray:
    """The one frame in a file, as uint8 (H, W, 3)."""
    with reading(Path(path)):
        return to_rgb(next(read_pages(Path(path))))
