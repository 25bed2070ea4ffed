"""Going through the selected studies, once or again and again."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from filelock import FileLock, Timeout

from polyp_monai.errors import MediaError, PolypError
from polyp_monai.integrations.pacs.archive import UID
from polyp_monai.integrations.pacs.connection import RefusedError
from polyp_monai.integrations.pacs.selection import Selection
from polyp_monai.integrations.pacs.study import FETCHED, Job, Study, Visit
from polyp_monai.media.files import write_text

_SETTINGS = ".pacs.json"
_RECHECKED = 20
"""How many finished studies a round lists again, in turn. A search does not show every change."""


@contextmanager
def claim_output(job: Job) -> Iterator[None]:
    """Keep other processes and other settings out of the output folder, and leave no fetched file in it."""
    job.output.mkdir(parents=True, exist_ok=True)
    lock = FileLock(job.output / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise PolypError(f"Another process is writing to {job.output}") from None
    try:
        shutil.rmtree(job.output / FETCHED, ignore_errors=True)  # left by a process that was killed
        _check_settings(job)
        yield
    finally:
        shutil.rmtree(job.output / FETCHED, ignore_errors=True)
        lock.release()


def _check_settings(job: Job) -> None:
    """A finished study is not fetched again, so the batch would never see that the settings have changed."""
    settings = {"model": job.segmenter.fingerprint, "coco": job.coco, **asdict(job.options)}
    path = job.output / _SETTINGS
    if not path.exists() or not any(job.output.glob("*/findings.json")):
        write_text(path, json.dumps(settings))
        return
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
    except ValueError:
        raise PolypError(f"{path} is damaged. Delete it, and repeat the command with the settings it had.") from None
    if changed := [key for key, value in stored.items() if json.dumps(settings.get(key)) != json.dumps(value)]:
        raise PolypError(f"{job.output} holds results made with another {changed[0]} setting. Choose another folder.")


class Rounds:
    """Remembers enough that a later round costs little more than one search, unless studies have grown.

    Attributes:
        missing: a sentence for each named study that the latest round did not find.
    """

    def __init__(self, job: Job, selection: Selection, watching: bool) -> None:
        self._job, self._selection, self._watching = job, selection, watching
        self._studies: dict[str, Study] = {}
        self._finished_sizes: dict[str, str] = {}
        self.missing: list[str] = []

    def next_round(self) -> Iterator[Visit]:
        """A study that fails is reported in its visit, and the rest go on. A PACS that fails ends the round."""
        sizes, self.missing = self._selection.find(self._job.archive)
        for uid in list(self._finished_sizes)[:_RECHECKED]:
            del self._finished_sizes[uid]
        for uid, size in sizes.items():
            if self._finished_sizes.get(uid) == size:
                continue
            visit = self._visit(uid)
            if not visit.unfinished:
                self._finished_sizes[uid] = size
            yield visit

    def _visit(self, uid: str) -> Visit:
        if not UID.fullmatch(uid):
            return Visit("with no valid UID", errors=["The PACS lists a study whose UID is not a UID."])
        study = self._studies.setdefault(uid, Study(self._job, uid))
        try:
            return study.visit(may_grow=self._watching)
        except (RefusedError, MediaError) as error:
            return Visit(uid, errors=[str(error)], unfinished=True)
