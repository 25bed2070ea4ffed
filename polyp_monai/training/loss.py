"""Boundary-weighted BCE plus IoU (equation 5 of the first paper), summed over the heads."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyp_monai.networks import Heads

_WINDOW = 31


def boundary_weight(mask: Tensor) -> Tensor:
    """1 + 5 * |mean over 31x31 - mask|, with zeros beyond the edge. Running sums make the window's size free."""
    summed = F.pad(mask, [_WINDOW // 2 + 1, _WINDOW // 2] * 2)
    for dim in (-1, -2):
        running = summed.cumsum(dim)
        summed = running.narrow(dim, _WINDOW, mask.shape[dim]) - running.narrow(dim, 0, mask.shape[dim])
    return 1 + 5 * (summed / _WINDOW**2 - mask).abs()


class StructureLoss(nn.Module):
    """The loss of `Heads` against a (B, 1, H, W) mask in [0, 1].

    A presence head adds its own BCE and takes over polyp-free frames from the IoU term, which would
    otherwise teach the maps to hold back on faint polyps.
    """

    def forward(self, heads: Heads, mask: Tensor) -> Tensor:
        weight = boundary_weight(mask)
        pixelwise = F.binary_cross_entropy_with_logits(heads.maps, mask.expand_as(heads.maps), reduction="none")
        bce = _weighted_sum(pixelwise, weight) / weight.sum(dim=(2, 3))
        probability, target = heads.maps.sigmoid(), weight * mask
        overlap = _weighted_sum(probability, target)
        union = _weighted_sum(probability, weight) + target.sum(dim=(2, 3)) - overlap
        iou = 1 - (overlap + 1) / (union + 1)
        if heads.presence is None:
            return (bce + iou).sum(dim=1).mean()
        present = (mask.amax(dim=(2, 3)) > 0.5).float()
        judged = F.binary_cross_entropy_with_logits(heads.presence.flatten(1), present)
        return (bce + iou * present).sum(dim=1).mean() + 0.5 * judged


def _weighted_sum(maps: Tensor, weight: Tensor) -> Tensor:
    return torch.bmm(maps.flatten(2), weight.flatten(2).transpose(1, 2)).squeeze(-1)
