"""Reading masks as annotation tools save them."""

from pathlib import Path

import cv2
import numpy as np
import tifffile

from polyp_monai.errors import MediaError
from polyp_monai.media.files import NIFTI_SUFFIXES, suffix
from polyp_monai.media.pixels import check_size, reading
from polyp_monai.media.stills import read_pages

_ADVICE = "Save it with a black background and every polyp in one value."
_COLOUR_MAPS = ("VIRIDIS", "PLASMA", "CIVIDIS", "JET", "TURBO", "PARULA")
_MAP_ENDS = [
    cv2.applyColorMap(np.array([0, 255], np.uint8), getattr(cv2, f"COLORMAP_{name}"))[:, 0, ::-1].astype(np.int16)
    for name in _COLOUR_MAPS
]
"""The RGB colours that 0 and 1 become when a plotting library saves a mask, unless 0 is nearly black."""
_BRIGHT_RIM = 0.5
"""In 3,915 public masks, polyps cover at most a third of the frame's edge."""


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
        stored = _stored_values(path) if suffix(path) in (".tif", ".tiff") else None
        return plane if stored is None else stored
    return np.asarray(volume).reshape(volume.shape[:2]).T  # both formats index (x, y)


def _stored_values(path: Path) -> np.ndarray | None:
    """tifffile and ImageJ tag a binary mask "white is zero", so viewers show the inverse of what was saved."""
    with path.open("rb") as file:
        if file.read(2) not in (b"II", b"MM"):
            return None
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        holds_an_array = tiff.is_shaped or tiff.is_imagej or tiff.is_ome or "tifffile" in page.software
        if holds_an_array and page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
            return page.asarray()
    return None


def _check_plane(shape: tuple[int, ...]) -> None:
    if len(shape) < 2 or any(length != 1 for length in shape[2:]):
        raise MediaError(f"has the shape {tuple(map(int, shape))}, not that of one 2D mask")
    check_size(int(shape[0]), int(shape[1]))


def binarize(pixels: np.ndarray) -> np.ndarray:
    """Mark what is above half the brightest value, in any colour. For 0/255 that is the papers' `grey > 128`."""
    if pixels.dtype.kind not in "buif" or not pixels.size:
        raise MediaError(f"holds no numbers that could be a mask. {_ADVICE}")
    if pixels.dtype == bool:
        pixels = (pixels.view(np.uint8) > 0).astype(np.uint8)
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
    if mask.all() and (pixels == pixels[0, 0]).all():
        raise MediaError(f"is one colour all over, and not black, so it may be empty or all polyp. {_ADVICE}")
    if rim.mean() > _BRIGHT_RIM:
        raise MediaError(f"has a bright background, so it may be inverted. {_ADVICE}")
    return np.ascontiguousarray(mask)


def _brightness(pixels: np.ndarray) -> np.ndarray:
    """The strongest channel, so that pure red or green counts in full. Transparent pixels are background."""
    if pixels.shape[2] < 3:  # grey, perhaps with alpha
        pixels = pixels[..., [0, 0, 0, 1][: pixels.shape[2] + 2]]
    level = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    if pixels.shape[2] == 4 and (alpha := pixels[..., 3]).min() < alpha.max():
        return np.where(alpha > alpha.max() / 2, level, 0) if level[alpha > 0].any() else alpha
    if pixels.shape[2] == 4 and (pixels == (*pixels[0, 0, :3], 0)).all():  # a layer on which nothing was painted
        return np.zeros_like(level)
    mapped = _undo_colour_map(pixels[..., :3]) if pixels.dtype == np.uint8 else None
    return level if mapped is None else mapped


def _undo_colour_map(colours: np.ndarray) -> np.ndarray | None:
    """0 to 255 from one end of a colour map to the other, if nearly every pixel has the colour of an end."""
    step = max(1, min(colours.shape[:2]) // 32)
    few = colours[::step, ::step].reshape(-1, 1, 3)
    if (few == few[..., :1]).all():
        return None
    if few.max() < 16 and (colours == colours[0, 0]).all():  # an empty mask in a map that starts near black
        return np.zeros(colours.shape[:2], np.uint8)
    for ends in _MAP_ENDS:
        distances = np.abs(few - ends).max(axis=2)
        if (distances[:, 0] <= 2).any() and (distances.min(axis=1) <= 24).mean() > 0.8:
            low, high = (np.abs(colours - end).max(axis=2) for end in ends)
            middling = np.where(low < high, 127, 129)
            return np.select([low <= 24, high <= 24], [0, 255], middling).astype(np.uint8)
    return None
