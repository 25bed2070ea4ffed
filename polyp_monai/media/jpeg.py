"""Telling a JPEG that lacks only its end marker from one that is cut short."""

from collections.abc import Callable

import numpy as np

from polyp_monai.errors import MediaError

END_MARKER = b"\xff\xd9"
_NOISE = bytes(range(37, 250, 3))
# With each restart marker, so that a decoder which waits for one takes the noise too.
_FILLER = _NOISE + b"".join(bytes([0xFF, marker]) + _NOISE for marker in range(0xD0, 0xD8))


def decode_unended(content: bytes, decode: Callable[[bytes], np.ndarray]) -> np.ndarray:
    """Given an end marker, decoders paint whatever is missing. A picture is whole if what follows changes nothing."""
    pixels = decode(content + END_MARKER)
    if not np.array_equal(pixels, decode(content + _FILLER + END_MARKER)):
        raise MediaError("is cut short")
    return pixels
