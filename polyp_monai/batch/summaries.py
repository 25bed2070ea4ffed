"""The report of a whole batch, written from its journal."""

import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

from polyp_monai.batch.journal import Journal
from polyp_monai.media.files import write_text
from polyp_monai.reports.about import batch_facts
from polyp_monai.reports.page import write_page
from polyp_monai.reports.previews import as_svg, outlined

PREVIEWS = 400
"""The report embeds pictures for this many images and this many video findings, the most confident first."""
PICTURE_FOLDER = "report-pictures"
LEAD_IN = 2
"""A finding plays from this many seconds before its first sighting."""


def write_report(folder: Path, journal: Journal, model: str, skipped: list[str]) -> None:
    pictures = _Pictures(folder)
    videos = {video["source"]: _video(video) for video in map(json.loads, journal.lines("video"))}
    for rank, (record, preview) in enumerate(journal.ranked("finding", sys.maxsize)):
        finding = _card(f"Finding {record['finding']}", record) | pictures.place(record, preview, rank)
        finding |= {key: record[key] for key in ("first_time", "last_time", "best_time", "best_frame")}
        finding["number"] = record["finding"]
        videos[record["source"]]["findings"].append(finding)
    for index, video in enumerate(videos.values()):
        video["findings"].sort(key=lambda finding: finding["first_time"])
        for finding in video["findings"]:
            finding["id"] = f"finding-{index}-{finding['number']}"
    images: list[dict[str, Any]] = []
    unusable = []
    for record, preview in journal.ranked("image", sys.maxsize):
        if record.get("usable", True):
            images.append(_card(image_name(record), record) | pictures.place(record, preview, len(images)))
        else:
            unusable.append(f"{image_name(record)}: {record['reason']}")
    data = {
        "about": batch_facts(journal.about | {"model": model}),
        "lead_in": LEAD_IN,
        "videos": list(videos.values()),
        "images": images,
        "unusable": unusable,
        "errors": [json.loads(line)["error"] for line in journal.lines("error")],
        "skipped": skipped,
    }
    write_page(folder / "report.html", "prediction", data)
    pictures.remove_unused()


def image_name(record: dict[str, Any]) -> str:
    return f"{record['name']}, frame {record['frame']}" if "frame" in record else record["name"]


def lost_stretches(video: dict[str, Any]) -> list[list[float]]:
    """The start and end, in seconds, of each part of a video that could not be read."""
    stretches = []
    for loss in video.get("lost", []):
        if loss["start"] is not None:
            end = max(loss["start"], video["duration"]) if loss["end"] is None else loss["end"]
            stretches.append([loss["start"], end])
    return stretches


def _video(record: dict[str, Any]) -> dict[str, Any]:
    return {
        **{key: record[key] for key in ("name", "frames", "duration", "complete")},
        "usable_share": record.get("usable_share"),
        "unusable": record.get("unusable", {}),
        "lost": lost_stretches(record),
        "tracked": record.get("tracked", True),
        "marked": record.get("frames_with_polyps"),
        "overlay": quote(os.fsencode(record.get("overlay") or "")),
        "findings": [],
    }


def _card(name: str, record: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "polyps": [[polyp["confidence"], polyp["area"]] for polyp in record["polyps"]]}


class _Pictures:
    """Puts the first `PREVIEWS` pictures of a kind into the page, and the others into files beside it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / PICTURE_FOLDER
        self._used: set[str] = set()

    def place(self, record: dict[str, Any], preview: bytes | None, rank: int) -> dict[str, Any]:
        """What a card needs to show the picture, or to lead to it."""
        if preview is None:
            return {}
        if rank < PREVIEWS:
            return outlined(preview, record)
        name = f"{hashlib.sha256(preview + json.dumps(record['polyps']).encode()).hexdigest()[:16]}.svg"
        if not (self._folder / name).exists():
            write_text(self._folder / name, as_svg(outlined(preview, record)))
        self._used.add(name)
        return {"link": f"{PICTURE_FOLDER}/{name}"}

    def remove_unused(self) -> None:
        for path in self._folder.glob(f"{'[0-9a-f]' * 16}.svg"):
            if path.name not in self._used:
                path.unlink()
