"""From a DICOM file's Pixel Data to pictures.

pydicom decodes what is not compressed, and RLE. Its JPEG plug-ins either apply the header's colour space and plane
order on top of the decoder's own, or are under the GPL, so those codings go to Pillow and imagecodecs directly.
"""

import bisect
import io
import itertools
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
import pydicom
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import apply_color_lut, as_pixel_options, convert_color_space, get_decoder, iter_pixels

from polyp_monai.errors import MediaError
from polyp_monai.media.jpeg import END_MARKER, decode_unended
from polyp_monai.media.pixels import to_rgb

_PIXEL_DATA = b"\xe0\x7f\x10\x00"
_ITEM = b"\xfe\xff\x00\xe0"
_PICTURE_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP")
_LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)

Fragment = tuple[int, int]
"""Where its bytes start in the file, and how many they are."""


def coded_pictures(path: Path, offset: int, header: Dataset, count: int) -> Iterator[Callable[[], np.ndarray]]:
    """For each frame that the file holds, a function that decodes it to uint8 (H, W, 3).

    Args:
        offset: where the header ends.
    """
    syntax = header.file_meta.get("TransferSyntaxUID")
    if not syntax or not syntax.is_transfer_syntax:
        raise MediaError("names no transfer syntax of the standard's")
    if not syntax.is_encapsulated:
        # pydicom streams frames from a file, but must inflate a deflated one whole.
        with suppress(ValueError):  # the data has ended
            for pixels in iter_pixels(pydicom.dcmread(path) if syntax.is_deflated else path):
                yield partial(_as_rgb, pixels, header)
        return
    with path.open("rb") as file:
        for fragments in _by_frame(file, _fragments(file, offset), count):
            yield partial(_decode, b"".join(_read(file, *fragment) for fragment in fragments), header)


def _fragments(file: IO[bytes], offset: int) -> list[Fragment]:
    """The fragments that are there, even if the file is cut short."""
    if _read(file, offset, 4) != _PIXEL_DATA:
        raise MediaError("has no pixel data; it may be cut short")
    size, position, found = file.seek(0, io.SEEK_END), offset + 12, []
    while len(start := _read(file, position, 8)) == 8 and start.startswith(_ITEM):
        length = min(struct.unpack("<L", start[4:])[0], size - position - 8)
        found.append((position + 8, length))
        position += 8 + length
    return found[1:]  # the first is the offset table


def _read(file: IO[bytes], position: int, length: int) -> bytes:
    file.seek(position)
    return file.read(length)


def _by_frame(file: IO[bytes], fragments: list[Fragment], count: int) -> list[list[Fragment]]:
    """A frame may span fragments. Then the next starts where a picture does."""
    if count == 1:
        return [fragments]
    starts = [_read(file, position, 6).startswith(_PICTURE_STARTS) for position, _ in fragments]
    if not any(starts) or (len(fragments) <= count and sum(starts) > len(fragments) / 2):
        return [[fragment] for fragment in fragments]
    frames: list[list[Fragment]] = []
    for fragment, is_start in zip(fragments, starts, strict=True):
        if is_start or not frames:
            frames.append([])
        frames[-1].append(fragment)
    return frames


def _decode(content: bytes, header: Dataset) -> np.ndarray:
    syntax = header.file_meta.TransferSyntaxUID
    if syntax == uid.RLELossless:
        options = as_pixel_options(header, number_of_frames=1, extended_offsets=None)
        return _as_rgb(get_decoder(syntax).as_array(encapsulate([content]), **options)[0], header)
    if syntax in uid.JPEGTransferSyntaxes:
        decode = partial(_decode_jpeg, header=header)
        pixels = decode(content) if END_MARKER in content[-8:] else decode_unended(content, decode)
    elif syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(content)
    elif syntax in uid.JPEG2000TransferSyntaxes:
        pixels = imagecodecs.jpeg2k_decode(content)
    else:
        raise MediaError(f"is coded as {syntax.name}, for which there is no decoder")
    _check_shape(pixels.shape[1], pixels.shape[0], header)
    if syntax not in _LOSSY_JPEG and header.PhotometricInterpretation in ("YBR_FULL", "YBR_FULL_422"):
        pixels = convert_color_space(pixels, "YBR_FULL", "RGB")
    return _as_rgb(pixels, header)


def _check_shape(width: int, height: int, header: Dataset) -> None:
    if (width, height) != (header.Columns, header.Rows):
        raise MediaError(f"holds a picture of {width}x{height} pixels, but states {header.Columns}x{header.Rows}")


def _decode_jpeg(content: bytes, header: Dataset) -> np.ndarray:
    """A lossy picture as RGB or grey, and a lossless one as it is stored."""
    lossy = header.file_meta.TransferSyntaxUID in _LOSSY_JPEG
    if not lossy or header.BitsStored > 8:
        space = "RGB" if header.SamplesPerPixel == 3 and not lossy else None
        return imagecodecs.jpeg8_decode(content, colorspace=space, outcolorspace=space)
    image: Any = Image.open(io.BytesIO(content), formats=["JPEG"])
    _check_shape(image.width, image.height, header)
    # The decoder follows what the stream says of its colours. Only if that is nothing does the header decide.
    subsampled = len({layer[1:3] for layer in image.layer}) > 1
    stated = subsampled or "jfif" in image.info or "adobe_transform" in image.info
    if header.PhotometricInterpretation == "RGB" and not stated:
        return imagecodecs.jpeg8_decode(content, colorspace="RGB", outcolorspace="RGB")
    return np.asarray(image)


def _as_rgb(pixels: np.ndarray, header: Dataset) -> np.ndarray:
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return to_rgb(apply_color_lut(pixels, header))
    rgb = to_rgb(pixels, header.get("BitsStored"))
    return 255 - rgb if header.PhotometricInterpretation == "MONOCHROME1" else rgb


@contextmanager
def open_video_stream(path: Path, offset: int) -> Iterator[IO[bytes]]:
    """The fragments of an MPEG instance, joined, are an ordinary video file."""
    with path.open("rb") as file:
        yield io.BufferedReader(_Joined(file, _fragments(file, offset)))


class _Joined(io.RawIOBase):
    """Fragments as one file, read in place."""

    def __init__(self, file: IO[bytes], fragments: list[Fragment]) -> None:
        self._file, self._fragments = file, fragments
        self._starts = list(itertools.accumulate((length for _, length in fragments), initial=0))
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._starts[-1])[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        index = bisect.bisect_right(self._starts, self._position) - 1
        if index == len(self._fragments):
            return 0
        position, length = self._fragments[index]
        within = self._position - self._starts[index]
        piece = _read(self._file, position + within, min(length - within, len(buffer)))
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)
