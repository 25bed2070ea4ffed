"""Reading masks as annotation tools save them."""

from pathlib import Path

import cv2
import numpy as np

from polyp_monai.errors import MediaError
from polyp_monai.media.files import NIFTI_SUFFIXES, suffix
from polyp_monai.media.pixels import check_size, reading
from polyp_monai.media.stills import read_pages

_ADVICE = "Save it with a black background and every polyp in one value."


def read_mask(path: str | Path) -> np.ndarray:
    """A boolean (H, W) mask. A file that could mean several things raises `MediaError`."""
    path = Path(path)
    with reading(path):
        return binarize(read_plane(path))


def read_plane(path: Path) -> np.ndarray:
    """The one picture in a still, NIfTI or NRRD file: (H, W), with a channel axis if it has colour."""
    if suffix(path) in NIFTI_SUFFIXES:
        import nibabel

        volume = nibabel.load(path).dataobj  # type: ignore[attr-defined]
        _check_plane(volume.shape)
    elif suffix(path) == ".nrrd":
        import nrrd

        _check_plane(tuple(nrrd.read_header(str(path))["sizes"]))
        volume = nrrd.read(str(path))[0]
    else:
        pages = read_pages(path)
        plane = next(pages)
        if next(pages, None) is not None:
            raise MediaError("holds several pictures, not one mask")
        return plane
    return np.asarray(volume).reshape(volume.shape[:2]).T  # both formats index (x, y)


def _check_plane(shape: tuple[int, ...]) -> None:
    if len(shape) < 2 or any(length != 1 for length in shape[2:]):
        raise MediaError(f"has the shape {tuple(map(int, shape))}, not that of one 2D mask")
    check_size(int(shape[0]), int(shape[1]))


def binarize(pixels: np.ndarray) -> np.ndarray:
    """Mark what is above half the brightest value, in any colour. For 0/255 that is the papers' `grey > 128`."""
    if pixels.dtype == bool:
        return pixels.astype(np.uint8) > 0
    level = _brightness(pixels) if pixels.ndim == 3 else pixels
    peak = float(level.max())
    if not 0 <= float(level.min()) <= peak < np.inf:
        raise MediaError(f"holds negative or undefined values. {_ADVICE}")
    mask = level > peak * 128 / 255
    # Halos and soft edges are thin. A patch of middling values is another class, or a photograph.
    middling = ((level > peak * 0.2) & (level < peak * 0.75)).astype(np.uint8)
    # Class numbers: 0, 1 and 2, or 1 for polyp with 255 for "ignore".
    lesser = level[(level > 0) & (level < peak)]
    numbered = peak > 1 and lesser.size > 0 and (peak < 32 or (lesser.size > 100 and lesser.max() == 1))
    if numbered or cv2.erode(middling, np.ones((7, 7), np.uint8)).any():
        raise MediaError(f"has several values up to {peak:g}, so it is unclear which mean polyp. {_ADVICE}")
    rim = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    if rim.mean() > 0.9 and (pixels != pixels[0, 0]).any():
        raise MediaError(f"has a bright background, so it may be inverted. {_ADVICE}")
    return np.ascontiguousarray(mask)


def _brightness(pixels: np.ndarray) -> np.ndarray:
    """The strongest channel, so that pure red or green counts in full. Transparent pixels are background."""
    level = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    if pixels.shape[2] == 4 and (alpha := pixels[..., 3]).min() < alpha.max():
        return np.where(alpha > alpha.max() / 2, level, 0) if level[alpha > 0].any() else alpha
    return level
