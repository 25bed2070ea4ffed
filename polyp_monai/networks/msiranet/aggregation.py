"""Parallel multi-level aggregation (PMA): polarized self-attention, then multi-branch feature aggregation."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyp_monai.networks.layers import ConvNorm, Residual


class PolarizedSelfAttention(nn.Module):
    """PSA, equation 3: a spatial gate, then a channel gate. Each softmax is over the query."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.spatial_query = nn.Linear(channels, half)
        self.spatial_value = nn.Linear(channels, half, bias=False)
        self.channel_query = nn.Conv2d(channels, 1, 1, bias=False)
        self.channel_gate = nn.Sequential(nn.Linear(channels, half), nn.Linear(half, channels), nn.LayerNorm(channels))

    def forward(self, x: Tensor) -> Tensor:
        # The value projections are linear, so they act on one pooled vector and not on every pixel.
        query = self.spatial_query(x.mean(dim=(2, 3))).softmax(dim=1)
        direction = query @ self.spatial_value.weight
        x = x * (x * direction[:, :, None, None]).sum(dim=1, keepdim=True).sigmoid()
        weights = self.channel_query(x).flatten(2).softmax(dim=-1)
        pooled = (x.flatten(2) * weights).sum(dim=-1)
        return x * self.channel_gate(pooled).sigmoid()[:, :, None, None]


class DiagonalConv(nn.Module):
    """A 3x3 convolution restricted to its two diagonals, with normalisation and ReLU."""

    diagonals: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Conv2d(inputs, outputs, 3, bias=False).weight
        self.norm = nn.BatchNorm2d(outputs)
        self.register_buffer("diagonals", torch.maximum(torch.eye(3), torch.eye(3).flip(0)))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.norm(F.conv2d(x, self.weight * self.diagonals, padding=1)))


class MultiBranchAggregation(nn.Module):
    """MFA, Algorithm 2, with branches a quarter as wide as the input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        width = max(channels // 4, 1)
        self.dilated = nn.Sequential(
            ConvNorm(channels, width), ConvNorm(width, width, dilation=2), ConvNorm(width, width, dilation=3)
        )
        self.wide = nn.Sequential(ConvNorm(channels, width, 5), DiagonalConv(width, width))
        self.diagonal = nn.Sequential(DiagonalConv(channels, width), ConvNorm(width, width), ConvNorm(width, width))
        self.project = ConvNorm(3 * width, channels, 1, relu=False)
        self.shortcut = ConvNorm(channels, channels, 1, relu=False)
        self.residual = nn.Sequential(*(Residual(ConvNorm(channels, channels, relu=False)) for _ in range(3)))

    def forward(self, x: Tensor) -> Tensor:
        branches = torch.cat([self.dilated(x), self.wide(x), self.diagonal(x)], dim=1)
        return F.relu(self.project(branches) + self.shortcut(x) + self.residual(x))
