import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from monai.losses import DiceCELoss

from polyp_monai.data.box_prior import draw_box_prior
from polyp_monai.training.loss import StructureLoss, outline_within_boxes, supervise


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
    assert supervise(StructureLoss(), {"maps": maps.split(1, dim=1)}, mask).item() == pytest.approx(expected, rel=1e-4)


def test_the_bce_is_really_weighted():
    mask = torch.zeros(1, 1, 96, 96)
    mask[..., 40:56, 40:56] = 1
    logits = torch.full_like(mask, -4)
    assert StructureLoss()(logits, mask).item() > naive(logits, mask, weighted_bce=False) + 0.1


def test_presence_learns_from_whether_the_mask_is_empty():
    presence, mask = torch.zeros(2, 1, 1, 1, requires_grad=True), torch.zeros(2, 1, 40, 40)
    mask[0, :, :9, :9] = 1
    supervise(DiceCELoss(sigmoid=True), {"maps": [torch.zeros_like(mask)], "presence": presence}, mask).backward()
    assert presence.grad.flatten().sign().tolist() == [-1, 1]


def test_a_box_gives_its_ellipse_and_the_network_decides_only_near_the_rim():
    prior = torch.from_numpy(draw_box_prior([(10, 20, 70, 60)], 80, 80) / 255).float()
    neutral, eager, shy = (outline_within_boxes(prior, torch.full((80, 80), logit), 1) for logit in (0, 50, -50))
    assert neutral.sum() == pytest.approx(3.1416 * 30 * 20 * 0.92**2, rel=0.03)
    assert 0 < shy.sum() < neutral.sum() < eager.sum() == eager[20:60, 10:70].sum()
