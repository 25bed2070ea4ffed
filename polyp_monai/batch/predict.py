"""Running a model over files and folders."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tqdm import tqdm

from polyp_monai.batch import summaries
from polyp_monai.batch.inputs import Input, find_inputs
from polyp_monai.batch.journal import Journal, stamp, stored_names
from polyp_monai.batch.writer import Options, SourceWriter
from polyp_monai.errors import MediaError, NotEndoscopyError
from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.media.frames import Frame, Source
from polyp_monai.media.sources import open_source
from polyp_monai.parallel import read_ahead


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

    Files that an earlier call finished with the same model and options are not done again.
    """
    options = options or Options()
    files, skipped = find_inputs(inputs, folder, stored_names(folder), dicom_only)
    settings = {"model, threshold or tiling": segmenter.fingerprint}
    settings |= {f"setting for {key}": value for key, value in asdict(options).items()}
    with closing(Journal(folder, settings)) as journal:
        waiting = [file for file in files if not journal.is_done(file)]
        outcome = Outcome(done_earlier=len(files) - len(waiting), skipped=skipped)
        try:
            with (
                closing(read_ahead(_decode(waiting))) as decoded,
                tqdm(unit=" frames", disable=None, leave=False) as bar,
            ):
                for file in waiting:
                    bar.set_description(file.shown, refresh=False)
                    _predict_file(segmenter, file, decoded, folder, journal, options, outcome, bar)
        finally:
            journal.abandon()
            summaries.write_records(folder, journal)
        if coco or (folder / "coco.json").exists():
            summaries.write_coco(folder, journal)
        summaries.write_report(folder, journal, segmenter.model.name, outcome.skipped)
    return outcome


def _decode(files: Iterable[Input]) -> Iterator[Source | Frame | MediaError | None]:
    """For each file: its source, its frames, and then None. An error takes the place of all that is left."""
    for file in files:
        try:
            source = open_source(file.path)
            yield source
            yield from source.frames
            yield None
        except MediaError as error:
            yield error


def _predict_file(
    segmenter: Segmenter,
    file: Input,
    decoded: Iterator[Source | Frame | MediaError | None],
    folder: Path,
    journal: Journal,
    options: Options,
    outcome: Outcome,
    bar: tqdm,
) -> None:
    item, before = next(decoded), stamp(file)
    if isinstance(item, NotEndoscopyError):
        outcome.skipped.append(str(item))
        return
    journal.begin(file)
    error = item if isinstance(item, MediaError) else None
    if isinstance(item, Source):
        writer = SourceWriter(folder, journal, options, segmenter.fingerprint, file, item)
        with writer.open_files:
            while isinstance(item := next(decoded), Frame):
                writer.add(item, segmenter(item.pixels))
                bar.update()
            writer.finish(complete=item is None)
        error = item if isinstance(item, MediaError) else writer.error
    if error:
        outcome.errors.append(str(error))
        journal.add(file, "error", {"status": "error", "error": str(error)})
        journal.end(file, None)
    else:
        outcome.segmented += 1
        journal.end(file, {"stamp": before, "mask": writer.last_mask})
