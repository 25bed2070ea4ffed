"""The handler that turns a MONAI trainer's epochs into a run: schedule, averaging, checkpoints and the best model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from monai.engines import Evaluator, SupervisedTrainer
from monai.handlers import LrScheduleHandler, from_engine
from monai.transforms import Randomizable
from monai.utils import is_scalar
from torch import nn

from polyp_monai.errors import PolypError, is_disk_full
from polyp_monai.memory import reusing_memory
from polyp_monai.training import processes
from polyp_monai.training.bundle_writer import write_bundle
from polyp_monai.training.folder import RunFolder
from polyp_monai.training.mlflow_log import MlflowLog
from polyp_monai.training.optimization import WeightAverage, create_schedule
from polyp_monai.training.progress import Progress
from polyp_monai.training.step import MultiScaleStep


class Run:
    """Only the first process writes. Each epoch is seeded on its own, so a resumed run repeats an unbroken one.

    Args:
        network: the trainer's, without any wrapper.
        evaluator: its key metric picks the best epoch. It always runs after the last one.
        handlers: the trainer's others. An `LrScheduleHandler` among them replaces `schedule`.
    """

    def __init__(
        self,
        folder: RunFolder,
        network: nn.Module,
        step: MultiScaleStep,
        evaluator: Evaluator,
        handlers: Sequence[Any],
        schedule: str,
        average_decay: float,
        seed: int,
        log: MlflowLog | None = None,
    ) -> None:
        self.folder = folder
        self.network = network
        self.step = step
        self.evaluator = evaluator
        self.own_schedules = [one.lr_scheduler for one in handlers if isinstance(one, LrScheduleHandler)]
        self.schedule = schedule
        self.average = WeightAverage(network, average_decay)
        self.seed = seed
        self.log = log if processes.rank() == 0 else None
        self.best: dict[str, Any] = {}
        self.history: list[dict[str, float]] = []
        self._progress = Progress()
        self._validated: dict[str, float] = {}

    def train(self, trainer: SupervisedTrainer) -> None:
        """Run `trainer`, which need not list this among its handlers."""
        if not trainer.has_event_handler(self._start):
            self.attach(trainer)
        try:
            with reusing_memory():
                trainer.run()
        except BaseException as error:  # another handler of exceptions may have raised before ours
            self._fail(error)

    def attach(self, trainer: SupervisedTrainer) -> None:
        self.average.attach(trainer, self.evaluator)
        self.evaluator.add_event_handler(Events.COMPLETED, self._note_validation)
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._finish_iteration)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._finish_epoch)
        trainer.add_event_handler(Events.EXCEPTION_RAISED, self._fail)
        if processes.rank() == 0:
            self._progress.attach(trainer)
            trainer.add_event_handler(Events.COMPLETED, self._finish)

    def _start(self, trainer: SupervisedTrainer) -> None:
        steps = trainer.state.max_epochs * trainer.state.epoch_length
        self._schedule = None if self.own_schedules else create_schedule(trainer.optimizer, self.schedule, steps)
        self._parts = {
            "loss_function": type(trainer.loss_function).__name__,
            "optimizer": type(trainer.optimizer).__name__,
        }
        checkpoint = processes.gather(self.folder.claim() if processes.rank() == 0 else None)[0]
        if checkpoint:
            for name, part in self._checkpointed(trainer).items():
                part.load_state_dict(checkpoint[name])
            self.best = checkpoint["best"]
            self.history = checkpoint["history"]
            if processes.rank() == 0:
                print(f"Resuming {self.folder.path} after epoch {trainer.state.epoch}", flush=True)
        if self.log:
            own = {"schedule": type(self.own_schedules[0]).__name__} if self.own_schedules else {}
            self.log.start(self.folder, self._parts | own)

    def _checkpointed(self, trainer: SupervisedTrainer) -> dict[str, Any]:
        """Everything whose `state_dict` a resumed run needs."""
        parts = {
            "trainer": trainer,
            "network": self.network,
            "average": self.average.network,
            "optimizer": trainer.optimizer,
            "schedule": self._schedule,
            "loss_scaler": self.step.loss_scaler,
            **{f"own_schedule_{number}": schedule for number, schedule in enumerate(self.own_schedules)},
        }
        return {name: part for name, part in parts.items() if part is not None}

    def _start_epoch(self, trainer: SupervisedTrainer) -> None:
        own_seed = int(np.random.default_rng([self.seed, trainer.state.epoch]).integers(2**31)) + processes.rank()
        torch.manual_seed(own_seed)
        transform = getattr(trainer.data_loader.dataset, "transform", None)  # type: ignore[union-attr]
        if isinstance(transform, Randomizable):
            transform.set_random_state(own_seed)
        self._losses: list[torch.Tensor] = []
        self._validated = {}

    def _finish_iteration(self, trainer: SupervisedTrainer) -> None:
        self._losses.append(torch.as_tensor(from_engine("loss", first=True)(trainer.state.output)).detach())
        self._rate = max(group["lr"] for group in trainer.optimizer.param_groups)
        if self._schedule:
            self._schedule.step()

    def _note_validation(self) -> None:
        metrics = self.evaluator.state.metrics
        self._validated = {name: float(value) for name, value in metrics.items() if is_scalar(value)}

    def _finish_epoch(self, trainer: SupervisedTrainer) -> None:
        epoch = trainer.state.epoch
        loss = float(np.mean(processes.gather(torch.stack(self._losses).mean().item())))
        if not np.isfinite(loss):
            raise PolypError(f"The loss became {loss} in epoch {epoch}. Lower the learning rates.")
        processes.share_buffers(self.network)
        processes.share_buffers(self.average.network)
        if epoch == trainer.state.max_epochs and not self._validated and self.evaluator.state.epoch_length:
            self.evaluator.run(epoch)
        figures = {"epoch": epoch, "loss": loss, "learning_rate": float(self._rate), **self._validated}
        if processes.rank() == 0:
            self._save(trainer, figures)
            self._progress.print_epoch(trainer, figures)
        if self.log:
            self.log.add(figures)

    def _is_best(self, figures: dict[str, float]) -> bool:
        """Until an epoch has been validated, the latest one is the best."""
        name = self.evaluator.state.key_metric_name
        to_beat = self.best.get("metrics", {}).get(name)
        return to_beat is None or (name in figures and self.evaluator.metric_cmp_fn(figures[name], to_beat))

    def _save(self, trainer: SupervisedTrainer, figures: dict[str, float]) -> None:
        self.history.append(figures)
        if self._is_best(figures):
            state = self.average.network.state_dict()
            weights = {key: value.to("cpu", copy=True).contiguous() for key, value in state.items()}
            self.best = {"metrics": figures, "weights": weights}
        checkpoint = {name: part.state_dict() for name, part in self._checkpointed(trainer).items()}
        self.folder.save({**checkpoint, "best": self.best, "history": self.history})
        if self.best["metrics"] is figures:
            self._write_bundle()

    def _summary(self) -> dict[str, Any]:
        best = {key: value for key, value in self.best["metrics"].items() if key not in ("loss", "learning_rate")}
        tracked = {"mlflow_run_id": self.folder.record.get("mlflow_run_id")}
        return self.folder.description.facts() | self._parts | tracked | best

    def _write_bundle(self) -> None:
        write_bundle(self.folder.path / "bundle", self.folder.description, self.best["weights"], self._summary())

    def _finish(self) -> None:
        self._write_bundle()
        self.folder.remember(finished=True, summary=self._summary())
        if self.log:
            self.log.finish(self.best["metrics"])
        self.folder.release()
        print(f"Wrote {self.folder.path / 'bundle'} from epoch {self.best['metrics']['epoch']}", flush=True)
        if not self.folder.description.spec.network_class():
            print("Its network is your own class, so only `python -m monai.bundle` runs it.", flush=True)

    def _fail(self, error: BaseException) -> None:
        if self.log:
            self.log.stop("FAILED" if isinstance(error, Exception) else "KILLED")
        self.folder.release()
        if isinstance(error, OSError) and is_disk_full(error):
            raise PolypError(
                f"The disk that holds {self.folder.path} is full. "
                "Free some space and repeat the command: the run resumes after its last saved epoch."
            ) from error
        raise error
