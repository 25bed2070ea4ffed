"""Splitting data without leaks."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from scipy.cluster.hierarchy import DisjointSet

from polyp_monai.data.checks import CheckedSample
from polyp_monai.errors import PolypError, UsageError

Entries = list[CheckedSample]


def _shuffled_groups(entries: Sequence[CheckedSample], seed: int) -> list[list[CheckedSample]]:
    """The entries that must stay together: a group, and copies of one image.

    The order depends on the seed and the pixels, not on file names or their order.
    """
    linked = DisjointSet(entry.image_hash for entry in entries)
    first_of_group: dict[str, str] = {}
    for entry in entries:
        if entry.sample.group:
            linked.merge(entry.image_hash, first_of_group.setdefault(entry.sample.group, entry.image_hash))
    groups = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.image_hash):
        groups[linked[entry.image_hash]].append(entry)
    return sorted(groups.values(), key=lambda group: hashlib.sha256(f"{seed}{group[0].image_hash}".encode()).digest())


def split_by_group(entries: Sequence[CheckedSample], fraction: float, seed: int) -> tuple[Entries, Entries]:
    """Hold out about `fraction`, in whole groups."""
    if not 0 <= fraction < 1:
        raise UsageError(f"val_fraction must be at least 0 and below 1, not {fraction}")
    drawn = _shuffled_groups(entries, seed)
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
    train = [entry for index, group in enumerate(drawn) if index not in held for entry in group]
    return train, [entry for index in sorted(held) for entry in drawn[index]]


def split_into_folds(entries: Sequence[CheckedSample], count: int, seed: int) -> list[Entries]:
    """`count` parts of about one size, in whole groups."""
    groups = _shuffled_groups(entries, seed)
    if len(groups) < count:
        raise PolypError(f"{count} folds need as many groups, and the data has {len(groups)}")
    folds: list[Entries] = [[] for _ in range(count)]
    for group in sorted(groups, key=len, reverse=True):
        min(folds, key=len).extend(group)
    return folds
