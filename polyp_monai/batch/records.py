"""The JSON Lines files of a batch, written from the journal."""

from collections.abc import Iterable
from pathlib import Path

from polyp_monai.batch.journal import Journal
from polyp_monai.media.files import atomic


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with atomic(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


def write_records(folder: Path, journal: Journal) -> None:
    write_lines(folder / "results.jsonl", journal.lines("image", "video frame", "error"))
    write_video_records(folder, journal)


def write_video_records(folder: Path, journal: Journal) -> None:
    has_video = any(journal.lines("video"))
    for name, kind in (("videos.jsonl", "video"), ("findings.jsonl", "finding")):
        if has_video:
            write_lines(folder / name, journal.lines(kind))
        else:
            (folder / name).unlink(missing_ok=True)
