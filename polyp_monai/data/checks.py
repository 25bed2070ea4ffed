"""Checking a data set before it is trusted."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from polyp_monai.data.pairing import find_samples
from polyp_monai.data.samples import Sample, read_sample
from polyp_monai.errors import MediaError
from polyp_monai.parallel import thread_map

OnDecoded = Callable[[Sample, np.ndarray, np.ndarray], object]


@dataclass(frozen=True)
class CheckedSample:
    """A sample that reads well, with hashes of its decoded pixels and the share of it that is polyp."""

    sample: Sample
    source: int
    """Which of the checked folders or manifests it came from."""
    image_hash: str
    mask_hash: str
    coverage: float


@dataclass
class CheckReport:
    """`problems` make a data set unusable as it is; `notes` deserve a look."""

    checked: list[CheckedSample] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def fingerprint(self) -> str:
        """A hash of the pixels and the labels, whatever the files are called."""
        pairs = sorted(f"{entry.source}{entry.image_hash}{entry.mask_hash}" for entry in self.checked)
        return hashlib.sha256("".join(pairs).encode()).hexdigest()[:32]


def image_hash(frame: np.ndarray) -> str:
    """The same for the same decoded pixels, whatever the file."""
    return hashlib.sha256(np.ascontiguousarray(frame).data).hexdigest()


def check_data(sources: Sequence[str | Path], on_decoded: OnDecoded | None = None) -> CheckReport:
    """Decode every sample in these folders or files. Each of them, and each set within, counts as a split.

    `on_decoded(sample, frame, mask)` is called for each sound sample, from several threads and in no fixed order.
    """
    report = CheckReport()
    listings = [find_samples(source) for source in sources]
    report.problems += [problem for listing in listings for problem in listing.problems]
    report.notes += [note for listing in listings for note in listing.notes]
    samples = [(index, sample) for index, listing in enumerate(listings) for sample in listing.samples]
    for outcome in thread_map(lambda numbered: _inspect(*numbered, on_decoded), samples):
        if isinstance(outcome, str):
            report.problems.append(outcome)
            continue
        report.checked.append(outcome)
        if outcome.coverage > 0.95:
            report.notes.append(f"{outcome.sample.mask}: the mask covers {outcome.coverage:.0%} of the image")
        elif 0 < outcome.coverage < 1e-4:
            report.notes.append(f"{outcome.sample.mask}: the mask marks only a few pixels")
    if empty := [entry.sample.mask for entry in report.checked if entry.sample.mask and not entry.coverage]:
        report.notes.append(f"{len(empty)} empty mask(s) count as polyp-free, such as {', '.join(map(str, empty[:3]))}")
    overlapping = {(index, subset) for index, listing in enumerate(listings) for subset in listing.overlapping}
    _find_duplicates(report, overlapping)
    _find_shared_groups(report, overlapping)
    return report


def _inspect(source: int, sample: Sample, on_decoded: OnDecoded | None) -> CheckedSample | str:
    try:
        frame, mask = read_sample(sample)
    except MediaError as error:
        return str(error)
    frame_hash = image_hash(frame)
    mask_hash = hashlib.sha256(np.packbits(mask).data).hexdigest()
    if sample.kind == "boxes":
        mask_hash = f"boxes {mask_hash}"
    coverage = np.count_nonzero(mask) / mask.size
    if on_decoded:
        on_decoded(sample, frame, mask)
    return CheckedSample(sample, source, frame_hash, mask_hash, coverage)


def _find_duplicates(report: CheckReport, overlapping: set[tuple[int, str]]) -> None:
    copies = defaultdict(list)
    for entry in report.checked:
        copies[entry.image_hash].append(entry)
    for first, *others in copies.values():
        for other in others:
            sets = {(entry.source, entry.sample.subset) for entry in (first, other)}
            same_split = (other.source, other.sample.split) == (first.source, first.sample.split)
            if same_split and (len(sets) == 1 or sets <= overlapping):
                differently = "" if other.mask_hash == first.mask_hash else ", with another label"
                report.notes.append(f"{other.sample.image}: duplicate of {first.sample.image}{differently}")
            else:
                report.problems.append(f"{other.sample.image}: duplicate of {first.sample.image} in another split")


def _find_shared_groups(report: CheckReport, overlapping: set[tuple[int, str]]) -> None:
    """A patient on both sides of a split flatters the model. Two sources may number their patients alike, though."""
    sides: dict[str, dict[tuple[int, str | None], Sample]] = defaultdict(dict)
    for entry in report.checked:
        if entry.sample.group:
            sides[entry.sample.group].setdefault((entry.source, entry.sample.split), entry.sample)
    published, across = [], []
    for group, found in sides.items():
        for source in {source for source, _ in found}:
            named = [sample for (other, split), sample in found.items() if other == source and split]
            if len(named) > 1 and (source, named[0].subset) in overlapping:
                published.append(group)
            elif len(named) > 1:
                places = " and ".join(f"{sample.split} ({sample.image})" for sample in named)
                report.problems.append(f"The group {group!r} is in {places}. Keep each group within one split.")
        if len({source for source, _ in found}) > 1:
            across.append(group)
    for groups, where in ((published, "several of the published splits"), (across, "several of the given sources")):
        if groups:
            report.notes.append(f"{len(groups)} group(s) are in {where}, such as {', '.join(groups[:3])}")
