"""A run's folder: claiming it, checkpoints, resuming, and the best model."""

import json
import re
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from ignite.engine import Events

from polyp_monai.data.splits import TrainingData
from polyp_monai.errors import PolypError
from polyp_monai.media.files import atomic, is_litter, write_text
from polyp_monai.media.spreadsheets import write_csv
from polyp_monai.stored.configs import FORMAT, FORMAT_KEY
from polyp_monai.stored.spec import ModelSpec
from polyp_monai.training import processes
from polyp_monai.training.bundle_writer import write_bundle
from polyp_monai.training.trainer import MultiScaleTrainer

PATH_SETTINGS = ("dataset_dir", "val_dir", "output_dir", "bundle_root")
"""A path can name a patient, so these stay out of the bundle and off the tracking server."""
_MACHINE_SETTINGS = ("device", "accelerator", "workers", "cache_images", "compile", "tracking_enabled", "log_samples")


def _is_foreign(name: str) -> bool:
    """MONAI's own `--tracking mlflow` writes two files before the run starts."""
    return not (is_litter(name) or re.fullmatch(r"mlruns\.db|config_\d+_\d+\.json", name))


class Run:
    """Keeps a run in `output_dir`, and as a handler saves and restores its trainer. Only the first process writes.

    The folder must be empty, or hold an unfinished run with the same settings and data, which then resumes.

    Attributes:
        record: what `run.json` holds: the settings, the data's fingerprint and the MLflow run's id.
    """

    def __init__(self, output_dir: str | None, settings: dict[str, Any], spec: ModelSpec, data: TrainingData) -> None:
        self.folder, self.spec, self.data = Path(str(output_dir)), spec, data
        self.settings = {key: value for key, value in settings.items() if key not in PATH_SETTINGS}
        self.record: dict[str, Any] = {
            FORMAT_KEY: FORMAT,
            "settings": {key: value for key, value in self.settings.items() if key not in _MACHINE_SETTINGS},
            "processes": processes.world_size(),
            "data": data.fingerprint,
            "split": [len(data.train), len(data.validation)],
        }
        self.best: dict[str, Any] = {}
        self.history: list[dict[str, float]] = []
        self._lock = FileLock(self.folder / ".lock", timeout=0)

    def attach(self, trainer: MultiScaleTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._start)
        if processes.rank() == 0:
            trainer.add_event_handler(Events.EPOCH_COMPLETED, self._save)
            trainer.add_event_handler(Events.COMPLETED, self._finish)
            trainer.add_event_handler(Events.EXCEPTION_RAISED, self._fail)

    def remember(self, **values: Any) -> None:
        self.record |= values
        write_text(self.folder / "run.json", json.dumps(self.record, indent=2) + "\n")

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "training_images": len(self.data.train),
            "validation_images": len(self.data.validation),
            "data_fingerprint": self.data.fingerprint,
            "mlflow_run_id": self.record.get("mlflow_run_id"),
            **{key: value for key, value in self.best["metrics"].items() if key == "epoch" or key.startswith("val_")},
        }

    def _start(self, trainer: MultiScaleTrainer) -> None:
        checkpoint = processes.gather(self._claim() if processes.rank() == 0 else None)[0]
        if checkpoint:
            for name, part in trainer.checkpointed().items():
                part.load_state_dict(checkpoint[name])
            self.best, self.history = checkpoint["best"], checkpoint["history"]
            if processes.rank() == 0:
                print(f"Resuming {self.folder} after epoch {trainer.state.epoch}", flush=True)

    def _claim(self) -> dict[str, Any] | None:
        """Lock the folder and return its last checkpoint, if it has one."""
        record_file, checkpoint_file = self.folder / "run.json", self.folder / "checkpoint.pt"
        self.folder.mkdir(parents=True, exist_ok=True)
        if not record_file.exists() and any(_is_foreign(entry.name) for entry in self.folder.iterdir()):
            raise PolypError(f"{self.folder} is not empty. A run overwrites nothing: choose another folder.")
        try:
            self._lock.acquire()
        except Timeout:
            raise PolypError(f"Another process is training in {self.folder}") from None
        stored = json.loads(record_file.read_bytes()) if record_file.exists() else {}
        if stored.get("finished"):
            raise PolypError(f"{self.folder} holds a finished run. A run overwrites nothing: choose another folder.")
        if checkpoint_file.exists() or (self.folder / "bundle").exists():
            self._require_same(stored)
            self.record = stored
            return torch.load(checkpoint_file, map_location="cpu", weights_only=True)
        self.remember()
        parts = {"train": self.data.train, "validation": self.data.validation}
        rows = (
            {"image": str(one.image.resolve()), "mask": str(one.mask.resolve()) if one.mask else "none"}
            | {"group": one.group, "split": split}
            for split, samples in parts.items()
            for one in samples
        )
        write_csv(self.folder / "split.csv", ("image", "mask", "group", "split"), rows)
        return None

    def _require_same(self, stored: dict[str, Any]) -> None:
        now = json.loads(json.dumps(self.record))
        before, after = ({**record.get("settings", {}), **record, "settings": None} for record in (stored, now))
        if changed := [f"{key} was {before[key]!r}" for key in after if key in before and before[key] != after[key]]:
            raise PolypError(
                f"{self.folder} holds an unfinished run in which {', '.join(changed)}. "
                "Repeat its command to resume it, or choose another folder."
            )

    def _save(self, trainer: MultiScaleTrainer) -> None:
        metrics = {"epoch": trainer.state.epoch, **trainer.state.metrics}
        self.history.append(metrics)
        # Until an epoch has been validated, the latest one is the best.
        to_beat = self.best.get("metrics", {}).get("val_score")
        improved = to_beat is None or metrics.get("val_score", to_beat) > to_beat
        if improved:
            state = trainer.average.network.state_dict()
            weights = {key: value.to("cpu", copy=True).contiguous() for key, value in state.items()}
            self.best = {"metrics": metrics, "weights": weights}
        checkpoint = {name: part.state_dict() for name, part in trainer.checkpointed().items()}
        with atomic(self.folder / "checkpoint.pt", durable=True) as partial:
            torch.save({**checkpoint, FORMAT_KEY: FORMAT, "best": self.best, "history": self.history}, partial)
        columns = list(dict.fromkeys(key for row in self.history for key in row))
        write_csv(self.folder / "history.csv", columns, self.history)
        if improved:
            self._write_bundle()

    def _write_bundle(self) -> None:
        write_bundle(self.folder / "bundle", self.spec, self.best["weights"], self.settings, self.summary)

    def _finish(self) -> None:
        self._write_bundle()
        self.remember(finished=True, summary=self.summary)
        self._lock.release()
        print(f"Wrote {self.folder / 'bundle'} from epoch {self.summary['epoch']}", flush=True)

    def _fail(self, error: BaseException) -> None:
        self._lock.release()
        raise error
