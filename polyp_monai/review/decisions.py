"""The reviewer's decisions, in `review.json` beside the results."""

import json
from collections.abc import Container, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from polyp_monai.errors import PolypError
from polyp_monai.media.files import atomic
from polyp_monai.review.results import Finding

ACCEPTED = "accepted"
REJECTED = "rejected"
MERGED = "merged"

Entries = dict[str, dict[str, Any]]


class Standing(NamedTuple):
    """Where a finding stands. One that was merged has the verdict of the finding that it leads to.

    Attributes:
        verdict: accepted, rejected, or none while it is undecided.
        into: the key of the finding that it was merged into, if any.
        root: the key at the end of all merges; its own without any.
    """

    verdict: str | None
    into: str | None
    root: str


class Decisions:
    """Each change goes to the disk before it is confirmed. Several pages and servers may share the file.

    Decisions about findings that have left the results stay in the file, and count again if those return.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / "review.json"
        self._lock_path = folder / ".review.lock"

    def read(self) -> Entries:
        if not self._path.exists():
            return {}
        try:
            entries = json.loads(self._path.read_text("utf-8-sig"))["decisions"]
            sound = all(_is_sound(entry) for entry in entries.values())
        except (AttributeError, KeyError, TypeError, ValueError):
            sound = False
        if not sound:
            raise PolypError(f"{self._path} is damaged. Repair it, or move it away to start the review again.")
        return entries

    def standings(self, findings: Mapping[str, Finding]) -> dict[str, Standing]:
        entries = self.read()
        return {key: _standing(key, entries, findings) for key in findings}

    def decide(self, finding: Finding, verdict: object) -> None:
        """Accept or reject a finding, or with none take back whatever was decided about it."""
        if verdict not in (ACCEPTED, REJECTED, None):
            raise PolypError(f"A verdict is {ACCEPTED}, {REJECTED} or null")
        with FileLock(self._lock_path):
            entries = self.read()
            entries.pop(finding.key, None)
            if verdict:
                entries[finding.key] = _entry(finding, verdict=verdict)
            self._write(entries)

    def merge(self, finding: Finding, into: Finding) -> None:
        """Declare a finding to be the same polyp as another."""
        with FileLock(self._lock_path):
            entries = self.read()
            if finding.key in _chain(into.key, entries, entries.keys() | {finding.key, into.key}):
                raise PolypError(f"{into.title} already counts as {finding.title}")
            entries[finding.key] = _entry(finding, verdict=MERGED, into=into.key)
            self._write(entries)

    def _write(self, entries: Entries) -> None:
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(entry)}" for key, entry in entries.items())
        with atomic(self._path, durable=True) as partial:
            partial.write_text(f'{{"decisions": {{\n{lines}\n}}}}\n', encoding="utf-8")


def _is_sound(entry: dict[str, Any]) -> bool:
    return isinstance(entry["into"], str) if entry["verdict"] == MERGED else entry["verdict"] in (ACCEPTED, REJECTED)


def _entry(finding: Finding, **decision: object) -> dict[str, Any]:
    """The name, number and date are for people who read the file."""
    date = datetime.now().astimezone().isoformat(timespec="seconds")
    return {**decision, "name": finding.name, "finding": finding.number, "frame": finding.frame, "date": date}


def _chain(key: str, entries: Entries, present: Container[str]) -> list[str]:
    """`key`, and the findings that its merges lead through, as far as they are `present`."""
    chain = [key]
    while (into := entries.get(chain[-1], {}).get("into")) and into in present and into not in chain:
        chain.append(into)
    return chain


def _standing(key: str, entries: Entries, findings: Mapping[str, Finding]) -> Standing:
    chain = _chain(key, entries, findings)
    verdict = entries.get(chain[-1], {}).get("verdict")
    return Standing(None if verdict == MERGED else verdict, chain[1] if len(chain) > 1 else None, chain[-1])
