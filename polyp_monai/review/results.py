"""A folder of results as the review sees it: findings, and the lines of the frames around them."""

import hashlib
import json
import threading
import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from polyp_monai.batch.journal import Journal
from polyp_monai.batch.summaries import image_name
from polyp_monai.errors import PolypError

Record = dict[str, Any]
"""A line of `results.jsonl` or `findings.jsonl`."""


@dataclass(frozen=True, slots=True)
class Finding:
    """What gets one verdict: a polyp that was followed through a video, or one region of a still.

    Attributes:
        key: a hash of its best outline. It outlives a repeated `predict` and a renamed file, but not other content.
        number: the finding's number in its video, or the region's place in its still, from 1.
        frame: the number of the frame that shows it best; 0 for a still.
        times: those of its first and last sighting. A still has none.
    """

    key: str
    source: str
    name: str
    number: int
    frame: int
    confidence: float
    area: int
    times: tuple[float, float] | None = None
    sightings: int = 1

    @property
    def title(self) -> str:
        if self.times:
            return f"{self.name}, finding {self.number}"
        return self.name if self.number == 1 else f"{self.name}, region {self.number}"


class Results:
    """The findings in a folder at the time of opening. Threads may share it, and `predict` may go on.

    Attributes:
        findings: by key; those of videos first, by source and then in the order in which they came into view.
        videos: each video's summary, by source.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.findings: dict[str, Finding] = {}
        self._copies: Counter[str] = Counter()
        self._journal = Journal.read(folder)
        self._reading = threading.Lock()
        weakref.finalize(self, self._journal.close)  # a request may still be using it when a page is loaded anew
        self.about = self._journal.about
        self.videos = {video["source"]: video for video in self.records("video")}
        for record in sorted(self.records("finding"), key=lambda record: (record["source"], record["first_time"])):
            self._add_video_finding(record)
        for record in self.records("image"):
            self._add_regions(record)

    def _add_video_finding(self, record: Record) -> None:
        polyp = record["polyps"][0]
        key = self._new_key(record["best_frame"], polyp)
        self.findings[key] = Finding(
            key,
            record["source"],
            record["name"],
            record["finding"],
            record["best_frame"],
            polyp["confidence"],
            polyp["area"],
            (record["first_time"], record["last_time"]),
            record["sightings"],
        )

    def _add_regions(self, record: Record) -> None:
        frame = record.get("frame", 0)
        for number, polyp in enumerate(record["polyps"], start=1):
            key = self._new_key(frame, polyp)
            self.findings[key] = Finding(
                key, record["source"], image_name(record), number, frame, polyp["confidence"], polyp["area"]
            )

    def _new_key(self, frame: int, polyp: Record) -> str:
        digest = _digest(frame, polyp)
        self._copies[digest] += 1
        return f"{digest}-{self._copies[digest]}"

    def find(self, key: object) -> Finding:
        if not isinstance(key, str) or key not in self.findings:
            raise PolypError("That finding is not among the results. Reload the page.")
        return self.findings[key]

    def records(self, *kinds: str, source: str | None = None) -> Iterator[Record]:
        with self._reading:
            lines = list(self._journal.lines(*kinds, source=source))  # an open query would hold up `predict`
        return map(json.loads, lines)

    def frames(self, source: str) -> Iterator[Record]:
        """The line of each frame of a source, in order."""
        return self.records("image", "video frame", source=source)

    def best_frame(self, finding: Finding) -> Record:
        """The line of the frame that shows a finding best, with that polyp alone."""
        for record in self.records("finding" if finding.times else "image", source=finding.source):
            if finding.times:
                record |= {"frame": record["best_frame"], "time": record["best_time"]}
            for polyp in record["polyps"]:
                if finding.key.startswith(_digest(record.get("frame", 0), polyp)):
                    return record | {"polyps": [polyp]}
        raise PolypError("The results have changed. Reload the page.")

    def preview(self, finding: Finding) -> bytes:
        kind, number = ("finding", finding.number) if finding.times else ("image", finding.frame)
        with self._reading:
            stored = self._journal.preview(finding.source, kind, number)
        if stored is None:
            raise PolypError(f"No picture of {finding.title} is stored. Repeat `predict`, and reload the page.")
        return stored

    def is_unchanged(self, source: str) -> bool:
        with self._reading:
            return self._journal.is_unchanged(source)


def _digest(frame: int, polyp: Record) -> str:
    return hashlib.sha256(json.dumps([frame, polyp["area"], polyp["outline"]]).encode()).hexdigest()[:16]
