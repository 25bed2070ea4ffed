"""One study: fetching what is new, segmenting it, and storing the results."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydicom import Dataset

from polyp_monai.batch.predict import predict
from polyp_monai.batch.writer import Options
from polyp_monai.errors import MediaError, PolypError
from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.integrations.findings import FINDINGS, collect_instances, write_findings
from polyp_monai.integrations.pacs.archive import UID, Archive, Listed
from polyp_monai.integrations.pacs.connection import RefusedError, UnavailableError
from polyp_monai.media.dicom import MAKER, is_endoscopy, is_own_result, read_header
from polyp_monai.media.dicom_identity import identity
from polyp_monai.media.pixels import reading

FETCHED = ".fetched"


@dataclass(frozen=True)
class Job:
    """What is done with each study. Its results go into a folder below `output` that has its UID for a name."""

    archive: Archive
    segmenter: Segmenter
    output: Path
    options: Options = field(default_factory=Options)
    coco: bool = False
    store: bool = False


@dataclass
class Visit:
    """What one look at a study did, in numbers of instances.

    Attributes:
        unfinished: whether another look may get further, even if the study stays as it is.
    """

    study: str
    segmented: int = 0
    done_earlier: int = 0
    stored: int = 0
    errors: list[str] = field(default_factory=list)
    unusable: list[str] = field(default_factory=list)
    unfinished: bool = False


class Study:
    """Its `findings.json` says which instances are done, and the PACS which results it has."""

    def __init__(self, job: Job, uid: str) -> None:
        self._job, self._uid = job, uid
        self._folder = job.output / uid
        self._fetched = job.output / FETCHED / uid
        self._tried: set[str] = set()
        self._stored: set[str] = set()
        self._errors: list[str] = []
        self._unread = 0

    def visit(self, may_grow: bool = False) -> Visit:
        """With `may_grow`, the report is stored only by a visit that finds nothing new, so that there are few."""
        visit = Visit(self._uid)
        listed = self._job.archive.instances(self._uid)
        done = {one["SOPInstanceUID"] for one in self._findings()["instances"] if one["complete"]}
        wanted = [instance for instance in listed if _is_input(instance)]
        visit.done_earlier = sum(instance.uid in done for instance in wanted)
        new = [instance for instance in wanted if instance.uid not in done and instance.uid not in self._tried]
        if new:
            self._take(new, visit)
            visit.unfinished |= may_grow
        if self._job.store:
            self._store({instance.uid for instance in listed}, visit)
        return visit

    def _findings(self) -> dict[str, Any]:
        try:
            return json.loads((self._folder / FINDINGS).read_text(encoding="utf-8"))
        except FileNotFoundError:
            return {"instances": [], "reports": []}
        except ValueError:
            raise MediaError(f"{self._folder / FINDINGS} is damaged. Delete it, and repeat the command.") from None

    def _take(self, new: list[Listed], visit: Visit) -> None:
        self._fetched.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            try:
                for instance in new:
                    self._fetch(instance, visit)
            except UnavailableError:
                self._segment(visit)  # what has arrived need not be fetched again
                raise
            self._segment(visit)
        finally:
            shutil.rmtree(self._fetched)

    def _fetch(self, instance: Listed, visit: Visit) -> None:
        path = self._fetched / f"{instance.uid}.dcm"
        if not (UID.fullmatch(instance.uid) and UID.fullmatch(instance.series)):
            visit.errors.append("The PACS lists an instance whose UIDs are not UIDs.")
            self._tried.add(instance.uid)
            return
        try:
            self._job.archive.fetch(self._uid, instance, path)
            with reading(path):
                header = read_header(path)
                if (header.get("StudyInstanceUID"), header.get("SOPInstanceUID")) != (self._uid, instance.uid):
                    raise MediaError("is not the instance that was asked for")
        except (RefusedError, MediaError) as error:
            path.unlink(missing_ok=True)
            visit.errors.append(str(error))
            visit.unfinished = True
            return
        if is_own_result(header):
            path.unlink()
            self._tried.add(instance.uid)
        else:
            os.utime(path, (0, 0))  # an instance never changes, so a stopped video continues in a second copy

    def _segment(self, visit: Visit) -> None:
        job, uids = self._job, {path.stem for path in self._fetched.iterdir()}
        if not uids:
            return
        outcome = predict(
            job.segmenter, [self._fetched], self._folder, job.options, job.coco, dicom_only=True, keep_missing=True
        )
        new, identities = collect_instances(self._folder, self._fetched)
        self._tried |= uids
        self._unread += len(uids) - len(new) - len(outcome.skipped)
        self._errors += outcome.errors
        visit.segmented = sum(instance["complete"] for instance in new)
        visit.errors += outcome.errors
        visit.unusable = outcome.unusable

        earlier = self._findings()
        instances = [one for one in earlier["instances"] if one["SOPInstanceUID"] not in uids] + new
        identities += [identity(self._read_result(name)) for name in earlier["reports"]]
        visit.errors += write_findings(
            self._folder, job.segmenter, instances, identities, self._errors, outcome.skipped, self._unread, job.options
        )

    def _store(self, present: set[str], visit: Visit) -> None:
        """An object goes only after those that it refers to."""
        findings = self._findings()
        self._send(_chains(findings), present, visit)
        if not visit.unfinished:
            self._send([findings["reports"]], present, visit)

    def _send(self, chains: Iterable[list[str]], present: set[str], visit: Visit) -> None:
        sent: dict[str, Path] = {}
        errors = []
        for chain in chains:
            try:
                for name in chain:
                    uid = self._read_result(name).SOPInstanceUID
                    if uid not in present and uid not in self._stored and uid not in sent:
                        self._job.archive.store(self._uid, self._folder / name)
                        sent[uid] = self._folder / name
            except (RefusedError, MediaError) as error:
                errors.append(str(error))
        absent = self._job.archive.absent(self._uid, set(sent))
        errors += [f"The PACS took {sent[uid]} without complaint, but does not list it." for uid in sorted(absent)]
        self._stored |= sent.keys() - absent
        visit.stored += len(sent) - len(absent)
        visit.errors += errors
        visit.unfinished |= bool(errors)

    def _read_result(self, name: str) -> Dataset:
        """Nothing but our own result for this very study may be sent."""
        path = self._folder / name
        try:
            header = read_header(path)
            if is_own_result(header) and header.get("StudyInstanceUID") == self._uid:
                return header
        except (OSError, PolypError):
            pass
        raise MediaError(f"{path} is missing or damaged. Delete {self._folder}, and repeat the command.")


def _is_input(instance: Listed) -> bool:
    """As far as a search tells. The fetched file has the last word."""
    if instance.manufacturer == MAKER:
        return False
    return not instance.sop_class or is_endoscopy(instance.sop_class, instance.modality)


def _chains(findings: dict[str, Any]) -> Iterator[list[str]]:
    """Each SEG's path, after that of its key frame if it has one."""
    for instance in findings["instances"]:
        for holder in [instance] if "seg" in instance else instance["findings"]:
            yield [holder[key] for key in ("key_frame", "seg") if holder.get(key)]
