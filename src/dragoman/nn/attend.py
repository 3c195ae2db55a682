"""Scaled dot-product attention, by whichever route is fastest for the shapes and the device."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dragoman.nn.attention_kernels import Layout, attend_backward, attend_forward
from dragoman.nn.simd import LANES, Floats

_MAX_KERNEL_KEYS = 64  # beyond this, torch's matrix products win


def attend(queries: Tensor, memory: Tensor, visible: Tensor, heads: int, width: int) -> Tensor:
    """Each query's blend of the values whose keys it matches: [rows, queries, width].

    Projections stay packed, and both may be one tensor. The queries are the first `width` columns of
    `queries` [rows, queries, ...]; keys and values are the last two of `memory` [rows, keys, ...].
    A query sees the first `visible` keys, which broadcasts to [rows, queries].
    """
    training_on_cpu = queries.requires_grad and queries.is_cpu and queries.dtype != torch.float64
    if training_on_cpu and width == heads * LANES and memory.shape[1] <= _MAX_KERNEL_KEYS:
        return _ShortAttention.apply(queries, None if memory is queries else memory, visible, heads, width)
    return attend_with_torch(queries, memory, visible, heads, width)


def attend_with_torch(queries: Tensor, memory: Tensor, visible: Tensor, heads: int, width: int) -> Tensor:
    query, key, value = (
        part.unflatten(-1, (heads, -1)).transpose(1, 2)  # [rows, heads, time, head width]
        for part in (queries[..., :width], *memory[..., -2 * width :].chunk(2, dim=-1))
    )
    mask = torch.arange(memory.shape[1], device=memory.device) < visible[:, None, :, None]
    return F.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)


class _ShortAttention(torch.autograd.Function):
    """Always in fp32. `memory` is None for self-attention, which then has a single gradient."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, memory: Tensor | None, visible: Tensor, heads: int, width: int) -> Tensor:
        ctx.shared = memory is None
        queries = queries.float().contiguous()
        memory = queries if memory is None else memory.float().contiguous()
        (rows, length, query_stride), (_, keys, key_stride) = queries.shape, memory.shape
        ctx.layout = Layout(rows, width, length, keys, query_stride, key_stride)
        ctx.visible = visible.expand(rows, length).contiguous().numpy()
        weights, out = queries.new_zeros(rows, heads, length, keys), queries.new_zeros(rows, length, width)
        attend_forward(ctx.layout, ctx.visible, *map(_flat, (queries, memory, weights, out)))
        ctx.save_for_backward(queries, memory, weights, out)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        queries, memory, weights, out = ctx.saved_tensors
        d_queries = torch.zeros_like(queries)
        d_memory = d_queries if ctx.shared else torch.zeros_like(memory)
        tensors = (queries, memory, weights, out, d_out.contiguous(), d_queries, d_memory)
        attend_backward(ctx.layout, ctx.visible, *map(_flat, tensors))
        return d_queries, None if ctx.shared else d_memory, None, None, None


def _flat(tensor: Tensor) -> Floats:
    return tensor.detach().numpy().reshape(-1)
