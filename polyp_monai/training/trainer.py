"""The multi-scale training step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from ignite.engine import Events
from monai.data import DataLoader
from monai.engines import SupervisedTrainer
from torch import Tensor, nn

from polyp_monai.errors import PolypError, UsageError
from polyp_monai.inference.devices import autocast, half_precision
from polyp_monai.memory import reusing_memory
from polyp_monai.networks import PolypNetwork
from polyp_monai.training import processes
from polyp_monai.training.optimization import WeightAverage, create_schedule


class MultiScaleTrainer(SupervisedTrainer):
    """MONAI's trainer with multi-scale steps, clipping, a schedule and weight averaging.

    Each epoch is seeded on its own, so a resumed run repeats exactly what an unbroken one does.

    Args:
        scales: sizes relative to the batch's.
        scale_mode: `each` takes a step at every scale, as the papers do; `random` takes one step a batch.
        clip: the bound on every element of the gradient; 0 for none.
        kwargs: `SupervisedTrainer`'s other arguments.
    """

    def __init__(
        self,
        device: torch.device,
        network: PolypNetwork,
        train_data_loader: DataLoader,
        average: WeightAverage,
        schedule: str,
        scales: Sequence[float],
        scale_mode: str,
        clip: float,
        amp: bool,
        seed: int,
        **kwargs: Any,
    ) -> None:
        if scale_mode not in ("each", "random"):
            raise UsageError(f"scale_mode must be 'each' or 'random', not {scale_mode!r}")
        handlers = kwargs.pop("train_handlers", ())
        compiled = kwargs.pop("compile", False)
        super().__init__(device, train_data_loader=train_data_loader, network=network, decollate=False, **kwargs)
        self.model, self.average = network, average
        self.scales, self.scale_mode, self.clip, self.mixed, self.seed = scales, scale_mode, clip, amp, seed
        self.schedule = create_schedule(self.optimizer, schedule, self.state.max_epochs * self.state.epoch_length)
        self.loss_scaler = torch.amp.GradScaler(enabled=amp and half_precision(device) == torch.float16)
        if device.type == "cpu" and amp and half_precision(device):
            for module in network.modules():
                if hasattr(module, "fused_attn"):  # PyTorch's fused CPU attention is the slower one in bfloat16
                    module.fused_attn = False  # type: ignore[assignment]
        if processes.world_size() > 1:
            self.network = nn.parallel.DistributedDataParallel(network)
        if compiled:
            self.network = torch.compile(self.network, dynamic=False)  # type: ignore[assignment]
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._finish_epoch)
        self._register_handlers(handlers)

    def run(self) -> None:  # type: ignore[override]
        with reusing_memory():
            super().run()

    def checkpointed(self) -> dict[str, Any]:
        """Everything whose `state_dict` a resumed run needs."""
        return {
            "trainer": self,
            "network": self.model,
            "average": self.average.network,
            "optimizer": self.optimizer,
            "schedule": self.schedule,
            "loss_scaler": self.loss_scaler,
        }

    def _start_epoch(self) -> None:
        self._random = np.random.default_rng([self.seed, self.state.epoch])
        own_seed = int(self._random.integers(2**31)) + processes.rank()
        torch.manual_seed(own_seed)
        self.data_loader.dataset.transform.set_random_state(own_seed)  # type: ignore[union-attr]
        self._losses: list[Tensor] = []
        self.state.metrics = {}
        self.network.train()

    def _finish_epoch(self) -> None:
        loss = float(np.mean(processes.gather(torch.stack(self._losses).mean().item())))
        if not np.isfinite(loss):
            raise PolypError(f"The loss became {loss} in epoch {self.state.epoch}. Lower the learning rates.")
        self.state.metrics |= {"loss": loss, "learning_rate": float(max(self.schedule.get_last_lr()))}
        processes.share_buffers(self.model)
        processes.share_buffers(self.average.network)

    def _iteration(self, engine: Any, batchdata: dict[str, Tensor]) -> dict[str, Tensor]:
        image, label = (batchdata[key].to(self.state.device, non_blocking=True) for key in ("image", "label"))
        scales = self.scales if self.scale_mode == "each" else [self._random.choice(self.scales)]
        loss = torch.stack([self._step(image, label, scale) for scale in scales]).mean()
        self.schedule.step()
        self.average.update(self.state.iteration)
        self._losses.append(loss)
        return {"loss": loss}

    def _step(self, image: Tensor, label: Tensor, scale: float) -> Tensor:
        if scale != 1:
            multiple = self.model.encoder.multiple
            size = max(round(image.shape[-1] * scale / multiple), 1) * multiple
            image, label = (F.interpolate(one, size, mode="bilinear", antialias=True) for one in (image, label))
        with autocast(self.state.device, self.mixed):
            heads = self.inferer(image.contiguous(memory_format=torch.channels_last), self.network)
        loss = self.loss_function(heads, label)
        self.optimizer.zero_grad()
        self.loss_scaler.scale(loss).backward()
        if self.clip:
            self.loss_scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_value_(self.model.parameters(), self.clip)
        self.loss_scaler.step(self.optimizer)
        self.loss_scaler.update()
        return loss.detach()
