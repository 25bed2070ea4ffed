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


def read_pair(image: str | Path, mask: str | Path | None) -> tuple[np.ndarray, np.ndarray]:
    """`read_sample` for an image file and a mask file."""
    return read_sample(Sample(Path(image), Path(mask) if mask else None, ""))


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
    _find_duplicates(report)
    return report


def _inspect(source: int, sample: Sample, on_decoded: OnDecoded | None) -> CheckedSample | str:
    try:
        frame, mask = read_sample(sample)
    except MediaError as error:
        return str(error)
    image_hash, mask_hash = (hashlib.sha256(array.data).hexdigest() for array in (frame, np.packbits(mask)))
    if sample.kind == "boxes":
        mask_hash = f"boxes {mask_hash}"
    coverage = np.count_nonzero(mask) / mask.size
    if on_decoded:
        on_decoded(sample, frame, mask)
    return CheckedSample(sample, source, image_hash, mask_hash, coverage)


def _find_duplicates(report: CheckReport) -> None:
    copies = defaultdict(list)
    for entry in report.checked:
        copies[entry.image_hash].append(entry)
    for first, *others in copies.values():
        for other in others:
            if (other.source, other.sample.subset) == (first.source, first.sample.subset):
                report.notes.append(f"{other.sample.image}: duplicate of {first.sample.image}")
            else:
                report.problems.append(f"{other.sample.image}: duplicate of {first.sample.image} in another split")
