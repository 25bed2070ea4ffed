"""`coco.json`, and the pictures that it names."""

import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from polyp_monai.batch.journal import Journal
from polyp_monai.batch.outputs import SAVED_FRAMES, frame_stem
from polyp_monai.batch.pictures import read_again, save_frame
from polyp_monai.batch.records import write_lines
from polyp_monai.media.files import STILL_SUFFIXES, suffix


def write_coco(folder: Path, journal: Journal) -> None:
    """List the usable stills, and the video frames that have a polyp.

    A COCO file has one folder of pictures. That is the input folder if it holds them all as picture files under the
    names of the results. Otherwise they are saved below `folder`, and named from there.
    """
    names = journal.names()
    in_place = all(map(_is_picture_file, _listed(journal)))

    def file_name(record: dict[str, Any]) -> str:
        if in_place:
            return record["name"]
        name = names[record["source"]]
        return f"{SAVED_FRAMES}/{frame_stem(name, record['frame']) if 'frame' in record else name}.jpg"

    def pictured() -> Iterator[tuple[int, dict[str, Any]]]:
        there = (record for record in _listed(journal) if in_place or (folder / file_name(record)).is_file())
        return enumerate(there, start=1)

    def lines() -> Iterator[str]:
        yield '{"info": {"description": "Model-labelled by polyp-monai"},'
        yield '"categories": [{"id": 1, "name": "polyp"}], "images": ['
        yield from _separated(_image(number, record, file_name(record)) for number, record in pictured())
        yield '], "annotations": ['
        polyps = ((image_id, polyp) for image_id, record in pictured() for polyp in record["polyps"])
        yield from _separated(_annotation(number, *polyp) for number, polyp in enumerate(polyps, start=1))
        yield "]}"

    if not in_place:
        for source, records in itertools.groupby(_listed(journal), lambda record: record["source"]):
            wanted = {
                record.get("frame", 0): (folder / file_name(record), record.get("view"))
                for record in records
                if not (folder / file_name(record)).is_file()
            }
            for frame in read_again(journal, source, wanted):
                path, box = wanted[frame.number]
                save_frame(path, frame.pixels, box)
    write_lines(folder / "coco.json", lines())


def _listed(journal: Journal) -> Iterator[dict[str, Any]]:
    for record in map(json.loads, journal.lines("image", "video frame")):
        if record["polyps"] or ("time" not in record and not record.get("reason")):
            yield record


def _is_picture_file(record: dict[str, Any]) -> bool:
    source = Path(record["source"])
    named_as_it_is = source.as_posix().endswith(f"/{record['name']}")
    return "frame" not in record and suffix(source) in STILL_SUFFIXES and named_as_it_is


def _image(number: int, record: dict[str, Any], file_name: str) -> dict[str, Any]:
    kept: dict[str, Any] = {key: record[key] for key in ("width", "height", "frame") if key in record}
    return {"id": number, "file_name": file_name, **kept}


def _annotation(number: int, image_id: int, polyp: dict[str, Any]) -> dict[str, Any]:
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


def _separated(entries: Iterable[dict[str, Any]]) -> Iterator[str]:
    return ("," * bool(at) + json.dumps(entry) for at, entry in enumerate(entries))
