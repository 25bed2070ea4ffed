import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from polyp_monai.networks import Heads
from polyp_monai.training.loss import StructureLoss


def naive(logits, mask, weighted_bce=True):
    weight = 1 + 5 * (F.avg_pool2d(mask, 31, stride=1, padding=15) - mask).abs()
    p = logits.sigmoid()
    bce = -(mask * p.log() + (1 - mask) * (1 - p).log())
    bce = (weight * bce).sum((2, 3)) / weight.sum((2, 3)) if weighted_bce else bce.mean()
    overlap, total = (p * mask * weight).sum((2, 3)), ((p + mask) * weight).sum((2, 3))
    return (bce + 1 - (overlap + 1) / (total - overlap + 1)).mean().item()


@given(st.integers(31, 70), st.integers(31, 70), st.integers(1, 4))
def test_loss_is_the_sum_of_the_naive_loss_over_heads(height, width, heads):
    torch.manual_seed(height)
    maps, mask = torch.randn(2, heads, height, width), torch.zeros(2, 1, height, width)
    mask[0, :, 5:25, :20] = 1
    expected = sum(naive(head, mask) for head in maps.split(1, dim=1))
    assert StructureLoss()(Heads(maps, None), mask).item() == pytest.approx(expected, rel=1e-4)


def test_the_bce_is_really_weighted():
    mask = torch.zeros(1, 1, 96, 96)
    mask[..., 40:56, 40:56] = 1
    logits = torch.full_like(mask, -4)
    assert StructureLoss()(Heads(logits, None), mask).item() > naive(logits, mask, weighted_bce=False) + 0.1


def test_presence_learns_from_whether_the_mask_is_empty():
    presence, mask = torch.zeros(2, 1, 1, 1, requires_grad=True), torch.zeros(2, 1, 40, 40)
    mask[0, :, :9, :9] = 1
    StructureLoss()(Heads(torch.zeros_like(mask), presence), mask).backward()
    assert presence.grad.flatten().sign().tolist() == [-1, 1]
