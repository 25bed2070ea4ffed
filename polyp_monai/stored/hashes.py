"""Which images a model and its ancestors trained on: a list of shortened hashes of their pixels, and no names."""

import re
from collections.abc import Iterable
from pathlib import Path

from polyp_monai.errors import PolypError
from polyp_monai.media.files import write_text

_FILE = "models/trained_on.txt"
_DIGITS = 16


def shorten(image_hash: str) -> str:
    return image_hash[:_DIGITS]


def read_hashes(root: Path) -> frozenset[str]:
    """The bundle's list, which is empty if it has none."""
    path = root / _FILE
    if not path.exists():
        return frozenset()
    hashes = path.read_text(encoding="ascii", errors="replace").split()
    if not all(re.fullmatch(f"[0-9a-f]{{{_DIGITS}}}", line) for line in hashes):
        raise PolypError(f"{path} is damaged, so the model's training images cannot be told. Restore the bundle.")
    return frozenset(hashes)


def write_hashes(root: Path, hashes: Iterable[str]) -> None:
    lines = sorted({f"{shorten(image_hash)}\n" for image_hash in hashes})
    write_text(root / _FILE, "".join(lines))
