"""MSIRANet's decoder: gated top-down stages, the partial decoder, and three reverse attentions."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyp_monai.networks.layers import ConvNorm, resize_like
from polyp_monai.networks.msiranet.aggregation import MultiBranchAggregation, PolarizedSelfAttention
from polyp_monai.networks.msiranet.reverse import ReverseAttention


def _refiner(channels: int, pma: bool) -> nn.Module:
    if pma:
        return nn.Sequential(PolarizedSelfAttention(channels), MultiBranchAggregation(channels))
    return ConvNorm(channels, channels)


class AttentionGate(nn.Module):
    """Equations 1 and 2: the decoder's signal weights each position of the skip connection."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.from_signal = ConvNorm(channels, channels // 2, 1, relu=False)
        self.from_skip = ConvNorm(channels, channels // 2, 1, relu=False)
        self.score = ConvNorm(channels // 2, 1, 1, relu=False)

    def forward(self, signal: Tensor, skip: Tensor) -> Tensor:
        return skip * self.score(F.relu(self.from_signal(signal) + self.from_skip(skip))).sigmoid()


class Stage(nn.Module):
    """One step down the pyramid: UP, attention gate, merge, PMA."""

    def __init__(self, deeper: int, channels: int, pma: bool) -> None:
        super().__init__()
        self.up = ConvNorm(deeper, channels)
        self.gate = AttentionGate(channels)
        self.merge = ConvNorm(2 * channels, channels, 1)
        self.refine = _refiner(channels, pma)

    def forward(self, deeper: Tensor, skip: Tensor) -> Tensor:
        signal = self.up(resize_like(deeper, skip))
        return self.refine(self.merge(torch.cat([signal, self.gate(signal, skip)], dim=1)))


class PartialDecoder(nn.Module):
    """ASPD: each level times its upsampled deeper neighbour; the three products give the first prediction."""

    def __init__(self, channels: list[int], width: int) -> None:
        super().__init__()
        self.reduce = nn.ModuleList(ConvNorm(level, width, 1) for level in channels)
        self.ups = nn.ModuleList(ConvNorm(width, width) for _ in range(3))
        self.head = nn.Sequential(ConvNorm(3 * width, width), nn.Conv2d(width, 1, 1))

    def forward(self, levels: list[Tensor]) -> Tensor:
        reduced, products = [], []
        for index, reduce in enumerate(self.reduce):
            reduced.append(reduce(levels[index]))
        for index, up in enumerate(self.ups):
            product = reduced[index] * up(resize_like(reduced[index + 1], reduced[index]))
            products.append(resize_like(product, levels[0]))
        return self.head(torch.cat(products, dim=1))


class MSIRADecoder(nn.Module):
    """Four levels to the prediction (the heads' sum, equation 6) and the stacked heads.

    Args:
        entries: a module per level that brings the encoder's map to the decoder's width.
        widths: the decoder's width at each level, finest first.
        head_width: the width of ASPD and of the heads.
        pma: false replaces PMA by a 3x3 convolution.
        sara: false leaves only the first head.
    """

    def __init__(self, entries: list[nn.Module], widths: list[int], head_width: int, pma: bool, sara: bool) -> None:
        super().__init__()
        self.entries = nn.ModuleList(entries)
        self.deepest = _refiner(widths[3], pma)
        self.stages = nn.ModuleList(Stage(widths[level + 1], widths[level], pma) for level in (2, 1, 0))
        self.partial = PartialDecoder(widths, head_width)
        self.reverse = nn.ModuleList(ReverseAttention(widths[level], head_width) for level in (2, 1, 0) if sara)

    def forward(self, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        features = []
        for index, entry in enumerate(self.entries):
            features.append(entry(levels[index]))
        features[3] = self.deepest(features[3])
        for index, stage in enumerate(self.stages):
            features[2 - index] = stage(features[3 - index], features[2 - index])
        heads = [self.partial(features)]
        for index, reverse in enumerate(self.reverse):
            heads.append(reverse(features[2 - index], heads[-1]))
        maps = torch.cat(heads, dim=1)
        return maps.sum(dim=1, keepdim=True), maps
