"""What every reader does with decoded pixels: limits, bit depth, channels and decoding errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from polyp_monai.errors import MediaError

MAX_PIXELS = 64_000_000
MAX_FRAMES = 2_000_000


def check_size(width: int, height: int, frames: int = 1) -> None:
    """Refuse an input from its header, before any pixel is decoded."""
    if width * height > MAX_PIXELS:
        raise MediaError(f"{width}x{height} pixels is over the limit of {MAX_PIXELS:,} a frame")
    if frames > MAX_FRAMES:
        raise MediaError(f"{frames:,} frames is over the limit of {MAX_FRAMES:,} a file")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises into a `MediaError` that names the file."""
    try:
        yield
    except MediaError as error:
        if str(error).startswith(f"{path}: "):
            raise
        raise type(error)(f"{path}: {error}") from None
    except Exception as error:  # on damaged input, decoders raise anything from SyntaxError to zlib.error
        raise MediaError(f"{path}: cannot be read ({error or type(error).__name__})") from error


def to_uint8(pixels: np.ndarray, bits: int | None = None) -> np.ndarray:
    """Scale to 8 bits. `bits` is the depth, if the file states how much of its 16 bits it uses."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == bool:
        return pixels.astype(np.uint8) * 255
    low, high = pixels.min(), pixels.max()
    if not 0 <= low <= high <= 65535:
        raise MediaError(f"pixel values from {low} to {high} are not those of a colour or grey picture")
    if bits and bits < 16 and high < 2**bits:
        gain = 255 / (2**bits - 1)
    else:
        gain = _gain(float(high), pixels.dtype.kind == "f")
    return np.rint(pixels * np.float32(gain)).astype(np.uint8)


def _gain(peak: float, floating: bool) -> float:
    """The factor that takes a picture of unknown depth to 8 bits.

    A peak in the upper half of a usual range means that range. Any other may be a dark picture of the next range or
    a bright one of an unusual range, so its result is interpolated: like peaks never give unlike pictures.
    """
    tops = (1, 255, 1023, 4095, 65535) if floating else (255, 1023, 4095, 65535)
    if peak <= tops[0]:
        return 255 / tops[0]
    peaks = [value for top in tops for value in (top / 2, top)]
    return float(np.interp(peak, peaks, [255 / 2, 255] * len(tops))) / peak


def to_rgb(pixels: np.ndarray, bits: int | None = None) -> np.ndarray:
    """Grey or colour, with or without alpha, to uint8 (H, W, 3). Alpha is dropped."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise MediaError(f"a frame has the shape (H, W) or (H, W, 3), not {pixels.shape}")
    channels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, axis=2)
    return np.ascontiguousarray(to_uint8(channels, bits))
