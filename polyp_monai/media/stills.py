"""PNG, JPEG, TIFF, BMP and WebP."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image, ImageOps, UnidentifiedImageError

from polyp_monai.errors import MediaError
from polyp_monai.media.files import atomic
from polyp_monai.media.pixels import MAX_PIXELS, check_size

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
_BITS, _ORIENTATION, _PLANAR = 258, 274, 284  # TIFF and EXIF tags


def pil_pixels(image: Image.Image) -> np.ndarray:
    """Upright pixels: (H, W) for grey, else RGB or RGBA."""
    check_size(*image.size)
    if image.getexif().get(_ORIENTATION, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode not in ("1", "L", "RGB", "RGBA", "F") and not image.mode.startswith("I"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return np.asarray(image)


def read_pages(path: Path) -> Iterator[np.ndarray]:
    """The upright pixels of each picture in a file, at their own bit depth. Most files hold one."""
    try:
        image = Image.open(path, formats=_FORMATS)
    except UnidentifiedImageError:
        with path.open("rb") as file:
            if file.read(2) not in (b"II", b"MM"):
                raise MediaError("is not a PNG, JPEG, TIFF, BMP or WebP image, or is damaged") from None
        # CVC-ClinicDB's colour TIFFs are tagged as grey, which Pillow rejects.
        yield from _read_tiff(path)
        return
    except Image.DecompressionBombError:
        raise MediaError(f"is over the limit of {MAX_PIXELS:,} pixels a frame") from None
    with image:
        # The further pictures of a camera's JPEG (MPO) are previews.
        pages = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        check_size(*image.size, pages)
        tags = getattr(image, "tag_v2", {})
        if tags.get(_PLANAR) == 2 and tags[_BITS][0] > 8:  # Pillow and OpenCV both scramble these
            yield from _read_tiff(path)
            return
        if pages == 1 and image.mode in ("RGB", "RGBA") and ";16" in str(image.tile):
            yield _read_deep_colour(path)
            return
        for index in range(pages):
            image.seek(index)
            yield pil_pixels(image)


def _read_tiff(path: Path) -> Iterator[np.ndarray]:
    with tifffile.TiffFile(path) as tiff:
        if not tiff.pages:
            raise MediaError("is damaged or cut short")
        for page in tiff.pages:
            check_size(page.sizes["width"], page.sizes["height"], len(tiff.pages))
            yield np.moveaxis(page.asarray(), 0, -1) if page.axes.startswith("S") else page.asarray()


def _read_deep_colour(path: Path) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour, which would turn 10-bit video stills black."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if pixels is None:
        raise MediaError("is damaged or cut short")
    return pixels[..., ::-1]


def encode(pixels: np.ndarray, extension: str, quality: int = 85) -> bytes:
    """A uint8 grey or RGB array as the bytes of a `.png` or `.jpg` file. A boolean mask becomes 0 and 255."""
    if pixels.dtype == bool:
        pixels = pixels.view(np.uint8) * 255
    stored = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if extension == ".jpg" else []
    return cv2.imencode(extension, stored, options)[1].tobytes()


def write_still(path: Path, pixels: np.ndarray) -> None:
    with atomic(path) as partial:
        partial.write_bytes(encode(pixels, path.suffix))
