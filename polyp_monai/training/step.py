"""The training step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.data import MetaTensor
from monai.engines import IterationEvents, SupervisedTrainer
from monai.utils import CommonKeys
from torch import Tensor, nn

from polyp_monai.errors import UsageError
from polyp_monai.inference.devices import autocast, half_precision, suit_to_half_precision
from polyp_monai.networks import PolypNetwork
from polyp_monai.networks.outputs import named_outputs, polyp_logits
from polyp_monai.training.loss import outline_within_boxes, supervise

_USUAL_MULTIPLE = 32


def scaled_size(network: nn.Module, size: int, scale: float) -> int:
    """`size` times `scale`, as a size that the network's strides divide."""
    if scale == 1:
        return size
    multiple = network.encoder.multiple if isinstance(network, PolypNetwork) else _USUAL_MULTIPLE
    return max(round(size * scale / multiple), 1) * multiple


class MultiScaleStep:
    """The `iteration_update` of MONAI's `SupervisedTrainer`, for any network, loss and optimiser.

    It fires MONAI's events and returns `image`, `label`, `pred`, `loss` and any further named outputs. It adds several
    scales, deep supervision, the presence term, learning from boxes, clipping, and mixed precision on a CPU too.

    Args:
        network: the trainer's, without any wrapper.
        scales: sizes relative to the batch's.
        scale_mode: `each` takes a step at every scale, as the papers do; `random` takes one step a batch.
        clip: the bound on every element of the gradient; 0 for none.
    """

    trains_prompts = False

    def __init__(
        self,
        network: nn.Module,
        device: torch.device,
        scales: Sequence[float],
        scale_mode: str,
        clip: float,
        amp: bool,
        seed: int,
    ) -> None:
        if scale_mode not in ("each", "random"):
            raise UsageError(f"scale_mode must be 'each' or 'random', not {scale_mode!r}")
        if (getattr(network, "prompter", None) is not None) != self.trains_prompts:
            raise UsageError("The `prompt` recipe and the network argument `prompts` go together")
        self.network = network
        self.scales = scales
        self.scale_mode = scale_mode
        self.clip = clip
        self.seed = seed
        precision = half_precision(torch.device(device)) if amp else None
        self.mixed = precision is not None
        self.loss_scaler = torch.amp.GradScaler(enabled=precision == torch.float16)
        if self.mixed:
            suit_to_half_precision(network, torch.device(device))

    def __call__(self, engine: SupervisedTrainer, batch: dict[str, Any]) -> Any:
        if engine.accumulation_steps > 1:
            raise UsageError("accumulation_steps needs MONAI's own step: set train#trainer#iteration_update to null")
        image, label, *extra = engine.prepare_batch(batch, engine.state.device, engine.non_blocking)
        image, label = (one.as_tensor() if isinstance(one, MetaTensor) else one for one in (image, label))
        boxed = [index for index, kind in enumerate(batch.get("kind", ())) if kind == "boxes"]
        if not engine.network.training:
            engine.network.train()
        scales = self.scales
        if self.scale_mode == "random":
            scales = [np.random.default_rng([self.seed, engine.state.iteration]).choice(scales)]
        losses = []
        for scale in scales:
            engine.state.output = self._resized(image, label.float(), scale)
            self._forward(engine, *extra)
            losses.append(self._learn(engine, boxed))
        output = {key: value for key, value in engine.state.output.items() if key != "maps"}
        engine.state.output = output | {CommonKeys.LOSS: torch.stack(losses).mean()}
        engine.fire_event(IterationEvents.MODEL_COMPLETED)
        return engine.state.output

    def _resized(self, image: Tensor, label: Tensor, scale: float) -> dict[str, Tensor]:
        if scale != 1:
            size = [scaled_size(self.network, side, scale) for side in image.shape[-2:]]
            image, label = (F.interpolate(one, size, mode="bilinear", antialias=True) for one in (image, label))
        return {CommonKeys.IMAGE: image, CommonKeys.LABEL: label}

    def _forward(
        self, engine: SupervisedTrainer, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> None:
        image = engine.state.output[CommonKeys.IMAGE]
        kwargs = dict(kwargs or {})
        if isinstance(self.network, PolypNetwork):
            image = image.contiguous(memory_format=torch.channels_last)
            kwargs["all_heads"] = True
        with autocast(engine.state.device, self.mixed):
            outputs = named_outputs(engine.inferer(image, engine.network, *args, **kwargs))
        engine.state.output |= outputs | {CommonKeys.PRED: outputs["pred"].float()}
        engine.fire_event(IterationEvents.FORWARD_COMPLETED)

    def _learn(self, engine: SupervisedTrainer, boxed: list[int]) -> Tensor:
        output = engine.state.output
        if boxed:
            progress = engine.state.iteration / (engine.state.max_epochs * engine.state.epoch_length)
            outlines = outline_within_boxes(output[CommonKeys.LABEL], polyp_logits(output), trust=progress)
            labels = [outlines[at] if at in boxed else label for at, label in enumerate(output[CommonKeys.LABEL])]
            output[CommonKeys.LABEL] = torch.stack(labels)
        output[CommonKeys.LOSS] = supervise(engine.loss_function, output, output[CommonKeys.LABEL])
        engine.fire_event(IterationEvents.LOSS_COMPLETED)
        engine.optimizer.zero_grad()
        self.loss_scaler.scale(output[CommonKeys.LOSS]).backward()
        self.loss_scaler.unscale_(engine.optimizer)
        engine.fire_event(IterationEvents.BACKWARD_COMPLETED)
        if self.clip:
            nn.utils.clip_grad_value_(self.network.parameters(), self.clip)
        self.loss_scaler.step(engine.optimizer)
        self.loss_scaler.update()
        return output[CommonKeys.LOSS].detach()
