"""Which model the server answers with."""

import json
from functools import cached_property
from pathlib import Path

from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.media.files import write_text
from polyp_monai.resources import SHIPPED


class ServedModel:
    """The model that the server was started with, or the latest finished fine-tune of it.

    Training runs in another process, and announces its result only when it has finished, in `runs/served.json`.
    """

    def __init__(self, base: str, runs: Path) -> None:
        self.base, self.runs = base, runs
        self._tuned: tuple[str, Segmenter] | None = None

    @cached_property
    def _base(self) -> Segmenter:
        return Segmenter.load(self.base)

    def announced(self) -> dict[str, str]:
        """Each starting model's fingerprint, to the run that fine-tuned it last."""
        file = self.runs / "served.json"
        return json.loads(file.read_bytes()) if file.exists() else {}

    def run_name(self) -> str | None:
        """A release with new shipped weights does not take the user's fine-tune of the old ones out of service."""
        announced = self.announced()
        if self._base.fingerprint in announced or self.base not in SHIPPED:
            return announced.get(self._base.fingerprint)
        return max((name for name in announced.values() if self._start_of(name) == self.base), default=None)

    def _start_of(self, name: str) -> str | None:
        record = self.runs / name / "run.json"
        return json.loads(record.read_bytes())["settings"].get("init_from") if record.exists() else None

    def segmenter(self) -> Segmenter:
        if not (name := self.run_name()):
            return self._base
        if not self._tuned or self._tuned[0] != name:
            self._tuned = name, Segmenter.load(self.runs / name)
        return self._tuned[1]

    def announce(self, run: Path) -> None:
        write_text(self.runs / "served.json", json.dumps(self.announced() | {self._base.fingerprint: run.name}))
