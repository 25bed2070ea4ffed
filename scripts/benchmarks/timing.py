"""Clocks, inputs and table rows."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from polyp_monai.media.sources import read_image
from polyp_monai.media.view import resize

COMMAND = Path(sys.executable).with_name("polyp-monai")


class Row(NamedTuple):
    case: str
    seconds: float
    reference: str
    reference_seconds: float

    def __str__(self) -> str:
        ours, theirs = (
            f"{s:.2f} s" if s >= 1 else f"{1000 * s:.1f} ms" for s in (self.seconds, self.reference_seconds)
        )
        return f"| {self.case} | {ours} | {self.reference} | {theirs} | {self.reference_seconds / self.seconds:.2f} |"


def once(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def typical(function: Callable[..., Any], inputs: list[Any]) -> float:
    """The median time over `inputs`, after two calls to warm up."""
    for item in inputs[:2]:
        function(item)
    return statistics.median(once(function, item) for item in inputs)


def average(function: Callable[..., Any], inputs: list[Any]) -> float:
    """The mean time over `inputs`, in the best of three passes."""
    return min(statistics.mean(once(function, item) for item in inputs) for _ in range(3))


def process(*words: Any) -> float:
    return once(lambda: subprocess.run([str(word) for word in words], check=True, capture_output=True))


def real_frames(data: Path, width: int, height: int, count: int = 20) -> list[np.ndarray]:
    return [
        resize(read_image(path), width, height) for path in sorted((data / "train/Kvasir/images").iterdir())[:count]
    ]


def mixed_frames(data: Path, width: int, height: int, count: int = 60) -> list[np.ndarray]:
    """Half of them with a polyp, and half without. They are unseen, since training frames raise few doubts."""
    centre = data / "polypgen/test"
    paths = []
    for pattern in ("C6/images/*.webp", "polyp-free/*/*.webp"):
        found = sorted(centre.glob(pattern))
        paths += [found[at] for at in np.linspace(0, len(found) - 1, count // 2).astype(int)]
    return [resize(read_image(path), width, height) for path in paths]
