"""A batch's results, by DICOM instance."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydicom

_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")


def _records(path: Path) -> Iterator[dict[str, Any]]:
    if path.exists():
        with path.open(encoding="utf-8") as file:
            yield from map(json.loads, file)


def collect_findings(folder: Path) -> list[dict[str, Any]]:
    """Each instance that was read, with its UIDs and findings. A still has an entry, and a SEG, even with no polyp."""
    instances: dict[str, dict[str, Any]] = {}
    for record in _records(folder / "results.jsonl"):
        source = record["source"]
        if record["status"] == "error":
            instances.get(source, {})["complete"] = False
            continue
        if source not in instances:
            instances[source] = {"name": record["name"], **_uids(source), "complete": True, "frames": 0, "findings": []}
        instance = instances[source]
        instance["frames"] += 1
        if "frame" not in record:
            instance["seg"] = record.get("seg")
        if "time" not in record:
            where = {key: record[key] for key in ("frame", "seg", "key_frame") if key in record}
            instance["findings"] += [where | polyp for polyp in record["polyps"]]
    for record in _records(folder / "findings.jsonl"):
        source, _, (polyp,) = record.pop("source"), record.pop("name"), record.pop("polyps")
        instances[source]["findings"].append(polyp | record)
    return list(instances.values())


def _uids(path: str) -> dict[str, str]:
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    return {keyword: str(header.get(keyword, "")) for keyword in _UIDS}
