"""The optimiser, the schedule and weight averaging."""

import copy
import math

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from polyp_monai.errors import UsageError
from polyp_monai.networks import PolypNetwork


def create_optimizer(
    network: PolypNetwork, learning_rate: float, encoder_rate: float, layer_decay: float, weight_decay: float
) -> torch.optim.AdamW:
    """AdamW, which is Adam when `weight_decay` is 0. Biases and norms do not decay.

    The pretrained backbone's last layer learns at `encoder_rate`, and each earlier one `layer_decay` times as fast.
    """
    rates = {
        parameter: encoder_rate * layer_decay**depth
        for depth, layer in enumerate(reversed(network.encoder.layers()))
        for parameter in layer
    }
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in network.parameters():
        if parameter.requires_grad:
            decay = weight_decay if parameter.ndim > 1 else 0.0
            groups.setdefault((rates.get(parameter, learning_rate), decay), []).append(parameter)
    return torch.optim.AdamW(
        [{"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()],
        fused=True,
    )


def create_schedule(optimizer: torch.optim.Optimizer, name: str, steps: int) -> LambdaLR:
    """`constant`, or `cosine`: a linear warm-up over the first 5% of the steps, then a cosine down to 1%."""
    if name not in ("constant", "cosine"):
        raise UsageError(f"schedule must be 'constant' or 'cosine', not {name!r}")

    def cosine(step: int) -> float:
        return min((step + 1) / max(0.05 * steps, 1), 0.01 + 0.495 * (1 + math.cos(math.pi * step / max(steps, 1))))

    return LambdaLR(optimizer, cosine if name == "cosine" else lambda _: 1.0)


class WeightAverage:
    """An exponential moving average of a network. With `decay` 0, the network itself.

    The average starts with a short memory, so that a brief run is not held back by its first weights.
    """

    def __init__(self, network: PolypNetwork, decay: float) -> None:
        self.decay = decay
        self.network = copy.deepcopy(network).requires_grad_(False) if decay else network
        self._averaged, self._live = (
            [tensor for tensor in one.state_dict().values() if tensor.is_floating_point()]
            for one in (self.network, network)
        )

    def update(self, step: int) -> None:
        if self.decay:
            torch._foreach_lerp_(self._averaged, self._live, 1 - min(self.decay, step / (step + 9)))
