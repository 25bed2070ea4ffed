"""The verdicts as a labelled folder that `train` reads."""

import hashlib
import itertools
import os
import re
import shlex
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from polyp_monai.data.manifests import NO_MASK
from polyp_monai.errors import MediaError, PolypError
from polyp_monai.media.files import write_text
from polyp_monai.media.spreadsheets import write_csv
from polyp_monai.media.stills import write_still
from polyp_monai.reports.about import date_in_words
from polyp_monai.reports.blanking import blank_outside
from polyp_monai.review.decisions import Decisions, Standing
from polyp_monai.review.footage import read_frames, view_in
from polyp_monai.review.results import Finding, Record, Results
from polyp_monai.review.selection import Selection

_COLUMNS = ("image", "mask", "group", "labelled_by", "source", "frame", "time")
_README = """Model-labelled by polyp-monai, with the model {model}. Exported on {date}.

A model drew these masks. In the review each finding was only accepted or rejected: no outline was corrected, and a
polyp that the model never marked has no label. Train on them, but do not measure a model against them.

manifest.csv lists the images, with one group for each source. They are patient data.
"""


@dataclass
class Export:
    """What was written.

    Attributes:
        notes: sentences about what was left out by rule.
        problems: a sentence for each source whose frames could not be read.
    """

    folder: Path
    with_polyp: int = 0
    polyp_free: int = 0
    groups: int = 0
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        counts = f"{self.with_polyp} image(s) with a polyp and {self.polyp_free} polyp-free, in {self.groups} group(s)"
        return f"Exported {counts}, to {self.folder}"

    @property
    def command(self) -> str | None:
        """How to train on it, if it has a polyp to learn from. Of one group, nothing can be held out."""
        words = ["polyp-monai", "train", str(self.folder), "-o", "RUN", "--from", "MODEL"]
        if self.groups == 1:
            words += ["--val_fraction", "0"]
        return shlex.join(words) if self.with_polyp else None


def export_labels(results: Results, folder: Path | None = None) -> Export:
    """Write a new folder, by default the next of `reviewed/labels-1`, `labels-2` and so on among the results."""
    numbered = (results.folder / "reviewed" / f"labels-{number}" for number in itertools.count(1))
    folder = (folder or next(path for path in numbered if not path.exists())).absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise PolypError(f"{folder} is in use, and labels are never overwritten. Choose a new folder.")
    standings = Decisions(results.folder).standings(results.findings)
    if not any(standing.verdict for standing in standings.values()):
        raise PolypError("No finding has been accepted or rejected yet, so there is nothing to export.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".part-", dir=folder.parent) as scratch:
        writer = _Writer(results, standings, Path(scratch) / "labels")
        export = writer.write(folder)
        if folder.exists():
            folder.rmdir()
        writer.folder.rename(folder)
    return export


class _Writer:
    def __init__(self, results: Results, standings: Mapping[str, Standing], folder: Path) -> None:
        self.results = results
        self.standings = standings
        self.folder = folder
        self._rows: list[dict[str, object]] = []
        self._pixels_written: set[bytes] = set()
        self._covered: set[str] = set()
        self._by_source: dict[str, list[Finding]] = defaultdict(list)
        for finding in results.findings.values():
            self._by_source[finding.source].append(finding)

    def write(self, destination: Path) -> Export:
        export = Export(destination)
        groups = self._groups()
        for source, findings in self._by_source.items():
            if not any(self.standings[finding.key].verdict for finding in findings):
                continue
            try:
                self._write_source(source, groups[source], Selection(findings, self.standings))
            except MediaError as error:
                export.problems.append(str(error))
                self._covered.update(self.standings[finding.key].root for finding in findings)
        export.notes = self._notes()
        if not self._rows:
            raise PolypError(" ".join(["There is no frame to export.", *export.problems[:5], *export.notes[:5]]))
        write_csv(self.folder / "manifest.csv", _COLUMNS, self._rows)
        model = self.results.about.get("model", "that made the results")
        write_text(self.folder / "README.txt", _README.format(model=model, date=date_in_words()))
        export.polyp_free = sum(row["mask"] == NO_MASK for row in self._rows)
        export.with_polyp = len(self._rows) - export.polyp_free
        export.groups = len({row["group"] for row in self._rows})
        return export

    def _groups(self) -> dict[str, str]:
        """Each source is a group, except that sources which show the same polyp share one."""
        from scipy.cluster.hierarchy import DisjointSet  # slow to import

        linked = DisjointSet(self._by_source)
        for key, standing in self.standings.items():
            linked.merge(self.results.findings[key].source, self.results.findings[standing.root].source)
        return {source: _stem(min(sources)) for sources in linked.subsets() for source in sources}

    def _write_source(self, source: str, group: str, selection: Selection) -> None:
        chosen = selection.choose(self.results.frames(source))
        records = [record for record in self.results.frames(source) if record.get("frame", 0) in chosen]
        if not records:
            return
        for record, pixels in read_frames(self.results, source, records):
            self._covered.update(selection.roots(record))
            self._write_frame(record, blank_outside(pixels, view_in(record)), selection.accepted(record), group)

    def _write_frame(self, record: Record, pixels: np.ndarray, polyps: list[Record], group: str) -> None:
        digest = hashlib.sha256(pixels.data).digest()
        if digest in self._pixels_written:  # a frozen picture, or a copy of a file
            return
        self._pixels_written.add(digest)
        name = _stem(record["source"]) + (f"/frame-{record['frame']:06d}.png" if "frame" in record else ".png")
        image, mask = (f"images/{name}", f"masks/{name}") if polyps else (f"polyp-free/{name}", NO_MASK)
        write_still(self.folder / image, pixels)
        if polyps:
            write_still(self.folder / mask, _filled(polyps, pixels.shape[:2]))
        origin = {"source": record["name"], "frame": record.get("frame"), "time": record.get("time")}
        self._rows.append({"image": image, "mask": mask, "group": group, "labelled_by": "model", **origin})

    def _notes(self) -> list[str]:
        notes = []
        if undecided := sum(not standing.verdict for standing in self.standings.values()):
            notes.append(f"{undecided} finding(s) are undecided, and their frames were left out.")
        for key, standing in self.standings.items():
            if standing.verdict and key == standing.root and key not in self._covered:
                title = self.results.findings[key].title
                notes.append(f"{title} gave no frame: an undecided or unmarked finding may be in view in each.")
        return notes


def _stem(source: str) -> str:
    """A plain name for a source. The hash tells apart the files of one name in several patients' folders."""
    words = re.sub(r"\W+", "-", Path(source).stem)[:48].strip("-")
    return f"{words or 'source'}-{hashlib.sha256(os.fsencode(source)).hexdigest()[:8]}"


def _filled(polyps: list[Record], shape: tuple[int, ...]) -> np.ndarray:
    """What lies within the outlines, which is what the reviewer saw."""
    mask = np.zeros(shape, np.uint8)
    for polyp in polyps:
        cv2.fillPoly(mask, [np.array(polyp["outline"], np.int32)], 255)
    return mask
