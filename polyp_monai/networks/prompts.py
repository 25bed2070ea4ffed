"""The decoder that outlines what a user points at."""

import torch
import torch.nn.functional as F
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from polyp_monai.networks.layers import ConvNorm, Residual, resize_like

HINTS = 7
"""Positive clicks, negative clicks and the box, each drawn sharp and wide, and then the earlier outline."""
_DEEP, _MIDDLE, _FINE = 128, 64, 32


def _stage(inputs: int, width: int) -> nn.Module:
    refine = Residual(ConvNorm(width, width), ConvNorm(width, width, relu=False))
    return nn.Sequential(ConvNorm(inputs, width, 1), refine)


def _likeness(features: Tensor, weights: Tensor) -> Tensor:
    """For each map of `weights`, the cosine between every position's features and their mean under that map."""
    unit = F.normalize(features.flatten(2), dim=1)
    means = F.normalize(weights.flatten(2) @ unit.transpose(1, 2), dim=2, eps=1e-3)
    return (means @ unit).view_as(weights)


class PromptDecoder(nn.Module):
    """Works on a trained network's levels and proposal, which it leaves as they are.

    `prepare` runs once for a picture, and `forward` for each prompt on it.

    Args:
        channels: the width of each of the encoder's four levels.
    """

    def __init__(self, channels: list[int]) -> None:
        super().__init__()
        guides = HINTS + 1
        self.deep = ConvNorm(channels[2] + channels[3], _DEEP, 1, relu=False)
        self.middle = ConvNorm(channels[1], _MIDDLE // 2, 1)
        self.fine = ConvNorm(channels[0], _FINE // 2)
        self.hint = nn.Sequential(ConvNorm(guides + HINTS, _DEEP // 2), ConvNorm(_DEEP // 2, _DEEP, relu=False))
        self.blocks = nn.Sequential(*(Block(_DEEP, 4, mlp_ratio=3, qkv_bias=True) for _ in range(3)))
        self.narrow = ConvNorm(_DEEP, _MIDDLE, 1)
        self.to_middle = _stage(_MIDDLE + _MIDDLE // 2 + guides, _MIDDLE)
        self.to_fine = _stage(_MIDDLE + _FINE // 2 + guides, _FINE)
        self.head = nn.Conv2d(_FINE, 1, 1)

    def prepare(self, levels: list[Tensor], proposal: Tensor) -> list[Tensor]:
        deep = self.deep(torch.cat([levels[2], resize_like(levels[3], levels[2])], dim=1))
        return [self.fine(levels[0]), self.middle(levels[1]), deep, (proposal / 4).tanh()]

    def forward(self, prepared: list[Tensor], hints: Tensor) -> Tensor:
        """(B, `HINTS`, h, w) maps, at the finest level's size, to (B, 1, h, w) logits."""
        fine, middle, deep, proposal = prepared
        guides = torch.cat([hints, proposal], dim=1).contiguous(memory_format=torch.channels_last)
        coarse = F.adaptive_avg_pool2d(guides, (deep.shape[-2], deep.shape[-1]))
        deep = deep + self.hint(torch.cat([coarse, _likeness(deep, coarse[:, :-1])], dim=1))
        tokens = self.blocks(deep.flatten(2).transpose(1, 2))
        merged = self.narrow(tokens.transpose(1, 2).reshape(deep.shape))
        guides = guides.to(merged.dtype)
        merged = self.to_middle(torch.cat([resize_like(merged, middle), middle, resize_like(guides, middle)], dim=1))
        merged = self.to_fine(torch.cat([resize_like(merged, fine), fine, guides], dim=1))
        return 4 * self.head(merged).float()
