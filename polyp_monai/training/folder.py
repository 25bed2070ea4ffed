"""A run's folder: claiming it, and the files in it."""

import json
import re
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from polyp_monai.errors import PolypError
from polyp_monai.media.files import is_litter, write_text
from polyp_monai.media.spreadsheets import write_csv
from polyp_monai.stored.configs import FORMAT, FORMAT_KEY
from polyp_monai.stored.migration import upgrade_run_record
from polyp_monai.stored.privacy import DATA_PATHS
from polyp_monai.stored.tensors import read_tensors, write_tensors
from polyp_monai.training import processes
from polyp_monai.training.description import RunDescription

LOCK = ".lock"
_MACHINE_SETTINGS = ("accelerator", "workers", "cache_gigabytes", "compile", "tracking_enabled", "log_samples")
_MADE_BY_STOCK_HANDLERS = re.compile(r"mlruns(\.db.*)?|config_\d+_\d+\.json|events\.out\.tfevents\..*")


def _holds_other_files(folder: Path) -> bool:
    """MONAI's MLflow and TensorBoard handlers write before the run starts."""
    for entry in folder.iterdir():
        if is_litter(entry.name) or _MADE_BY_STOCK_HANDLERS.fullmatch(entry.name):
            continue
        if not entry.is_dir() or _holds_other_files(entry):
            return True
    return False


class RunFolder:
    """It must be empty, or hold an unfinished run with the same settings and data, which then resumes.

    Attributes:
        record: what `run.json` holds: the settings, the data's fingerprint and the MLflow run's id.
    """

    def __init__(self, output_dir: str | None, description: RunDescription) -> None:
        self.path = Path(str(output_dir))
        self.description = description
        left_out = (*DATA_PATHS, *_MACHINE_SETTINGS)
        self.record: dict[str, Any] = {
            FORMAT_KEY: FORMAT,
            "settings": {key: value for key, value in description.settings.items() if key not in left_out},
            "parts": description.parts,
            "processes": processes.world_size(),
            "data": description.data.fingerprint,
            "split": [len(description.data.train), len(description.data.validation)],
        }
        self._checkpoint = self.path / "checkpoint.pt"
        self._lock = FileLock(self.path / LOCK, timeout=0)

    def claim(self) -> dict[str, Any] | None:
        """Lock the folder and return its last checkpoint, if it has one."""
        self.path.mkdir(parents=True, exist_ok=True)
        if not (self.path / "run.json").exists() and _holds_other_files(self.path):
            raise PolypError(f"{self.path} is not empty. A run overwrites nothing: choose another folder.")
        try:
            self._lock.acquire()
        except Timeout:
            raise PolypError(f"Another process is training in {self.path}") from None
        stored = self._stored_record()
        if stored.get("finished"):
            raise PolypError(f"{self.path} holds a finished run. A run overwrites nothing: choose another folder.")
        if self._checkpoint.exists() or (self.path / "bundle").exists():
            self._require_same(stored)
            self.record = stored
            return self._read_checkpoint()
        self.remember()
        self._write_split()
        return None

    def release(self) -> None:
        self._lock.release()

    def is_finished(self) -> bool:
        """Whether this very run has finished here. Raises if another has."""
        stored = self._stored_record()
        if stored.get("finished"):
            self._require_same(stored)
        return bool(stored.get("finished"))

    def remember(self, **values: Any) -> None:
        self.record |= values
        write_text(self.path / "run.json", json.dumps(self.record, indent=2) + "\n")

    def save(self, checkpoint: dict[str, Any]) -> None:
        write_tensors(self._checkpoint, {**checkpoint, FORMAT_KEY: FORMAT})
        columns = list(dict.fromkeys(key for row in checkpoint["history"] for key in row))
        write_csv(self.path / "history.csv", columns, checkpoint["history"])

    def _stored_record(self) -> dict[str, Any]:
        file = self.path / "run.json"
        try:
            stored = json.loads(file.read_bytes()) if file.exists() else {}
        except ValueError as error:
            raise self._cannot_resume(file, error) from error
        if stored.get(FORMAT_KEY, FORMAT) > FORMAT:
            raise PolypError(f"{self.path} has format {stored[FORMAT_KEY]}. Upgrade polyp-monai.")
        return upgrade_run_record(stored) if stored else stored

    def _read_checkpoint(self) -> dict[str, Any]:
        try:
            return read_tensors(self._checkpoint)
        except Exception as error:  # a damaged archive fails in zipfile, pickle or torch
            raise self._cannot_resume(self._checkpoint, error) from error

    def _cannot_resume(self, file: Path, error: Exception) -> PolypError:
        way_on = "Start again in another folder."
        if (self.path / "bundle").exists():
            way_on = f"Its best model is kept: go on from that in another folder, with --from {self.path / 'bundle'}"
        return PolypError(f"{file} is damaged or missing ({str(error)[:200]}), so the run cannot resume. {way_on}")

    def _require_same(self, stored: dict[str, Any]) -> None:
        now = json.loads(json.dumps(self.record))
        before, after = ({**record.get("settings", {}), **record, "settings": None} for record in (stored, now))
        changed = [f"{key} was {before[key]!r}" for key in after if key in before and before[key] != after[key]]
        if changed:
            raise PolypError(
                f"{self.path} holds a run in which {', '.join(changed)}. "
                "Repeat its command to resume it, or choose another folder."
            )

    def _write_split(self) -> None:
        data = self.description.data
        rows = []
        for split, entries in (("train", data.train), ("validation", data.validation), ("test", data.held_out)):
            for sample in (entry.sample for entry in entries):
                mask = sample.mask.resolve() if isinstance(sample.mask, Path) else sample.mask or "none"
                rows.append(
                    {"image": str(sample.image.resolve()), "mask": str(mask), "group": sample.group, "split": split}
                )
        write_csv(self.path / "split.csv", ("image", "mask", "group", "split"), rows)
