"""Which studies are wanted."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

from polyp_monai.errors import UsageError
from polyp_monai.integrations.pacs.archive import UID, Archive, Match, value

_DAY = r"(\d{4}-\d\d-\d\d|\d{8})"

Search = Callable[[dict[str, str]], dict[str, Match]]


def date_range(text: str) -> tuple[str, str]:
    """The first and the last day of `DAY`, `DAY-DAY`, `DAY-` or `-DAY`, as DICOM writes them. An open end is empty."""
    match = re.fullmatch(f"{_DAY}?-{_DAY}?", f"{text}-{text}" if re.fullmatch(_DAY, text) else text)
    try:
        first, last = (day and f"{date.fromisoformat(day):%Y%m%d}" for day in (match.groups("") if match else ()))
    except ValueError:
        first = last = ""
    if not (first or last) or (last and first > last):
        raise UsageError(f"{text!r} is not a day or a range, such as 20260131, 20260101-20260131 or 20260101-")
    return first, last


@dataclass(frozen=True)
class Selection:
    """Studies named by UID or accession number, or else all that have one of `modalities`; within `dates`."""

    studies: Sequence[str] = ()
    accessions: Sequence[str] = ()
    dates: tuple[str, str] | None = None
    modalities: Sequence[str] = ("ES",)

    def __post_init__(self) -> None:
        if wrong := [study for study in self.studies if not UID.fullmatch(study)]:
            raise UsageError(f"{wrong[0]!r} is not a Study Instance UID")
        if not all(accession.strip() for accession in self.accessions):
            raise UsageError("An accession number is empty")

    def find(self, archive: Archive) -> tuple[dict[str, str], list[str]]:
        """The studies' UIDs, each with a text that changes as it grows, and a sentence for each name that has none."""
        named = [("StudyInstanceUID", study) for study in self.studies]
        named += [("AccessionNumber", accession) for accession in self.accessions]
        if not named:
            return self._by_modality(archive), []
        found: dict[str, str] = {}
        missing = []
        for keyword, wanted in named:
            matches = self._search(archive.studies, keyword, wanted)
            found |= {uid: value(match, "NumberOfStudyRelatedInstances") for uid, match in matches.items()}
            if not matches:
                missing.append(
                    f"The PACS has no study with the {keyword} {wanted}" + " on those days" * bool(self.dates)
                )
        return found, missing

    def _by_modality(self, archive: Archive) -> dict[str, str]:
        """Series are searched, because Orthanc loses studies when it pages a search by Modalities in Study."""
        sizes: dict[str, list[str]] = {}
        for modality in self.modalities:
            for _, match in sorted(self._search(archive.series, "Modality", modality).items()):
                study = value(match, "StudyInstanceUID")
                sizes.setdefault(study, []).append(value(match, "NumberOfSeriesRelatedInstances"))
        return {study: " ".join(counts) for study, counts in sizes.items()}

    def _search(self, search: Search, keyword: str, wanted: str) -> dict[str, Match]:
        """A PACS may ignore a key that it does not know, and takes `*` for any text. That must not widen the work."""
        matches = search({keyword: wanted} | ({"StudyDate": "-".join(self.dates)} if self.dates else {}))
        return {
            uid: one for uid, one in matches.items() if value(one, keyword) == wanted.strip() and self._in_time(one)
        }

    def _in_time(self, match: Match) -> bool:
        if not self.dates:
            return True
        day = re.sub(r"\D", "", value(match, "StudyDate"))
        return bool(day) and self.dates[0] <= day <= (self.dates[1] or day)
