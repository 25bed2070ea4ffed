"""CFA-PVT's decoder."""

import torch
from torch import Tensor, nn

from polyp_monai.networks.layers import ConvNorm, Residual, as_rows, resize_like


def soft_pool(x: Tensor, dim: int) -> Tensor:
    """sum(x * softmax(x)) along `dim`, which is kept. The weights are single precision whatever `x` is."""
    return (x * x.float().softmax(dim=dim)).sum(dim=dim, keepdim=True).to(x.dtype)


def _three_pools(x: Tensor, dim: int) -> Tensor:
    return torch.cat([x.mean(dim=dim, keepdim=True), x.amax(dim=dim, keepdim=True), soft_pool(x, dim)], dim=dim)


def _bottleneck(width: int) -> nn.Module:
    return Residual(ConvNorm(width, width, 1), ConvNorm(width, width), ConvNorm(width, width, 1, relu=False))


class StageBridging(nn.Module):
    """Section 2.2: stage 4 is carried up to stages 3 and 2, and the two results are fused."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.to_third = _bottleneck(width)
        self.to_second = _bottleneck(width)
        self.fuse_third = ConvNorm(2 * width, width)
        self.fuse = nn.Sequential(ConvNorm(3 * width, width), ConvNorm(width, width))

    def forward(self, second: Tensor, third: Tensor, fourth: Tensor) -> Tensor:
        third = self.fuse_third(torch.cat([self.to_third(resize_like(fourth, third)), third], dim=1))
        bridged = self.to_second(resize_like(fourth, second))
        return self.fuse(torch.cat([bridged, second, resize_like(third, second)], dim=1))


class StageSum(nn.Module):
    """What stands in for `StageBridging` in its ablation."""

    def forward(self, second: Tensor, third: Tensor, fourth: Tensor) -> Tensor:
        return second + resize_like(third, second) + resize_like(fourth, second)


class FeatureEnhancement(nn.Module):
    """Section 2.3: channel, then spatial attention, each from average, maximum and soft pooling."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // 8, 8)
        self.shared = nn.Sequential(
            nn.Linear(channels, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, channels, bias=False)
        )
        self.spatial = nn.Conv2d(3, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        pooled = _three_pools(as_rows(x), 1)
        x = x * self.shared(pooled).sum(dim=1).sigmoid()[:, :, None, None]
        return x * self.spatial(_three_pools(x.permute(0, 2, 3, 1), 3).permute(0, 3, 1, 2)).sigmoid()


class GlobalAdaptive(nn.Module):
    """Section 2.4: a context vector, pooled by attention over all positions, is added to each of them."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // 4, 8)
        self.key = nn.Conv2d(channels, 1, 1, bias=False)
        self.transform = nn.Sequential(
            nn.Linear(channels, hidden), nn.LayerNorm(hidden), nn.ReLU(), nn.Linear(hidden, channels)
        )

    def forward(self, x: Tensor) -> Tensor:
        weights = self.key(x).flatten(2).softmax(dim=-1)
        context = (weights @ as_rows(x)).squeeze(1)
        return x + self.transform(context)[:, :, None, None]


class CFADecoder(nn.Module):
    """Four levels to the prediction (M2) and the stacked heads (M1, M2). `CFAPVT` describes the arguments."""

    def __init__(self, channels: list[int], width: int, bridging: bool, enhancement: bool, adaptive: bool) -> None:
        super().__init__()
        self.enhance = FeatureEnhancement(channels[0]) if enhancement else nn.Identity()
        self.reduce = nn.ModuleList(ConvNorm(level, width, 1) for level in channels)
        self.bridge = StageBridging(width) if bridging else StageSum()
        self.coarse_head = nn.Conv2d(width, 1, 1)
        self.adapt = GlobalAdaptive(2 * width) if adaptive else nn.Identity()
        self.final_head = nn.Sequential(ConvNorm(2 * width, width), nn.Conv2d(width, 1, 1))

    def forward(self, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        inputs = [self.enhance(levels[0]), levels[1], levels[2], levels[3]]
        reduced = []
        for index, reduce in enumerate(self.reduce):
            reduced.append(reduce(inputs[index]))
        low, high = reduced[0], self.bridge(reduced[1], reduced[2], reduced[3])
        final = self.final_head(self.adapt(torch.cat([low, resize_like(high, low)], dim=1)))
        return final, torch.cat([resize_like(self.coarse_head(high), final), final], dim=1)
