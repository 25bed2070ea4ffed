"""The papers' loss, and what wraps it or any other loss."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyp_monai.networks.layers import resize_like
from polyp_monai.networks.outputs import polyp_logits

_WINDOW = 31
_PRESENCE_WEIGHT = 0.5


def boundary_weight(mask: Tensor) -> Tensor:
    """1 + 5 * |mean over 31x31 - mask|, with zeros beyond the edge. Running sums make the window's size free."""
    summed = F.pad(mask, [_WINDOW // 2 + 1, _WINDOW // 2] * 2)
    for dim in (-1, -2):
        running = summed.cumsum(dim)
        summed = running.narrow(dim, _WINDOW, mask.shape[dim]) - running.narrow(dim, 0, mask.shape[dim])
    return 1 + 5 * (summed / _WINDOW**2 - mask).abs()


def holds_polyp(mask: Tensor) -> Tensor:
    """(B, 1): 1 for each mask with a polyp, else 0."""
    return (mask.amax(dim=(2, 3)) > 0.5).float()


class StructureLoss(nn.Module):
    """Boundary-weighted BCE plus IoU (equation 5 of the first paper), of logits against a (B, 1, H, W) mask in [0, 1].

    The logits have one channel, or two for background and polyp.

    Args:
        overlap_when_empty: whether the IoU term counts on polyp-free frames. It teaches the maps to hold back on faint
            polyps, so a network with a presence head leaves those frames to that head.
    """

    def __init__(self, overlap_when_empty: bool = True) -> None:
        super().__init__()
        self.overlap_when_empty = overlap_when_empty

    def forward(self, logits: Tensor, mask: Tensor) -> Tensor:
        logits = polyp_logits(logits)
        weight = boundary_weight(mask)
        pixelwise = F.binary_cross_entropy_with_logits(logits, mask, reduction="none")
        bce = _weighted_sum(pixelwise, weight) / weight.sum(dim=(2, 3))
        probability = logits.sigmoid()
        target = weight * mask
        overlap = _weighted_sum(probability, target)
        union = _weighted_sum(probability, weight) + target.sum(dim=(2, 3)) - overlap
        iou = 1 - (overlap + 1) / (union + 1)
        if not self.overlap_when_empty:
            iou = iou * holds_polyp(mask)
        return (bce + iou).mean()


def _weighted_sum(maps: Tensor, weight: Tensor) -> Tensor:
    return (maps * weight).sum(dim=(2, 3))


def supervise(loss: Callable[[Tensor, Tensor], Tensor], outputs: Mapping[str, Any], label: Tensor) -> Tensor:
    """The sum of `loss` over the `maps` of `named_outputs`, plus the BCE of a `presence` output if there is one."""
    total = sum(loss(resize_like(logits.float(), label), label).mean() for logits in outputs["maps"])
    if "presence" in outputs:
        judged = F.binary_cross_entropy_with_logits(outputs["presence"].float().flatten(1), holds_polyp(label))
        total = total + _PRESENCE_WEIGHT * judged
    return total  # type: ignore[return-value]


def outline_within_boxes(prior: Tensor, logits: Tensor, trust: float) -> Tensor:
    """A mask to learn from, for a sample that has boxes alone.

    `prior` is `draw_box_prior`'s. It settles the centre of a box and all that lies outside. Near the rim, where it
    is unsure, the network's own `logits` decide, with the weight `trust`.
    """
    evidence = torch.logit(prior, eps=1e-4) + trust * logits.detach().float().clamp(-3, 3)
    return (evidence > 0).float()
