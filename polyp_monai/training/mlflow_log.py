"""Logging a run to MLflow, without its paths and without ever waiting long for the server."""

import json
import logging
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.entities import Metric, Param

from polyp_monai.data.samples import read_sample
from polyp_monai.errors import PolypError
from polyp_monai.stored.privacy import DATA_PATHS, without_paths
from polyp_monai.training import processes
from polyp_monai.training.description import versions
from polyp_monai.training.folder import LOCK, RunFolder
from polyp_monai.training.watchdog import Watchdog

logger = logging.getLogger(__name__)
FOLDS_FILE = "folds.json"
"""In the folder above a fold's run, it names the parent run."""
_PATIENCE = 120
"""Seconds. MLflow's client can wait 16 minutes, and NCCL ends a run whose first process is away for 10."""
_LONGEST_PARAMETER = 6000


class MlflowStore:
    """The store at `MLFLOW_TRACKING_URI`, or else `mlruns.db` in `folder`."""

    def __init__(self, folder: Path) -> None:
        server = os.environ.get("MLFLOW_TRACKING_URI")
        self._artifacts = None if server else (folder.resolve() / "mlartifacts").as_uri()
        self.uri = server or f"sqlite:///{quote((folder.resolve() / 'mlruns.db').as_posix(), safe='/:')}"
        self.client = MlflowClient(self.uri)

    def create_run(self, experiment: str, name: str | None = None, parent: str | None = None) -> str:
        found = self.client.get_experiment_by_name(experiment)
        experiment_id = found.experiment_id if found else self.client.create_experiment(experiment, self._artifacts)
        tags = {f"version.{package}": version for package, version in versions().items()}
        if parent:
            tags["mlflow.parentRunId"] = parent
        return self.client.create_run(experiment_id, tags=tags, run_name=name).info.run_id

    def log_figures(self, run_id: str, figures: dict[str, float], step: int) -> None:
        now = int(time.time() * 1000)
        self.client.log_batch(run_id, [Metric(key, value, now, step) for key, value in figures.items()])


class MlflowLog:
    """Logs a run's settings, curves, versions and data fingerprint. A resumed run continues the same MLflow run.

    A thread of its own talks to the server. One that goes away costs only the logging: `history.csv` has the figures.

    Args:
        log_samples: also send the list of file names and four training images, which can identify patients.
        patience: how many seconds to wait for the server at the start, and again at the end.
    """

    def __init__(self, experiment: str, log_samples: bool, patience: float = _PATIENCE) -> None:
        self.experiment = experiment
        self.log_samples = log_samples
        self.patience = patience
        self._run_id = ""
        self._tasks: SimpleQueue[tuple[Callable[[], Any], Future[None]] | None] = SimpleQueue()

    def start(self, folder: RunFolder, parts: dict[str, str]) -> None:
        threading.Thread(target=self._work, daemon=True).start()
        try:
            self._submit(lambda: self._open(folder, parts)).result(self.patience)
        except Exception as error:  # from MLflow, its database or the clock
            self._tasks.put(None)
            cause = str(error) or f"It did not answer in {self.patience} seconds."
            raise PolypError(f"MLflow tracking failed to start. Check MLFLOW_TRACKING_URI. {cause}") from error
        self._run_id = folder.record["mlflow_run_id"]
        self._watchdog = Watchdog(self._store.uri, self._run_id, folder.path / LOCK)

    def add(self, figures: dict[str, float], prefix: str = "") -> None:
        run_id, epoch = self._run_id, int(figures["epoch"])
        named = {prefix + key: value for key, value in figures.items() if prefix or key != "epoch"}

        def warn(logged: Future[None]) -> None:
            if logged.exception():
                logger.warning("Epoch %d was not logged to MLflow: %s", epoch, logged.exception())

        self._submit(lambda: self._store.log_figures(run_id, named, epoch)).add_done_callback(warn)

    def finish(self, best: dict[str, float]) -> None:
        self.add(best, prefix="best_")
        self.stop("FINISHED")

    def stop(self, status: str) -> None:
        run_id, self._run_id = self._run_id, ""
        if not run_id:
            return
        self._watchdog.dismiss()
        stopped = self._submit(lambda: self._store.client.set_terminated(run_id, status))
        self._tasks.put(None)
        try:
            stopped.result(self.patience if status == "FINISHED" else min(self.patience, 5))
        except Exception as error:  # from MLflow, its database or the clock
            logger.warning("The end of the run was not logged to MLflow: %s", str(error) or "it did not answer")

    def _submit(self, task: Callable[[], Any]) -> Future[None]:
        done: Future[None] = Future()
        self._tasks.put((task, done))
        return done

    def _work(self) -> None:
        """Not an executor's thread, which Python would wait for at exit."""
        while entry := self._tasks.get():
            task, done = entry
            try:
                done.set_result(task())
            except Exception as error:
                done.set_exception(error)

    def _open(self, folder: RunFolder, parts: dict[str, str]) -> None:
        folds_file = folder.path.absolute().parent / FOLDS_FILE
        is_fold = bool(folder.description.data.held_out) and folds_file.exists()
        self._store = MlflowStore(folds_file.parent if is_fold else folder.path)
        if not folder.record.get("mlflow_run_id"):
            parent = json.loads(folds_file.read_bytes()).get("mlflow_run_id") if is_fold else None
            run_id = self._store.create_run(self.experiment, folder.path.name if is_fold else None, parent)
            self._describe(run_id, folder, parts)
            folder.remember(mlflow_run_id=run_id)
        self._store.client.update_run(folder.record["mlflow_run_id"], "RUNNING")

    def _describe(self, run_id: str, folder: RunFolder, parts: dict[str, str]) -> None:
        run = folder.description
        model = {name: getattr(run.spec, name) for name in vars(run.spec)}
        model |= {name: run.spec.network_args.get(name) for name in ("encoder", "presence")}
        values = without_paths(run.settings | run.parts | model) | parts | run.facts()
        values["processes"] = processes.world_size()
        parameters = []
        for key, value in values.items():
            text = value if isinstance(value, str) else json.dumps(value)
            if key not in DATA_PATHS:
                parameters.append(Param(key.replace("#", "."), text[:_LONGEST_PARAMETER]))
        self._store.client.log_batch(run_id, params=parameters)
        if self.log_samples:
            self._store.client.log_artifact(run_id, str(folder.path / "split.csv"))
            for index, entry in enumerate(run.data.train[:4]):
                self._store.client.log_image(run_id, read_sample(entry.sample)[0], f"samples/{index}.png")
