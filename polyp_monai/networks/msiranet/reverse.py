"""SARA, the improved reverse attention: scale aggregation, axial attention, and erasing what is already found."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyp_monai.networks.layers import ConvNorm, resize_like


class ScaleAggregation(nn.Module):
    """Equation 4. Stacked 3x3 convolutions stand for the 5x5 and the 7x7."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        quarter = channels // 4
        self.small = ConvNorm(channels, channels - 2 * quarter)
        self.medium = ConvNorm(channels - 2 * quarter, quarter)
        self.large = ConvNorm(quarter, quarter)
        self.shortcut = ConvNorm(channels, channels, 1, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        small = self.small(x)
        medium = self.medium(small)
        return torch.cat([small, medium, self.large(medium)], dim=1) + self.shortcut(x)


class RowAttention(nn.Module):
    """Residual self-attention within each row of a (B, rows, columns, C) map. Its gain starts at zero."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = nn.Linear(channels, max(channels // 8, 1))
        self.key = nn.Linear(channels, max(channels // 8, 1), bias=False)
        self.value = nn.Linear(channels, channels)
        self.gain = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        attended = F.scaled_dot_product_attention(self.query(x), self.key(x), self.value(x))
        return x + self.gain.to(attended.dtype) * attended


class ReverseAttention(nn.Module):
    """Corrects the previous logits from the features of whatever they leave out."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.scales = ScaleAggregation(channels)
        self.along_height = RowAttention(channels)
        self.along_width = RowAttention(channels)
        self.head = nn.Sequential(ConvNorm(channels, width), nn.Conv2d(width, 1, 1))

    def forward(self, level: Tensor, previous: Tensor) -> Tensor:
        by_column = self.along_height(self.scales(level).permute(0, 3, 2, 1))
        features = self.along_width(by_column.transpose(1, 2)).permute(0, 3, 1, 2)
        remainder = features * (1 - resize_like(previous, level).sigmoid())
        return previous + resize_like(self.head(remainder), previous)
