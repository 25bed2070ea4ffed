"""The results of a live session, kept whole on disk at every moment."""

import itertools
import sqlite3
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from polyp_monai.batch import summaries
from polyp_monai.batch.inputs import Input
from polyp_monai.batch.records import write_records, write_video_records
from polyp_monai.batch.videos import VideoRecorder
from polyp_monai.batch.writer import Batch, Options
from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.media.frames import Frame, Loss, Source
from polyp_monai.procedure.hindsight import Step

_SECONDS_BETWEEN_REPORTS = 10


class Recording:
    """Adds a session to an output folder as one more video. Each frame's line is written at once."""

    def __init__(self, folder: Path, options: Options, segmenter: Segmenter, label: str) -> None:
        self._batch = Batch.open(folder, options, segmenter, [label])
        journal = self._batch.journal
        started = f"live-{datetime.now():%Y%m%d-%H%M%S}"
        candidates = itertools.chain([started], (f"{started}-{number}" for number in itertools.count(2)))
        taken = set(journal.names().values())
        name = next(name for name in candidates if name not in taken)
        self._file = Input(f"{name} of {label}", name, name)
        journal.begin(self._file)
        self._source = Source("video", (frame for frame in list[Frame]()))
        self._recorder = VideoRecorder(self._batch, self._file, self._source, keep_frames=True)
        self._findings = 0
        write_records(folder, journal)
        self._write_report()
        self._lines = (folder / "results.jsonl").open("ab", buffering=0)

    def add(self, step: Step) -> None:
        line = self._recorder.add(step)
        latest = max((finding.number for finding in step.changed), default=0)
        if latest > self._findings:
            self._findings = latest
            self.save(self._source.lost)
            self._write_report()
        self._lines.write(f"{line}\n".encode())

    def save(self, lost: list[Loss], complete: bool = False) -> None:
        self._source.lost = list(lost)
        self._recorder.write_summary(complete)
        self._batch.journal.commit()
        write_video_records(self._batch.folder, self._batch.journal)
        if time.monotonic() - self._reported > _SECONDS_BETWEEN_REPORTS:
            self._write_report()

    def finish(self, lost: list[Loss], failure: str | None) -> None:
        journal = self._batch.journal
        self.save(lost, complete=failure is None)
        if failure:
            journal.add(self._file, "error", {"status": "error", "error": failure})
        journal.end(self._file, done=True)
        self._lines.close()
        write_records(self._batch.folder, journal)
        journal.write_spare()
        self._write_report()

    def close(self) -> None:
        self._lines.close()
        with suppress(sqlite3.Error):
            self._batch.close()

    def _write_report(self) -> None:
        summaries.write_report(self._batch.folder, self._batch.journal, self._batch.model, [])
        self._reported = time.monotonic()
