"""Modules against slow, literal readings of the papers."""

import itertools

import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from polyp_monai.networks.cfapvt.decoder import GlobalAdaptive, soft_pool
from polyp_monai.networks.msiranet.aggregation import DiagonalConv, PolarizedSelfAttention
from polyp_monai.networks.msiranet.attention import GlobalAttention, LocalAttention

sides = st.integers(1, 6)


@given(sides, sides)
def test_local_attention(rows, columns):
    torch.manual_seed(rows)
    module, x = LocalAttention(8), torch.randn(1, rows * columns, 8)
    grid = x[0].reshape(rows, columns, 8)
    q, (k, v) = module.q(grid), module.kv(grid).chunk(2, dim=-1)
    expected = torch.zeros(rows, columns, 8)
    for (group, dilation), y, x0 in itertools.product(enumerate((1, 2, 3, 3)), range(rows), range(columns)):
        part = slice(2 * group, 2 * group + 2)
        spots = [(y + dy * dilation, x0 + dx * dilation) for dy in (-1, 0, 1) for dx in (-1, 0, 1)]
        keys, values = (
            torch.stack([of[i, j, part] if 0 <= i < rows and 0 <= j < columns else torch.zeros(2) for i, j in spots])
            for of in (k, v)
        )
        expected[y, x0, part] = (keys @ q[y, x0, part] / 2**0.5).softmax(0) @ values
    assert_close(module(x, [rows, columns])[0], module.proj(expected).flatten(0, 1))


@given(sides, sides)
def test_global_attention_is_algorithm_1(rows, columns):
    torch.manual_seed(rows)
    module, x = GlobalAttention(12), torch.randn(1, rows * columns, 12)
    segments = x[0].T.reshape(4, 3, rows, columns)
    query, *others = (
        F.conv2d(segment, conv.weight, conv.bias, padding=rate, dilation=rate).flatten(1).T
        for segment, conv, rate in zip(segments, module.convs, (1, 2, 3, 3), strict=True)
    )
    attended = [(query @ other.T / 3**0.5).softmax(1) @ other for other in others]
    assert_close(module(x, [rows, columns])[0], module.proj(torch.cat([query, *attended], dim=1)))


@given(st.lists(st.floats(-50, 50), min_size=1, max_size=20))
def test_soft_pool(values):
    x = torch.tensor(values, dtype=torch.float64)
    assert_close(soft_pool(x.float(), 0)[0], ((x * x.exp()).sum() / x.exp().sum()).float(), atol=1e-4, rtol=1e-4)


def test_soft_pool_survives_half_precision():
    assert soft_pool(torch.full((70_000,), 60_000.0).half(), 0).item() == 60_000


def test_polarized_attention_equals_projecting_every_pixel():
    torch.manual_seed(0)
    module, x = PolarizedSelfAttention(8), torch.randn(1, 8, 5, 7)
    pixels = x[0].flatten(1).T
    query = module.spatial_query(pixels).mean(0).softmax(0)
    pixels = pixels * (module.spatial_value(pixels) @ query).sigmoid()[:, None]
    query = (pixels @ module.channel_query.weight.flatten()).softmax(0)
    pixels = pixels * module.channel_gate[1:](query @ module.channel_gate[0](pixels)).sigmoid()
    assert_close(module(x)[0].flatten(1).T, pixels)


def test_diagonal_convolution_ignores_direct_neighbours():
    module, x = DiagonalConv(2, 4).eval(), torch.rand(1, 2, 3, 3)
    changed = x.clone()
    changed[..., [0, 1, 1, 2], [1, 0, 2, 1]] += 9
    assert torch.equal(module(x)[..., 1, 1], module(changed)[..., 1, 1])


def test_global_context_is_added():
    x = torch.randn(1, 16, 4, 5)
    added = GlobalAdaptive(16)(x) - x
    assert_close(added, added[..., :1, :1].expand_as(x))
    assert added.abs().max() > 0.01
