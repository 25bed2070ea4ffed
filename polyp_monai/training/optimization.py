"""The optimiser, the schedule and weight averaging."""

import torch
from ignite.engine import Engine, Events
from monai.optimizers import WarmupCosineSchedule
from timm.utils import ModelEmaV3
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler

from polyp_monai.errors import UsageError
from polyp_monai.networks import PolypNetwork
from polyp_monai.training import processes


def create_optimizer(
    network: nn.Module, learning_rate: float, encoder_rate: float, layer_decay: float, weight_decay: float
) -> torch.optim.AdamW:
    """AdamW, which is Adam when `weight_decay` is 0. Biases and norms do not decay.

    In our networks, the pretrained backbone's last layer learns at `encoder_rate`, and each earlier one `layer_decay`
    times as fast. All else learns at `learning_rate`.
    """
    rates: dict[nn.Parameter, float] = {}
    if isinstance(network, PolypNetwork):
        for depth, layer in enumerate(reversed(network.encoder.layers())):
            rates |= dict.fromkeys(layer, encoder_rate * layer_decay**depth)
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in network.parameters():
        if parameter.requires_grad:
            decay = weight_decay if parameter.ndim > 1 else 0.0
            groups.setdefault((rates.get(parameter, learning_rate), decay), []).append(parameter)
    return torch.optim.AdamW(
        [{"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()],
        fused=True,
    )


def create_schedule(optimizer: torch.optim.Optimizer, name: str, steps: int) -> LRScheduler | None:
    """None for `constant`. `cosine` warms up over the first 5% of the steps."""
    if name not in ("constant", "cosine"):
        raise UsageError(f"schedule must be 'constant' or 'cosine', not {name!r}")
    if name == "constant":
        return None
    warm_up = steps // 20
    return WarmupCosineSchedule(optimizer, warm_up, steps, warmup_multiplier=1 / (warm_up + 1))


class WeightAverage:
    """Keeps a moving average of a network's weights, and lends it to that network while it is validated.

    The average starts with a short memory, so that a brief run is not held back by its first weights.

    Attributes:
        network: the average; with `decay` 0, the network itself.
    """

    def __init__(self, network: nn.Module, decay: float) -> None:
        self._live = network
        self._average = ModelEmaV3(network, decay, use_warmup=True, warmup_gamma=9, warmup_power=1) if decay else None
        self._set_aside: dict[str, Tensor] = {}
        self.network = self._average.module if self._average else network

    def attach(self, trainer: Engine, evaluator: Engine) -> None:
        evaluator.add_event_handler(Events.STARTED, lambda: processes.share_buffers(self.network))
        if average := self._average:
            trainer.add_event_handler(
                Events.ITERATION_COMPLETED, lambda: average.update(self._live, trainer.state.iteration)
            )
            evaluator.add_event_handler(Events.STARTED, self._lend, trainer)
            evaluator.add_event_handler(Events.COMPLETED, self._take_back)

    def _lend(self, trainer: Engine) -> None:
        self._set_aside = {key: value.clone() for key, value in self._live.state_dict().items()}
        if trainer.state.iteration:
            self._live.load_state_dict(self.network.state_dict())

    def _take_back(self) -> None:
        self._live.load_state_dict(self._set_aside)
        self._set_aside = {}
