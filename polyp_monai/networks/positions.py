"""EdgeNeXt's positional encoding, made where the network's weights are."""

import torch
from timm.models.edgenext import PositionalEncodingFourier
from torch import Tensor, nn


class FourierPositions(nn.Module):
    """Gives what timm's `PositionalEncodingFourier` does, with the same weights.

    That one starts from a new CPU tensor in each call. A CUDA graph cannot record the copy, and a trace keeps the CPU.
    """

    periods: Tensor

    def __init__(self, original: PositionalEncodingFourier) -> None:
        super().__init__()
        self.token_projection = original.token_projection
        self.scale = original.scale
        steps = torch.arange(0, original.hidden_dim, 2, dtype=torch.float32)
        self.register_buffer("periods", original.temperature ** (steps / original.hidden_dim), persistent=False)

    def forward(self, shape: tuple[int, int, int]) -> Tensor:
        ones = self.periods[:1].expand(shape[0], shape[1], shape[2])  # the first period is 1
        rows, columns = ones.cumsum(1), ones.cumsum(2)
        down = self._waves(rows / (rows[:, -1:] + 1e-6))
        across = self._waves(columns / (columns[:, :, -1:] + 1e-6))
        return self.token_projection(torch.cat([down, across], dim=3).permute(0, 3, 1, 2))

    def _waves(self, positions: Tensor) -> Tensor:
        angles = (positions * self.scale).unsqueeze(3) / self.periods
        return torch.stack([angles.sin(), angles.cos()], dim=4).flatten(3)


def keep_positions_on_device(backbone: nn.Module) -> None:
    for parent in list(backbone.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, PositionalEncodingFourier):
                setattr(parent, name, FourierPositions(child))
