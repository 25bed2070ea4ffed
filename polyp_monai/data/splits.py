"""Checked training and validation data, split without leaks."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scipy.cluster.hierarchy import DisjointSet

from polyp_monai.data.checks import CheckedSample, check_data
from polyp_monai.data.samples import Sample
from polyp_monai.errors import PolypError, UsageError

logger = logging.getLogger(__name__)
_HELD_OUT = re.compile(r"(^|[/_ -])(test|testing|val|valid|validation)([_ -]?(data)?set)?($|[/_ -])", re.IGNORECASE)


def split_by_group(entries: Sequence[CheckedSample], fraction: float, seed: int) -> tuple[list[Sample], list[Sample]]:
    """Hold out about `fraction`. A group, and copies of one image, stay on one side.

    The draw depends on the seed and the pixels, not on file names or their order.
    """
    if not 0 <= fraction < 1:
        raise UsageError(f"val_fraction must be at least 0 and below 1, not {fraction}")
    linked = DisjointSet(entry.image_hash for entry in entries)
    first_of_group: dict[str, str] = {}
    for entry in entries:
        if entry.sample.group:
            linked.merge(entry.image_hash, first_of_group.setdefault(entry.sample.group, entry.image_hash))
    groups = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.image_hash):
        groups[linked[entry.image_hash]].append(entry)
    drawn = sorted(groups.values(), key=lambda group: hashlib.sha256(f"{seed}{group[0].image_hash}".encode()).digest())
    if fraction and len(drawn) < 2:
        raise PolypError("All images are in one group, so none can be held out. Give val_dir, or set val_fraction 0.")

    target, size = fraction * len(entries), 0
    held: set[int] = set()
    for index, group in enumerate(drawn):
        if size + len(group) / 2 <= target and len(held) + 1 < len(drawn):
            held.add(index)
            size += len(group)
    if fraction and not held:
        held.add(min(range(len(drawn)), key=lambda index: len(drawn[index])))
    train = [entry.sample for index, group in enumerate(drawn) if index not in held for entry in group]
    return train, [entry.sample for index in sorted(held) for entry in drawn[index]]


class TrainingData:
    """Checks the data as `polyp-monai check` does, refuses any problem, and splits it.

    Args:
        dataset_dir: a folder or a manifest.
        val_dir: separate validation data; without it, `val_fraction` of the groups is held out.
    """

    def __init__(self, dataset_dir: str | None, val_dir: str | None, val_fraction: float, seed: int) -> None:
        self.train: list[Sample] = []
        self.validation: list[Sample] = []
        self.fingerprint = ""
        if not dataset_dir:
            return
        report = check_data([str(dataset_dir), str(val_dir)] if val_dir else [str(dataset_dir)])
        if report.problems:
            count, listed = len(report.problems), "\n".join(report.problems[:10])
            raise PolypError(f"The data has {count} problem(s); `polyp-monai check` lists them all.\n{listed}")
        for note in report.notes[:10]:
            logger.warning(note)
        entries = [entry for entry in report.checked if entry.source == 0]
        _refuse_held_out_sets(Path(str(dataset_dir)), {entry.sample.subset for entry in entries})
        if not any(entry.coverage for entry in entries):
            raise PolypError(f"Every mask in {dataset_dir} is empty, so there is no polyp to learn from")
        self.fingerprint = report.fingerprint
        self.train, self.validation = split_by_group(entries, 0 if val_dir else val_fraction, seed)
        self.validation += [entry.sample for entry in report.checked if entry.source == 1]
        if shared := ({one.group for one in self.train} & {one.group for one in self.validation}) - {None}:
            raise PolypError(f"The group {shared.pop()!r} is in both the training and the validation data")

    def train_items(self) -> list[dict[str, Any]]:
        return as_items(self.train)

    def validation_items(self, with_polyp_free: bool) -> list[dict[str, Any]]:
        """`with_polyp_free` adds each frame again, marked for `MakePolypFreed`."""
        items = as_items(self.validation)
        return items + [{**item, "erase": seed} for seed, item in enumerate(items) if with_polyp_free]


def as_items(samples: Sequence[Sample]) -> list[dict[str, Any]]:
    """Samples as MONAI's dictionaries. The label of a polyp-free image is an empty string."""
    return [{"image": str(one.image), "label": str(one.mask or "")} for one in samples]


def _refuse_held_out_sets(source: Path, subsets: set[str]) -> None:
    held_out = {subset for subset in subsets if _HELD_OUT.search(subset)}
    if held_out and held_out != subsets:
        raise PolypError(
            f"{source} also holds {min(held_out)!r}, which looks like data that must not be trained on. "
            "Give the training part alone."
        )
