"""The kernels of low-rank fine-tuning, against torch's own operations."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from dragoman.nn.dot_product_attention import DotProductAttention
from dragoman.nn.low_rank import LowRankLinear


@pytest.mark.parametrize(("rows", "width", "rank"), [(1, 32, 32), (7, 160, 64), (200, 64, 32), (5, 40, 8)])
def test_a_low_rank_layer_has_the_values_and_gradients_of_its_merged_weights(rows, width, rank):
    torch.manual_seed(0)
    layer = LowRankLinear(nn.Linear(width, 96), rank)
    layer.up.weight.data.normal_()
    x = torch.randn(2, rows, width, requires_grad=True)
    d_out = torch.randn(2, rows, 96)
    inputs = [layer.down.weight, layer.up.weight, x]
    row_scales = 4 * layer.weight.square().mean(dim=1, keepdim=True).sqrt()
    merged = layer.weight + row_scales * layer.up.weight @ layer.down.weight
    ours, expected = (
        [*torch.autograd.grad(out, inputs, d_out), out] for out in (layer(x), F.linear(x, merged, layer.bias))
    )
    torch.testing.assert_close(ours[:2], expected[:2], atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(ours[2:], expected[2:], atol=0.08, rtol=0)  # the frozen weights are in int8


@pytest.mark.parametrize("is_causal", [False, True])
def test_the_attention_kernel_takes_wide_heads_and_a_frozen_bias(is_causal):
    torch.manual_seed(0)
    attention = DotProductAttention(2, 64)
    projected = torch.randn(3, 9, 3 * 128, dtype=torch.float64, requires_grad=True)  # which the kernel does not take
    bias = torch.randn(11, 2, dtype=torch.float64)
    key_lengths = torch.arange(1, 10)[None] if is_causal else torch.tensor([[9], [1], [4]])
    d_out = torch.randn(3, 9, 128, dtype=torch.float64)
    results = []
    for dtype in (torch.float32, torch.float64):
        x = projected.to(dtype)
        out = attention(x, x, key_lengths, bias.to(dtype))
        assert ("ShortAttention" in out.grad_fn.name()) == (dtype == torch.float32)
        results.append([out.double(), *torch.autograd.grad(out, projected, d_out.to(dtype))])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
