"""Scaled dot-product attention, by whichever route is fastest for the shapes and the device."""

from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from dragoman.nn.attention_kernels import Layout, attend_backward, attend_forward
from dragoman.nn.beams import Beams
from dragoman.nn.plain_beams import PlainBeams
from dragoman.nn.simd import LANES, Floats
from dragoman.nn.static_beams import StaticBeams

_MAX_KERNEL_KEYS = 64  # beyond this, torch's matrix products win
# cuDNN builds a plan for each new shape, which takes far longer than attending does, and few batches share a shape.
_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Attend(nn.Module):
    """Blends values by how well their keys match a query. It has no weights.

    Projections stay packed. The queries are the first `width` columns of their tensor, and keys and values
    are the last two such blocks of theirs, which may be the same tensor.
    """

    def __init__(self, heads: int, head_width: int) -> None:
        super().__init__()
        self.heads, self.width = heads, heads * head_width

    def forward(
        self,
        queries: Tensor,
        memory: Tensor,
        visible: Tensor,
        distance_bias: Tensor | None = None,
        beams: Beams | None = None,
    ) -> Tensor:
        """`queries` [sentences, queries, ...] and `memory` [sentences, keys, ...] to [sentences, queries, width].

        A query sees the first `visible` keys, which broadcasts to [sentences, queries]. `beams` says which
        sentences the queries belong to, where finished ones have left.
        """
        if isinstance(beams, PlainBeams):
            memory, visible = beams.of_live(memory), beams.of_live(visible)
        if distance_bias is None:
            return attend(queries, memory, visible, self.heads, self.width)
        positions = torch.arange(memory.shape[1], device=memory.device)
        mask = _biased(positions < visible[:, None, :, None], distance_bias, positions - positions[:, None])
        return _masked(queries, memory, mask, self.heads, self.width)

    def to_history(self, projected: Tensor, beams: Beams, distance_bias: Tensor | None) -> Tensor:
        """Add each hypothesis' key and value to its history, and attend to that."""
        if isinstance(beams, PlainBeams):
            beams.remember(self, projected[..., self.width :])
            queries, past = projected.flatten(0, 1)[:, None], beams.recall(self, range(beams.length)).flatten(0, 1)
            return _masked(queries, past, None, self.heads, self.width).view(*projected.shape[:2], -1)
        assert isinstance(beams, StaticBeams)
        history = beams.history(self, projected, 2 * self.width)
        history.index_copy_(1, beams.latest, projected[..., self.width :])
        mask = beams.mask if distance_bias is None else _biased(beams.mask, distance_bias, beams.offsets[None])
        return _masked(projected, history, mask, self.heads, self.width)


def attend(queries: Tensor, memory: Tensor, visible: Tensor, heads: int, width: int) -> Tensor:
    training_on_cpu = queries.requires_grad and queries.is_cpu and queries.dtype != torch.float64
    if training_on_cpu and width == heads * LANES and memory.shape[1] <= _MAX_KERNEL_KEYS:
        return _ShortAttention.apply(queries, None if memory is queries else memory, visible, heads, width)
    return attend_with_torch(queries, memory, visible, heads, width)


def attend_with_torch(queries: Tensor, memory: Tensor, visible: Tensor, heads: int, width: int) -> Tensor:
    mask = torch.arange(memory.shape[1], device=memory.device) < visible[:, None, :, None]
    return _masked(queries, memory, mask, heads, width)


def _masked(queries: Tensor, memory: Tensor, mask: Tensor | None, heads: int, width: int) -> Tensor:
    query, key, value = (
        part.unflatten(-1, (heads, -1)).transpose(1, 2)  # [sentences, heads, time, head width]
        for part in (queries[..., :width], *memory[..., -2 * width :].chunk(2, dim=-1))
    )
    mask = mask.to(query.dtype) if mask is not None and mask.is_floating_point() else mask
    with sdpa_kernel(_WITHOUT_CUDNN) if query.is_cuda else nullcontext():
        return F.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)


def _biased(mask: Tensor, distance_bias: Tensor, offsets: Tensor) -> Tensor:
    """`mask` [sentences, 1, queries, keys] as terms to add, with the bias for `offsets` [queries, keys]."""
    reach = len(distance_bias) // 2
    bias = distance_bias[offsets.clamp(-reach, reach) + reach].permute(2, 0, 1)  # [heads, queries, keys]
    return torch.where(mask, bias, -torch.inf).contiguous()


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
