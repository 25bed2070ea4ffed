"""MLflow tracking."""

import json
import logging
import os
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ignite.engine import Engine, Events
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from polyp_monai.errors import PolypError
from polyp_monai.media.sources import read_image
from polyp_monai.training import processes
from polyp_monai.training.bundle_writer import versions
from polyp_monai.training.run import Run

logger = logging.getLogger(__name__)


class Tracking:
    """Log a run's settings, curves, versions and data fingerprint. A resumed run continues the same MLflow run.

    The store is `MLFLOW_TRACKING_URI`, or else `mlruns.db` in the run's folder.

    Args:
        log_samples: also send the list of file names and four training images, which can identify patients.
    """

    def __init__(self, run: Run, experiment: str, log_samples: bool) -> None:
        self.run, self.experiment, self.log_samples = run, experiment, log_samples
        self._run_id = ""

    def attach(self, engine: Engine) -> None:
        if processes.rank() == 0:
            engine.add_event_handler(Events.STARTED, self._start)
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._log_epoch)
            engine.add_event_handler(Events.COMPLETED, self._finish)

    def _start(self) -> None:
        folder = self.run.folder.resolve()
        server = os.environ.get("MLFLOW_TRACKING_URI")
        try:
            self.client = MlflowClient(server or f"sqlite:///{quote((folder / 'mlruns.db').as_posix(), safe='/:')}")
            self._run_id = self.run.record.get("mlflow_run_id") or self._create_run(None if server else folder)
            self.client.update_run(self._run_id, "RUNNING")
        except MlflowException as error:
            raise PolypError(f"MLflow tracking failed to start. Check MLFLOW_TRACKING_URI. {error}") from error

    def _create_run(self, local_folder: Path | None) -> str:
        if experiment := self.client.get_experiment_by_name(self.experiment):
            experiment_id = experiment.experiment_id
        else:
            artifacts = (local_folder / "mlartifacts").as_uri() if local_folder else None
            experiment_id = self.client.create_experiment(self.experiment, artifacts)
        tags = {f"version.{name}": version for name, version in versions().items()}
        run_id = self.client.create_run(experiment_id, tags=tags).info.run_id
        spec, data = self.run.spec, self.run.data
        values: dict[str, Any] = self.run.settings | {
            "architecture": spec.architecture,
            "encoder": spec.network_args["encoder"],
            "image_size": spec.image_size,
            "data_fingerprint": data.fingerprint,
            "training_images": len(data.train),
            "validation_images": len(data.validation),
            "processes": processes.world_size(),
        }
        for key in ("pretrained", "init_from"):
            values[key] = Path(values[key]).name if isinstance(values[key], str) else values[key]
        texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in values.items()}
        self.client.log_batch(run_id, params=[Param(key, text) for key, text in texts.items()])
        if self.log_samples:
            self.client.log_artifact(run_id, str(self.run.folder / "split.csv"))
            for index, sample in enumerate(data.train[:4]):
                self.client.log_image(run_id, read_image(sample.image), f"samples/{index}.png")
        self.run.remember(mlflow_run_id=run_id)
        return run_id

    def _log_epoch(self, engine: Engine) -> None:
        self._log(engine.state.metrics, engine.state.epoch)

    def _finish(self) -> None:
        best = self.run.best["metrics"]
        self._log({f"best_{key}": value for key, value in best.items()}, best["epoch"], finished=True)

    def _log(self, values: dict[str, float], epoch: int, finished: bool = False) -> None:
        """A server that goes away must not end hours of training; `history.csv` has the same figures."""
        now = int(time.time() * 1000)
        try:
            self.client.log_batch(self._run_id, [Metric(key, value, now, epoch) for key, value in values.items()])
            if finished:
                self.client.set_terminated(self._run_id)
        except MlflowException as error:
            logger.warning("Epoch %d was not logged to MLflow: %s", epoch, error)
