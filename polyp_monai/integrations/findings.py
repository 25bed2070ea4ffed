"""A batch's results by DICOM instance: `findings.json`, and a structured report for each study."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydicom import Dataset

from polyp_monai.batch.writer import Options
from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.media.dicom import read_header
from polyp_monai.media.dicom_identity import identity
from polyp_monai.media.dicom_privacy import discreet
from polyp_monai.media.dicom_report import Image, Marked, Model, write_report
from polyp_monai.media.files import write_text

FINDINGS = "findings.json"
_REPORT = "dicom/report-{}.sr.dcm"
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")

Instance = dict[str, Any]


def collect_instances(folder: Path, inputs: Path) -> tuple[list[Instance], list[Dataset]]:
    """Each instance that was read from a file now at or below `inputs`, and the `identity` of each.

    The folder may also hold the results of other inputs, which may be another patient's.
    """
    instances: dict[str, Instance] = {}
    identities = []
    root = inputs.resolve()
    for record in _records(folder / "results.jsonl"):
        source = record["source"]
        if source not in instances:
            if record["status"] == "error" or not _is_among(Path(source), inputs, root):
                continue
            header = read_header(Path(source))
            with discreet(f"{source}: is damaged"):
                known = identity(header)
            identities.append(known)
            uids = {keyword: str(known[keyword].value) for keyword in _UIDS}
            counts = {"frames": 0, "usable_frames": 0}
            instances[source] = {"name": record["name"], **uids, "complete": True, **counts, "findings": []}
        _add_record(instances[source], record)
    for record in _records(folder / "findings.jsonl"):
        source, _, (polyp,) = record.pop("source"), record.pop("name"), record.pop("polyps")
        if source in instances:
            instances[source]["findings"].append(polyp | record)
    return list(instances.values()), identities


def _is_among(source: Path, inputs: Path, root: Path) -> bool:
    return source.is_file() and (source.is_relative_to(root) or source.samefile(inputs))


def _records(path: Path) -> Iterator[dict[str, Any]]:
    if path.exists():
        with path.open(encoding="utf-8") as file:
            yield from map(json.loads, file)


def _add_record(instance: Instance, record: dict[str, Any]) -> None:
    if record["status"] == "error":
        instance.update(complete=False, lost=record.get("lost", []))
        return
    instance["frames"] += 1
    instance["usable_frames"] += record.get("usable", True)
    if "frame" not in record:
        instance.update(seg=record.get("seg"), usable=record.get("usable", True), reason=record.get("reason"))
    if "time" not in record:
        where = {key: record[key] for key in ("frame", "seg", "key_frame") if key in record}
        instance["findings"] += [where | polyp for polyp in record["polyps"]]


def remove_findings(folder: Path) -> None:
    """Delete what `write_findings` wrote. In a folder that no batch has used, nothing is ours."""
    if (folder / "results.jsonl").exists():
        for path in (folder / FINDINGS, *folder.glob(_REPORT.format("*"))):
            path.unlink(missing_ok=True)


def write_findings(
    folder: Path,
    segmenter: Segmenter,
    instances: Sequence[Instance],
    identities: Sequence[Dataset],
    errors: Sequence[str],
    skipped: Sequence[str],
    unread: int,
    options: Options | None = None,
) -> list[str]:
    """Write a report for each study, and then `findings.json`. Returns a sentence for each study that gets none.

    Args:
        identities: at least one for each study.
        unread: how many files could not be read at all.
    """
    model = Model(segmenter.model.name, (options or Options()).qualify(segmenter.fingerprint))
    reports, refusals = [], []
    for number, study in enumerate(sorted({known.StudyInstanceUID for known in identities}), start=1):
        patients = {known.PatientID: known for known in identities if known.StudyInstanceUID == study}
        if len(patients) > 1:
            refusals.append(f"Study {study} has instances of several Patient IDs, so it gets no structured report.")
            continue
        (patient,) = patients.values()
        own = [instance for instance in instances if instance["StudyInstanceUID"] == study]
        own.sort(key=lambda instance: instance["SOPInstanceUID"])
        reports.append(_REPORT.format(number))
        marked = [_marked(folder, instance, finding) for instance in own for finding in instance["findings"]]
        read, complete = list(map(_image, own)), not unread and all(instance["complete"] for instance in own)
        write_report(folder / reports[-1], patient, read, marked, _remarks(own, unread), model, complete)
    document = {
        "model": segmenter.fingerprint,
        "instances": instances,
        "reports": reports,
        "errors": [*errors, *refusals],
        "skipped": skipped,
    }
    write_text(folder / FINDINGS, json.dumps(document, indent=1) + "\n")
    return refusals


def _image(uids: Any) -> Image:
    """From an instance's entry or its header."""
    return Image(*(str(uids.get(keyword)) for keyword in _UIDS[1:]))


def _marked(folder: Path, instance: Instance, finding: dict[str, Any]) -> Marked:
    image = _image(read_header(folder / finding["key_frame"]) if "key_frame" in finding else instance)
    comment = ""
    if "first_time" in finding:
        comment = f"Seen from {finding['first_time']:.1f} s to {finding['last_time']:.1f} s of the video."
    return Marked(image, finding["outline"], finding["confidence"], comment)


def _remarks(instances: Sequence[Instance], unread: int) -> list[str]:
    remarks = [f"{unread} file(s) could not be read."] if unread else []
    for instance in instances:
        uid, frames = instance["SOPInstanceUID"], instance["frames"]
        if not instance["complete"]:
            remarks.append(f"Instance {uid} could not be processed whole.")
        if unusable := frames - instance["usable_frames"]:
            remarks.append(f"In instance {uid}, {unusable} of {frames} frame(s) were too poor to judge.")
    return remarks
