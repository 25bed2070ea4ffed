"""Pre-annotation, active learning and fine-tuning."""

import csv
import json
import math
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.interfaces.tasks.train import TrainTask
from monailabel.utils.async_tasks.utils import tasks

from polyp_monai.bundle.workflows import train
from polyp_monai.errors import MediaError, UsageError
from polyp_monai.inference.findings import Result
from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.integrations.label import formats
from polyp_monai.integrations.label.datastore import StudyFolder
from polyp_monai.integrations.label.extraction import uncertainty
from polyp_monai.integrations.label.parameters import training_settings
from polyp_monai.integrations.label.served import ServedModel
from polyp_monai.integrations.label.studies import groups_of_studies
from polyp_monai.media.spreadsheets import read_lines, write_csv

_RANKING_SECONDS = 20
_RESERVED_SECONDS = 600
_RUN_NAME = "%Y%m%d-%H%M%S"


class Preannotate(InferTask):
    def __init__(self, served: ServedModel) -> None:
        super().__init__(InferType.SEGMENTATION, {"polyp": 1}, 2, "Outlines polyps in a colonoscopy frame")
        self.served = served

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
        segmenter = self.served.segmenter()
        return answer_with(segmenter(request["image"]), segmenter, request)


def answer_with(result: Result, segmenter: Segmenter, request: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """The mask's file, unless only JSON is asked for, and that JSON."""
    answer = {
        "label_names": {"polyp": 1},
        "model": segmenter.fingerprint,
        "usable": result.usable,
        "reason": result.reason,
        "polyps": [polyp.as_json() for polyp in result.polyps],
        "annotations": formats.as_annotations(result.polyps),
    }
    if request.get("output") == "json":
        return None, answer
    path = Path(tempfile.gettempdir()) / f"{uuid.uuid4().hex}{request.get('result_extension') or '.png'}"
    formats.write_mask(path, result.mask, Path(request["image"]))
    return str(path), answer


class MostUncertain(Strategy):
    """A frame that was handed out in the last ten minutes goes last, so that colleagues get different ones."""

    def __init__(self, served: ServedModel) -> None:
        super().__init__("The unlabelled frame about which the model is least sure")
        self.served = served
        self._model = ""
        self._scores: dict[str, float] = {}

    def __call__(self, request: dict[str, Any], datastore: StudyFolder) -> dict[str, Any] | None:
        segmenter, deadline = self.served.segmenter(), time.monotonic() + _RANKING_SECONDS
        if self._model != segmenter.fingerprint:
            self._model, self._scores = segmenter.fingerprint, {}
        unlabelled = datastore.get_unlabeled_images()
        for name in unlabelled:
            if name not in self._scores and time.monotonic() < deadline:
                try:
                    self._scores[name] = uncertainty(segmenter(datastore.image_path(name)).probability)
                except MediaError:
                    self._scores[name] = -1

        def priority(name: str) -> tuple[float, float]:
            handed_out = datastore.get_image_info(name).get("strategy", {}).get(request["strategy"], {}).get("ts", 0)
            return -handed_out if time.time() - handed_out < _RESERVED_SECONDS else 0, self._scores[name]

        best = max((name for name in unlabelled if self._scores.get(name, -1) >= 0), key=priority, default=None)
        unranked = sum(name not in self._scores for name in unlabelled)
        return {"id": best, "uncertainty": self._scores[best], "unranked": unranked} if best else None


class FineTune(TrainTask):
    """Each fine-tune starts from the server's starting model and learns from all final labels, in a new run folder."""

    def __init__(self, served: ServedModel) -> None:
        super().__init__("Fine-tunes a copy of the model on the saved labels")
        self.served = served

    def config(self) -> dict[str, Any]:
        defaults = training_settings({})
        return {"max_epochs": defaults["epochs"], "val_split": defaults["val_fraction"]}

    def stats(self) -> dict[str, Any]:
        """The served fine-tune's figures, and the progress of one that is running. Slicer needs numbers in both."""
        stats: dict[str, Any] = {}
        if name := self.served.run_name():
            summary = json.loads((self.served.runs / name / "run.json").read_bytes())["summary"]
            stats = {
                key: value for key, value in summary.items() if not isinstance(value, float) or math.isfinite(value)
            }
            stats |= {"bundle": str(self.served.runs / name / "bundle"), "best_metric": stats.get("val_dice") or 0.0}
        running = [task for task in tasks("train") if task["status"] == "RUNNING"]
        return stats | self._progress(running[-1]) if running else stats

    def _progress(self, task: dict[str, Any]) -> dict[str, Any]:
        started = time.strftime(_RUN_NAME, time.strptime(task["start_ts"], "%Y-%m-%d %H:%M:%S"))
        histories = sorted(path for path in self.served.runs.glob("[0-9]*/history.csv") if path.parent.name > started)
        rows = list(csv.DictReader(read_lines(histories[-1]))) if histories else []
        scores = [float(row["val_dice"]) for row in rows if row.get("val_dice")]
        return {
            "epoch": len(rows),
            "total_epochs": max(training_settings(task["request"])["epochs"], 1),
            "best_metric": max(filter(math.isfinite, scores), default=0.0),
        }

    def __call__(self, request: dict[str, Any], datastore: StudyFolder) -> dict[str, Any]:
        settings = training_settings(request)
        ids = datastore.get_labeled_images()
        if len(ids) < 2:
            raise UsageError("Save at least two labels before fine-tuning")
        rows = [
            {"image": datastore.get_image_uri(name), "mask": datastore.get_label_uri(name, "final"), "group": group}
            for name, group in zip(ids, groups_of_studies(ids), strict=True)
        ]
        run = self.served.runs / f"{time.strftime(_RUN_NAME)}-{uuid.uuid4().hex[:4]}"
        write_csv(manifest := run / ".labels.csv", ("image", "mask", "group"), rows)
        train(manifest, run, (), init_from=self.served.base, **settings)
        self.served.announce(run)
        return self.stats()
