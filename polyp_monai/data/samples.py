"""A labelled image, and a list of them with whatever did not fit."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Sample:
    """An image and its mask.

    Attributes:
        mask: none for an image that is declared polyp-free.
        subset: the set it belongs to, such as `Kvasir`; evaluation gives each a table row.
        group: the patient or video it comes from, if known; a split never separates a group.
    """

    image: Path
    mask: Path | None
    subset: str
    group: str | None = None


@dataclass
class Listing:
    """The samples found, and a sentence for each file or row that could not be made into one."""

    samples: list[Sample] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
