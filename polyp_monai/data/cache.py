"""Training pairs, decoded once and kept in a bounded amount of memory."""

import multiprocessing
import os
import shutil
import threading
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from polyp_monai.data.box_prior import draw_box_prior
from polyp_monai.data.samples import Sample, read_sample
from polyp_monai.media.view import choose_view, resize

_FIRST_BLOCK = 2**24
_SHARE_OF_FREE = 0.25
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_SHARED_MEMORY = Path("/dev/shm")


def shrink_pair(frame: np.ndarray, label: np.ndarray, size: int, field_of_view: bool) -> tuple[np.ndarray, np.ndarray]:
    """Cut a frame and its label to the field of view, as squares of at most `size`. The label becomes 0 to 255."""
    view = choose_view(frame, field_of_view)
    label = view.crop(label)
    if label.dtype == bool:
        label = label * np.uint8(255)
    side = min(size, max(label.shape))
    return resize(view.crop(frame), side, side), resize(label, side, side)


def default_budget() -> int:
    """A quarter of the free memory, divided among this machine's training processes."""
    free = psutil.virtual_memory().available
    for limit_file in map(Path, _CONTAINER_LIMITS):
        limit = limit_file.read_text().strip() if limit_file.exists() else ""
        if limit.isdigit():
            free = min(free, int(limit))
    start_method = multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
    if start_method != "fork" and _SHARED_MEMORY.exists():
        free = min(free, shutil.disk_usage(_SHARED_MEMORY).free)
    return int(_SHARE_OF_FREE * free / int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


class PairCache:
    """Gives each sample's `shrink_pair`. Those beyond the budget are decoded again each time.

    The pixels lie in a few large tensors. PyTorch shares these with loader processes under every start method, where
    arrays would be copied into each of them in each epoch.

    Args:
        gigabytes: the budget; by default `default_budget`.
    """

    def __init__(self, size: int, field_of_view: bool, gigabytes: float | None = None) -> None:
        self.size = size
        self.field_of_view = field_of_view
        self.budget = default_budget() if gigabytes is None else int(gigabytes * 1e9)
        self.samples: list[Sample] = []
        self._blocks: list[torch.Tensor] = []
        self._filled = 0
        self._places: dict[Sample, tuple[int, int, int]] = {}
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None}

    @property
    def bytes(self) -> int:
        return sum(len(block) for block in self._blocks)

    def enrol(self, sample: Sample) -> int:
        """A number by which `pair` finds the sample. MONAI can collate a number, but not a `Sample`."""
        self.samples.append(sample)
        return len(self.samples) - 1

    def keep(self, sample: Sample, frame: np.ndarray, mask: np.ndarray) -> None:
        """Store a decoded sample if there is room. Several threads may call this."""
        pair = self._shrink(sample, frame, mask)
        length = sum(array.size for array in pair)
        with self._lock:
            if sample in self._places or not self._make_room(length):
                return
            self._places[sample] = (len(self._blocks) - 1, self._filled, len(pair[0]))
            self._filled += length
        for stored, array in zip(self._stored(sample), pair, strict=True):
            stored[:] = array

    def pair(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        sample = self.samples[number]
        return self._stored(sample) if sample in self._places else self._shrink(sample, *read_sample(sample))

    def _shrink(self, sample: Sample, frame: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        label = draw_box_prior(sample.boxes, *mask.shape) if sample.kind == "boxes" else mask
        return shrink_pair(frame, label, self.size, self.field_of_view)

    def _make_room(self, length: int) -> bool:
        if self._blocks and self._filled + length <= len(self._blocks[-1]):
            return True
        wanted = max(_FIRST_BLOCK, self.bytes // 4, length)
        granted = min(wanted, self.budget - self.bytes)
        if granted < length:
            return False
        self._blocks.append(torch.empty(granted, dtype=torch.uint8))
        self._filled = 0
        return True

    def _stored(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        block, start, side = self._places[sample]
        planes = self._blocks[block].numpy()[start : start + 4 * side**2]
        return planes[: 3 * side**2].reshape(side, side, 3), planes[3 * side**2 :].reshape(side, side)
