"""A run's data: checked, split, and listed as MONAI's items."""

import csv
import logging
import re
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from monai.data import Dataset

from polyp_monai.data.cache import PairCache
from polyp_monai.data.checks import CheckedSample, CheckReport, OnDecoded, check_data
from polyp_monai.data.samples import Sample
from polyp_monai.data.splits import Entries, split_by_group, split_into_folds
from polyp_monai.errors import PolypError, UsageError
from polyp_monai.media.spreadsheets import write_csv

logger = logging.getLogger(__name__)
_HELD_OUT = re.compile(r"(^|[/_ -])(test|testing|val|valid|validation)([_ -]?(data)?set)?($|[/_ -])", re.IGNORECASE)


class TrainingData:
    """Checks the data as `polyp-monai check` does, refuses any problem, and splits it.

    Data that has splits of its own keeps them: its test part is left alone, and its validation part validates.

    Args:
        dataset_dir: a folder, a manifest or an export.
        val_dir: separate validation data; without any, `val_fraction` of the groups is held out.
        cache: gets each image as it is checked, so that none is decoded twice.
        fold: in cross-validation, which part of how many is kept from both training and validation, as (2, 5).
        output_dir: a run that resumes there keeps the split that it began with.

    Attributes:
        held_out: that fold.
    """

    def __init__(
        self,
        dataset_dir: str | None,
        val_dir: str | None,
        val_fraction: float,
        seed: int,
        cache: PairCache,
        fold: Sequence[int] | None = None,
        output_dir: str | None = None,
    ) -> None:
        self.cache = cache
        self.train: Entries = []
        self.validation: Entries = []
        self.held_out: Entries = []
        self.fingerprint = ""
        self._listed: dict[int, CheckedSample] = {}
        if not dataset_dir:
            return
        report = _checked([str(source) for source in (dataset_dir, val_dir) if source], self._keep)
        self.fingerprint = report.fingerprint
        own = [entry for entry in report.checked if entry.source == 0]
        entries = _trainable(str(dataset_dir), own)
        given = [entry for entry in own if entry.sample.split == "validation"]
        if val_dir:
            given = _validating([entry for entry in report.checked if entry.source == 1])
        if fold:
            entries = self._hold_out_fold(entries, fold, seed)
        earlier = _earlier_split(Path(str(output_dir)), entries)
        self.train, drawn = earlier or split_by_group(entries, 0 if given else val_fraction, seed)
        self.validation = drawn + given
        if group := _shared_group(self.train, given):
            raise PolypError(f"The group {group!r} is in both the training and the validation data")
        if group := _shared_group(self.train, [entry for entry in own if entry.sample.split == "test"]):
            logger.warning("The group %r is in both the training and the test data, which flatters the test", group)

    def train_items(self, outlined: bool = False) -> list[dict[str, Any]]:
        """`outlined` leaves out the frames without a polyp's mask."""
        return self._items(self.train, outlined)

    def polyp_free_pairs(self) -> Dataset:
        """The real polyp-free training frames, as the cache gives them."""
        numbers = [self.cache.enrol(entry.sample) for entry in self.train if not entry.coverage]
        return Dataset(numbers, self.cache.pair)

    def validation_items(self, with_polyp_free: bool, outlined: bool = False) -> list[dict[str, Any]]:
        """`with_polyp_free` adds each frame with a polyp again, marked for `MakePolypFreed`, if real ones are few."""
        items = [item | {"erase": 0} for item in self._items(self.validation, outlined)]
        with_polyp = [item for item in items if item["kind"] != "polyp-free"]
        if with_polyp_free and len(items) - len(with_polyp) < len(with_polyp) / 4:
            items += [item | {"erase": seed} for seed, item in enumerate(with_polyp, 1)]
        return items

    def adopt(self, train_items: Sequence[dict[str, Any]], validation_items: Sequence[dict[str, Any]]) -> None:
        """Describe what the data sets really hold, since a config can give them lists of its own."""
        train, validation = self._entries_of(train_items), self._entries_of(validation_items)
        if (train, validation) != (self.train, self.validation):
            self.train, self.validation = train, validation
            self.fingerprint = CheckReport(train + validation).fingerprint

    def _entries_of(self, items: Sequence[dict[str, Any]]) -> Entries:
        entries = [self._listed[item["sample"]] for item in items if "sample" in item and not item.get("erase")]
        rows = []
        for item in items:
            if "sample" not in item:
                mask = Path(item["label"]).absolute() if item["label"] else "none"
                rows.append({"image": str(Path(item["image"]).absolute()), "mask": str(mask)})
        if rows:
            with tempfile.TemporaryDirectory() as scratch:
                write_csv(manifest := Path(scratch) / "items.csv", ("image", "mask"), rows)
                entries += _checked([str(manifest)]).checked
        return entries

    def _items(self, entries: Entries, outlined: bool) -> list[dict[str, Any]]:
        items = [self._item(entry) for entry in entries]
        return [item for item in items if not outlined or item["kind"] not in ("polyp-free", "boxes")]

    def _item(self, entry: CheckedSample) -> dict[str, Any]:
        sample = entry.sample
        number = self.cache.enrol(sample)
        self._listed[number] = entry
        return {
            "image": str(sample.image),
            "label": str(sample.mask or ""),
            "kind": sample.kind if entry.coverage else "polyp-free",
            "group": sample.group or "",
            "sample": number,
        }

    def _keep(self, sample: Sample, frame: np.ndarray, mask: np.ndarray) -> None:
        if sample.split != "test":
            self.cache.keep(sample, frame, mask)

    def _hold_out_fold(self, entries: Entries, fold: Sequence[int], seed: int) -> Entries:
        if len(fold) != 2 or not 1 <= fold[0] <= fold[1]:
            raise UsageError(f"fold must be a number and the count of folds, such as [2, 5], not {fold}")
        folds = split_into_folds(entries, fold[1], seed)
        self.held_out = folds.pop(fold[0] - 1)
        return [entry for others in folds for entry in others]


