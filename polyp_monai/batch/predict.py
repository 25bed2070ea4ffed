"""Running a model over files and folders."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from tqdm import tqdm

from polyp_monai.batch import summaries
from polyp_monai.batch.inputs import Input, find_inputs
from polyp_monai.batch.journal import Journal, stamp, stored_names
from polyp_monai.batch.writer import Options, SourceWriter
from polyp_monai.errors import MediaError, NotEndoscopyError
from polyp_monai.inference.findings import Result
from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.media.frames import Frame, Source
from polyp_monai.media.sources import open_source
from polyp_monai.parallel import read_ahead, thread_map

Boundary = Source | MediaError | None
"""In a stream of frames: a file's source comes before them and None after. An error stands for all that is left."""


@dataclass
class Outcome:
    """How many files were segmented now and earlier, and a sentence for each that failed or was skipped."""

    segmented: int = 0
    done_earlier: int = 0
    errors: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def predict(
    segmenter: Segmenter,
    inputs: Sequence[Path],
    folder: Path,
    options: Options | None = None,
    coco: bool = False,
    dicom_only: bool = False,
) -> Outcome:
    """Segment every input into `folder`. A file that fails is recorded, and the rest go on.

    Files that an earlier call finished with the same model and options are not done again. Decoding and
    writing each have a thread, and inference has the segmenter's `streams`.
    """
    options = options or Options()
    files, skipped = find_inputs(inputs, folder, stored_names(folder), dicom_only)
    settings = {"model, threshold or tiling": segmenter.fingerprint}
    settings |= {f"setting for {key}": value for key, value in asdict(options).items()}
    with closing(Journal(folder, settings)) as journal:
        waiting = [(file, stamp(file)) for file in files if not journal.is_done(file)]
        outcome = Outcome(done_earlier=len(files) - len(waiting), skipped=skipped)
        create_writer = partial(SourceWriter, folder, journal, options, segmenter.fingerprint)
        decoded = read_ahead(_decode(file for file, _ in waiting))
        try:
            with closing(decoded), closing(read_ahead(_segment(segmenter, decoded))) as events:
                for file, before in waiting:
                    _write_file(file, before, events, create_writer, journal, outcome)
        finally:
            journal.abandon()
            summaries.write_records(folder, journal)
        if coco or (folder / "coco.json").exists():
            summaries.write_coco(folder, journal)
        summaries.write_report(folder, journal, f"{segmenter.model.name} ({segmenter.backend})", outcome.skipped)
    return outcome


def _decode(files: Iterable[Input]) -> Iterator[Boundary | Frame]:
    for file in files:
        try:
            source = open_source(file.path)
            yield source
            yield from source.frames
            yield None
        except MediaError as error:
            yield error


def _segment(segmenter: Segmenter, decoded: Iterable[Boundary | Frame]) -> Iterator[Boundary | tuple[Frame, Result]]:
    def segment(item: Boundary | Frame) -> Boundary | tuple[Frame, Result]:
        return (item, segmenter(item.pixels)) if isinstance(item, Frame) else item

    with tqdm(unit=" frames", disable=None, leave=False) as bar:
        # A still comes as three items: its source, its frame and None.
        for event in thread_map(segment, decoded, segmenter.streams, ahead=3 * segmenter.streams):
            bar.update(isinstance(event, tuple))
            yield event


def _write_file(
    file: Input,
    before: list[int] | None,
    events: Iterator[Boundary | tuple[Frame, Result]],
    create_writer: Callable[[Input, Source], SourceWriter],
    journal: Journal,
    outcome: Outcome,
) -> None:
    """Take one file's events. `before` is its stamp from before it was read."""
    event = next(events)
    if isinstance(event, NotEndoscopyError):
        outcome.skipped.append(str(event))
        return
    journal.begin(file)
    if isinstance(event, Source):
        writer = create_writer(file, event)
        with writer.open_files:
            while isinstance(event := next(events), tuple):
                writer.add(*event)
            writer.finish(complete=event is None)
        event = event or writer.error
    if event:
        outcome.errors.append(str(event))
        journal.add(file, "error", {"status": "error", "error": str(event)})
        journal.end(file, None)
    else:
        outcome.segmented += 1
        journal.end(file, {"stamp": before, "mask": writer.last_mask})
