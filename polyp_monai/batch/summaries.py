"""The files that cover a whole batch, written from its journal."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from polyp_monai.batch.journal import Journal
from polyp_monai.media.files import atomic
from polyp_monai.reports.page import write_page
from polyp_monai.reports.previews import for_page, svg_path

PREVIEWS = 400
"""The report embeds pictures for this many images and this many video findings, the most confident first."""


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with atomic(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


def write_records(folder: Path, journal: Journal) -> None:
    _write_lines(folder / "results.jsonl", journal.lines("image", "video frame", "error"))
    if any(journal.lines("video")):
        _write_lines(folder / "findings.jsonl", journal.lines("finding"))


def write_coco(folder: Path, journal: Journal) -> None:
    def frames() -> Iterator[tuple[int, dict[str, Any]]]:
        return enumerate(map(json.loads, journal.lines("image", "video frame")), start=1)

    def image(number: int, record: dict[str, Any]) -> dict[str, Any]:
        kept: dict[str, Any] = {key: record[key] for key in ("width", "height", "frame") if key in record}
        return {"id": number, "file_name": record["name"], **kept}

    def annotation(number: int, image_id: int, polyp: dict[str, Any]) -> dict[str, Any]:
        left, top, right, bottom = polyp["box"]
        # COCO's coordinates are those of pixel edges, and it takes fewer than three points for a box.
        corners = [[left, top], [right, top], [right, bottom], [left, bottom]]
        points = [[x + 0.5, y + 0.5] for x, y in polyp["outline"]] if len(polyp["outline"]) > 2 else corners
        return {
            "id": number,
            "image_id": image_id,
            "category_id": 1,
            "bbox": [left, top, right - left, bottom - top],
            "area": polyp["area"],
            "score": polyp["confidence"],
            "iscrowd": 0,
            "segmentation": [[value for point in points for value in point]],
        }

    def listed(entries: Iterable[dict[str, Any]]) -> Iterator[str]:
        return ("," * bool(at) + json.dumps(entry) for at, entry in enumerate(entries))

    def lines() -> Iterator[str]:
        yield '{"info": {"description": "Model-labelled by polyp-monai"},'
        yield '"categories": [{"id": 1, "name": "polyp"}], "images": ['
        yield from listed(image(*frame) for frame in frames())
        yield '], "annotations": ['
        polyps = ((image_id, polyp) for image_id, record in frames() for polyp in record["polyps"])
        yield from listed(annotation(number, *polyp) for number, polyp in enumerate(polyps, start=1))
        yield "]}"

    _write_lines(folder / "coco.json", lines())


def write_report(folder: Path, journal: Journal, model: str, skipped: list[str]) -> None:
    videos = {video.pop("source"): video | {"findings": []} for video in map(json.loads, journal.lines("video"))}
    for record, preview in journal.ranked("finding", PREVIEWS):
        times = {key: record[key] for key in ("first_time", "last_time", "best_frame")}
        videos[record["source"]]["findings"].append(_card(f"Finding {record['finding']}", record, preview) | times)
    for video in videos.values():
        video["findings"].sort(key=lambda finding: finding["first_time"])
        video["duration"] = max(video["duration"], 0.1)
    images = [
        _card(record["name"] + (f", frame {record['frame']}" if "frame" in record else ""), record, preview)
        for record, preview in journal.ranked("image", PREVIEWS)
    ]
    errors = [json.loads(line)["error"] for line in journal.lines("error")]
    data = {"model": model, "images": images, "videos": list(videos.values()), "errors": errors, "skipped": skipped}
    write_page(folder / "report.html", "prediction", data)


def _card(name: str, record: dict[str, Any], preview: bytes | None) -> dict[str, Any]:
    width, height, polyps = record["width"], record["height"], record["polyps"]
    return {
        "name": name,
        "width": width,
        "height": height,
        **(for_page(preview, width, height) if preview else {}),
        "outline": svg_path((polyp["outline"] for polyp in polyps), max(width, height)),
        "polyps": [[polyp["confidence"], polyp["area"]] for polyp in polyps],
    }
