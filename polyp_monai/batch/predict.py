"""Running a model over files and folders."""

import itertools
import json
import sqlite3
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path

from tqdm import tqdm

from polyp_monai.batch import summaries
from polyp_monai.batch.coco import write_coco
from polyp_monai.batch.identity import Identity
from polyp_monai.batch.inputs import Input, find_files, with_names
from polyp_monai.batch.pictures import restore_previews
from polyp_monai.batch.records import write_records
from polyp_monai.batch.stale import forget_missing
from polyp_monai.batch.stills import StillsWriter
from polyp_monai.batch.videos import record_video
from polyp_monai.batch.writer import Batch, Options
from polyp_monai.errors import MediaError, NotEndoscopyError, PolypError, is_disk_full
from polyp_monai.inference.findings import Result
from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.media.frames import Frame, Source
from polyp_monai.media.sources import open_source
from polyp_monai.parallel import read_ahead, thread_map

Decoded = Source | Frame | MediaError | None
"""A file of stills gives its source and then its frames, and a video gives None. An error ends a file."""
Segmented = Source | tuple[Frame, Result] | MediaError | None


@dataclass
class Outcome:
    """How many files were segmented now and earlier, and a sentence for each that failed or was skipped.

    Attributes:
        forgotten: how many inputs of earlier batches are gone, and their results with them.
        unusable: a sentence for each file of this batch that has unusable frames.
    """

    segmented: int = 0
    done_earlier: int = 0
    errors: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    forgotten: int = 0
    unusable: list[str] = field(default_factory=list)


def predict(
    segmenter: Segmenter,
    inputs: Sequence[Path],
    folder: Path,
    options: Options | None = None,
    coco: bool = False,
    dicom_only: bool = False,
    keep_missing: bool = False,
) -> Outcome:
    """Segment every input into `folder`. A file that fails is recorded, and the rest go on.

    Files that an earlier call finished with the same model and options are not done again. Decoding and
    writing each have a thread, and inference has the segmenter's `streams`.

    Args:
        keep_missing: keep the results of earlier inputs that were deleted, renamed or moved.
    """
    found, skipped = find_files(inputs, folder, dicom_only)
    identities = {path: Identity.of(path) for path in found}
    outcome = Outcome(skipped=skipped)
    given = [str(path.absolute()) for path in inputs]
    with explaining_failures(folder), closing(Batch.open(folder, options or Options(), segmenter, given)) as batch:
        journal = batch.journal
        if not keep_missing:
            outcome.forgotten = forget_missing(journal, inputs, identities.values())
        files = with_names(found, journal.names())
        waiting = [file for file in files if not journal.is_done(file, identities[file.path])]
        outcome.done_earlier = len(files) - len(waiting)
        try:
            _segment_files(batch, waiting, identities, outcome)
        except BaseException:
            with suppress(OSError, sqlite3.Error):  # the first failure is the one to tell of
                journal.abandon()
                write_records(folder, journal)
            raise
        write_records(folder, journal)
        journal.write_spare()
        restore_previews(journal)
        if coco or (folder / "coco.json").exists():
            write_coco(folder, journal)
        summaries.write_report(folder, journal, batch.model, outcome.skipped)
        outcome.unusable = [sentence for file in files if (sentence := _unusable(batch, file))]
    return outcome


@contextmanager
def explaining_failures(folder: Path) -> Iterator[None]:
    """Turn a failure to write to `folder` into a sentence with its cause and the way on."""
    way_on = "repeat the command; what was finished is kept."
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if is_disk_full(error):
            raise PolypError(f"The disk that holds {folder} is full. Make room and {way_on}") from error
        check = "Check its disk for room and faults, and your right to write there"
        raise PolypError(f"Cannot write to {folder} ({error}). {check}. Then {way_on}") from error


def _segment_files(batch: Batch, files: list[Input], identities: dict[str, Identity], outcome: Outcome) -> None:
    def segment(item: tuple[Input, Decoded]) -> tuple[Input, Segmented]:
        file, decoded = item
        if not isinstance(decoded, Frame):
            return file, decoded
        try:
            return file, (decoded, batch.segmenter(decoded.pixels, batch.options.field_of_view))
        except MediaError as error:
            return file, MediaError(f"{file.path}: {error}")

    streams = batch.segmenter.streams
    with (
        tqdm(unit=" frames", disable=None, leave=False) as bar,
        closing(read_ahead(_decode(files))) as decoded,
        closing(thread_map(segment, decoded, streams, ahead=3 * streams)) as events,
    ):
        for file, group in itertools.groupby(events, itemgetter(0)):
            _write_file(batch, file, identities[file.path], map(itemgetter(1), group), outcome, bar.update)


def _decode(files: Iterable[Input]) -> Generator[tuple[Input, Decoded], None, None]:
    for file in files:
        try:
            source = open_source(file.path)
            with closing(source.frames):
                if source.kind == "video":
                    yield file, None
                    continue
                yield file, source
                yield from ((file, frame) for frame in source.frames)
        except MediaError as error:
            yield file, error


def _write_file(
    batch: Batch,
    file: Input,
    identity: Identity,
    events: Iterator[Segmented],
    outcome: Outcome,
    count: Callable[[], object],
) -> None:
    journal, first = batch.journal, next(events)
    if isinstance(first, NotEndoscopyError):
        journal.forget(file.path)
        outcome.skipped.append(str(first))
        return
    if first is None:
        failure, source = record_video(batch, file, identity, count)
        journal.take(file, "error")
    else:
        journal.begin(file, identity)
        source = first if isinstance(first, Source) else None
        failure = _write_stills(StillsWriter(batch, file, source), events, count) if source else str(first)
    if failure:
        outcome.errors.append(failure)
        lost = [loss.as_json() for loss in source.lost] if source else []
        journal.add(file, "error", {"status": "error", "error": failure, "lost": lost})
    else:
        outcome.segmented += 1
    journal.end(file, done=not failure)


def _write_stills(writer: StillsWriter, events: Iterator[Segmented], count: Callable[[], object]) -> str | None:
    """Returns what went wrong, if anything."""
    for event in events:
        if not isinstance(event, tuple):
            return str(event)
        writer.add(*event)
        count()
    writer.finish()
    return writer.error


def _unusable(batch: Batch, file: Input) -> str | None:
    for video in map(json.loads, batch.journal.lines("video", source=file.path)):
        if video.get("unusable"):
            reasons = ", ".join(f"{frames} {reason}" for reason, frames in video["unusable"].items())
            return f"{file.path}: {video['usable_share']:.0%} of {video['frames']} frames are usable ({reasons})"
    images = [json.loads(line).get("reason") for line in batch.journal.lines("image", source=file.path)]
    if found := [reason for reason in images if reason]:
        which = f"{len(found)} of {len(images)} frames: " if len(images) > 1 else ""
        return f"{file.path}: {which}{', '.join(sorted(set(found)))}"
    return None
