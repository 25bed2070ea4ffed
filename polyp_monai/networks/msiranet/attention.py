"""Multiscale attention (MA) in the paper's two readings. Both map (B, H * W, C) tokens to the same shape."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyp_monai.errors import UsageError

DILATIONS = (1, 2, 3, 3)


def _group_width(channels: int) -> int:
    if channels % len(DILATIONS):
        raise UsageError(f"MA splits channels in four, but a level has {channels}. Set attention to 'none'.")
    return channels // len(DILATIONS)


class LocalAttention(nn.Module):
    """Figure 3: in each channel group, a query attends to its dilated 3x3 neighbourhood, zero-padded at the edge.

    Args:
        channels: the tokens' width.
        replaces: a PVTv2 attention layer whose query, key, value and output weights are kept.
    """

    def __init__(self, channels: int, replaces: Any = None) -> None:
        super().__init__()
        self.width = _group_width(channels)
        self.dilations = list(DILATIONS)
        self.q = replaces.q if replaces else nn.Linear(channels, channels)
        self.kv = replaces.kv if replaces else nn.Linear(channels, 2 * channels)
        self.proj = replaces.proj if replaces else nn.Linear(channels, channels)

    def forward(self, x: Tensor, feat_size: list[int]) -> Tensor:
        rows, columns = feat_size
        grid = x.reshape(x.shape[0], rows, columns, -1)
        queries = (self.q(grid) * self.width**-0.5).split(self.width, dim=-1)
        keys_values = self.kv(grid).split(self.width, dim=-1)
        groups = []
        for group, dilation in enumerate(self.dilations):
            keys = self._neighbours(keys_values[group], dilation)
            values = self._neighbours(keys_values[len(self.dilations) + group], dilation)
            weights = (queries[group] * keys).sum(dim=-1, keepdim=True).softmax(dim=0)
            groups.append((weights * values).sum(dim=0))
        return self.proj(torch.cat(groups, dim=-1)).flatten(1, 2)

    def _neighbours(self, grid: Tensor, dilation: int) -> Tensor:
        """(B, H, W, C) to (9, B, H, W, C)."""
        rows, columns = grid.shape[1], grid.shape[2]
        padded = F.pad(grid, [0, 0, dilation, dilation, dilation, dilation])
        shifted = []
        for index in range(9):
            top, left = index // 3 * dilation, index % 3 * dilation
            shifted.append(padded[:, top : top + rows, left : left + columns])
        return torch.stack(shifted)


class GlobalAttention(nn.Module):
    """Algorithm 1: a dilated convolution per group, then the first group attends globally over each other one.

    Args:
        channels: the tokens' width.
        replaces: a PVTv2 attention layer whose output weights are kept.
    """

    def __init__(self, channels: int, replaces: Any = None) -> None:
        super().__init__()
        self.width = _group_width(channels)
        self.convs = nn.ModuleList(nn.Conv2d(self.width, self.width, 3, padding=d, dilation=d) for d in DILATIONS)
        self.proj = replaces.proj if replaces else nn.Linear(channels, channels)

    def forward(self, x: Tensor, feat_size: list[int]) -> Tensor:
        parts = x.transpose(1, 2).unflatten(2, feat_size).split(self.width, dim=1)
        dilated = []
        for group, conv in enumerate(self.convs):
            dilated.append(conv(parts[group]).flatten(2).transpose(1, 2))
        groups = torch.stack(dilated, dim=1).contiguous()
        query, others = groups[:, :1], groups[:, 1:]
        attended = F.scaled_dot_product_attention(query.expand_as(others), others, others)
        return self.proj(torch.cat([query, attended], dim=1).transpose(1, 2).flatten(2))


READINGS: dict[str, type[LocalAttention] | type[GlobalAttention]] = {"local": LocalAttention, "global": GlobalAttention}


class AttentionBlock(nn.Module):
    """x + MA(norm(x)) on a (B, C, H, W) map, for encoders that have no attention to replace."""

    def __init__(self, channels: int, reading: str) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.attention = READINGS[reading](channels)

    def forward(self, x: Tensor) -> Tensor:
        size = [x.shape[2], x.shape[3]]
        tokens = self.attention(self.norm(x.flatten(2).transpose(1, 2)), size)
        return x + tokens.transpose(1, 2).unflatten(2, size)
