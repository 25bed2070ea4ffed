"""Still images in and out."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
import tifffile
from PIL import Image, ImageOps, UnidentifiedImageError

from polyp_monai.errors import MediaError
from polyp_monai.media.files import atomic
from polyp_monai.media.jpeg import decode_unended
from polyp_monai.media.pixels import MAX_PIXELS, check_size

# Pillow's other formats hold no photographs, or run other programs.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000", "AVIF", "PPM")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_BITS, _ORIENTATION = 258, 274  # TIFF and EXIF tags


def pil_pixels(image: Image.Image) -> np.ndarray:
    """Upright pixels: (H, W) for grey, else RGB or RGBA."""
    check_size(*image.size)
    if image.getexif().get(_ORIENTATION, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode not in ("1", "L", "RGB", "RGBA", "F") and not image.mode.startswith("I"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return np.asarray(image)


def is_still(path: Path) -> bool:
    """Whether the file starts as a still image does."""
    try:
        Image.open(path, formats=_FORMATS).close()
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):  # text can start as a BMP or a PPM does
        return _is_tiff(path)
    return True


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _TIFF_STARTS


def read_pages(path: Path) -> Iterator[np.ndarray]:
    """The upright pixels of each picture in a file, at their own bit depth. Most files hold one."""
    with path.open("rb") as file:  # given a path, Pillow 12 maps a raw TIFF into memory and turns it wrongly
        yield from _pages(path, file)


def _pages(path: Path, file: IO[bytes]) -> Iterator[np.ndarray]:
    try:
        image = Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        if not _is_tiff(path):
            raise MediaError("is not a still image of a known format, or is damaged") from None
        # Pillow rejects some codecs, and CVC-ClinicDB's colour TIFFs, which are tagged as grey.
        yield from _read_tiff(path)
        return
    except Image.DecompressionBombError:
        raise MediaError(f"is over the limit of {MAX_PIXELS:,} pixels a frame") from None
    with image:
        # The further pictures of a camera's JPEG (MPO) are previews.
        pages = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        check_size(*image.size, pages)
        if image.format == "TIFF" and _is_beyond_pillow(image):
            yield from _read_tiff(path)
        elif image.format == "JPEG":
            yield _read_jpeg(path, image)
        elif pages == 1 and image.mode in ("RGB", "RGBA") and ";16" in str(image.tile):
            yield _read_deep_colour(path)
        else:
            for index in range(pages):
                image.seek(index)
                yield pil_pixels(image)


def _read_jpeg(path: Path, image: Image.Image) -> np.ndarray:
    try:
        return pil_pixels(image)
    except OSError:
        return decode_unended(path.read_bytes(), lambda content: pil_pixels(Image.open(io.BytesIO(content))))


def _is_beyond_pillow(tiff: Any) -> bool:
    """Pillow scrambles or truncates deep colour, and knows more codecs than its builds can decode."""
    deep_colour = tiff.mode in ("RGB", "RGBA") and tiff.tag_v2[_BITS][0] > 8
    return deep_colour or tiff.info["compression"] in ("lzma", "webp", "zstd")


def _read_tiff(path: Path) -> Iterator[np.ndarray]:
    with tifffile.TiffFile(path) as tiff:
        if not tiff.pages:
            raise MediaError("is damaged or cut short")
        page: Any
        for page in tiff.pages:
            check_size(page.sizes["width"], page.sizes["height"], len(tiff.pages))
            if max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
                raise MediaError("is cut short")  # some codecs would fill in the rest
            pixels = np.moveaxis(page.asarray(), 0, -1) if page.axes.startswith("S") else page.asarray()
            if page.photometric == tifffile.PHOTOMETRIC.PALETTE:
                pixels = (page.colormap.T[pixels] >> 8).astype(np.uint8)
            yield _upright(pixels, page.tags.valueof(_ORIENTATION, 1))


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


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