def _checked(sources: list[str], on_decoded: OnDecoded | None = None) -> CheckReport:
    report = check_data(sources, on_decoded)
    if report.problems:
        listed = "\n".join(report.problems[:10])
        raise PolypError(
            f"The data has {len(report.problems)} problem(s); `polyp-monai check` lists them all.\n{listed}"
        )
    for note in report.notes[:10]:
        logger.warning(note)
    return report


def _trainable(source: str, entries: Entries) -> Entries:
    trainable = [entry for entry in entries if entry.sample.split in (None, "train")]
    if not trainable:
        raise PolypError(f"{source} holds only validation or test data, which must not be trained on")
    subsets = {entry.sample.subset for entry in trainable if entry.sample.split is None}
    suspect = {subset for subset in subsets if _HELD_OUT.search(subset)}
    if suspect and suspect != {entry.sample.subset for entry in trainable}:
        raise PolypError(
            f"{source} also holds {min(suspect)!r}, which looks like data that must not be trained on. "
            "Give the training part alone."
        )
    if not any(entry.coverage for entry in trainable):
        raise PolypError(f"Every mask in {source} is empty, so there is no polyp to learn from")
    return trainable


def _earlier_split(run: Path, entries: Entries) -> tuple[Entries, Entries] | None:
    """The sides that `split.csv` gives these entries, in its order, if the run has begun and lists them all.

    Drawing again could differ, since the fingerprint of the data does not cover its groups.
    """
    if not ((run / "checkpoint.pt").exists() and (run / "split.csv").exists()):
        return None
    unplaced = defaultdict(list)
    for entry in entries:
        unplaced[str(entry.sample.image.resolve())].append(entry)
    sides: dict[str, Entries] = defaultdict(list)
    with (run / "split.csv").open(encoding="utf-8-sig", errors="replace", newline="") as file:
        for row in csv.DictReader(file):
            if copies := unplaced.get(row.get("image", "")):
                sides[row["split"]].append(copies.pop(0))
    whole = len(sides["train"]) + len(sides["validation"]) == len(entries)
    return (sides["train"], sides["validation"]) if whole else None


def _validating(entries: Entries) -> Entries:
    """What `val_dir` offers: its own validation part if it has one, else all of it."""
    return [entry for entry in entries if entry.sample.split == "validation"] or entries


def _shared_group(train: Entries, others: Entries) -> str | None:
    shared = {entry.sample.group for entry in train} & {entry.sample.group for entry in others}
    return min((group for group in shared if group), default=None)
