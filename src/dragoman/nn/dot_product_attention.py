"""Scaled dot-product attention runs here, by whichever route is fastest for the shapes and the device."""

from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from dragoman.nn.attention_kernels import AttentionLayout, attention_backward, attention_forward
from dragoman.nn.beams import Beams
from dragoman.nn.plain_beams import PlainBeams
from dragoman.nn.simd import LANES, Floats
from dragoman.nn.static_beams import StaticBeams

_MAX_KERNEL_KEYS = 64  # for each vector of a head; beyond this, torch's matmuls win
# cuDNN builds a plan for each new shape, which takes far longer than attending does, and few batches share a shape.
_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class DotProductAttention(nn.Module):
    """Multi-head attention computes softmax(QKᵀ / √d) V (Vaswani et al. 2017). This module has no weights.

    Projections stay fused. The queries are the first `width` columns of their tensor, and keys and values
    are the last two such blocks of theirs, which may be the same tensor.
    """

    def __init__(self, heads: int, head_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.width = heads * head_width

    def forward(
        self,
        queries: Tensor,
        keys_values: Tensor,
        key_lengths: Tensor,
        position_bias: Tensor | None = None,
        beams: Beams | None = None,
    ) -> Tensor:
        """Attend from `queries` [sentences, queries, ...] to `keys_values` [sentences, keys, ...].

        A query sees the first `key_lengths` keys, which broadcasts to [sentences, queries]. `beams` says which
        sentences the queries belong to, where finished ones have left. The result is [sentences, queries, width].
        """
        if isinstance(beams, PlainBeams):
            keys_values = beams.live_rows(keys_values)
            key_lengths = beams.live_rows(key_lengths)

        key_count = keys_values.shape[1]
        positions = torch.arange(key_count, device=keys_values.device)
        if self._suits_kernel(queries, key_count, position_bias):
            separate_keys_values = None if keys_values is queries else keys_values
            bias = None if position_bias is None else _look_up_bias(position_bias, positions - positions[:, None])
            return _ShortAttention.apply(queries, separate_keys_values, key_lengths, bias, self.heads, self.width)

        mask = positions < key_lengths[:, None, :, None]
        if position_bias is not None:
            mask = _additive_mask(mask, position_bias, positions - positions[:, None])
        return self._attend_with_torch(queries, keys_values, mask)

    def step(self, projected: Tensor, beams: Beams, position_bias: Tensor | None) -> Tensor:
        """Append each hypothesis' key and value to the KV cache, and attend to all of that hypothesis' entries."""
        if isinstance(beams, PlainBeams):
            beams.remember(self, projected[..., self.width :])
            queries = projected.flatten(0, 1)[:, None]
            keys_values = beams.recall(self, range(beams.length)).flatten(0, 1)
            return self._attend_with_torch(queries, keys_values, None).view(*projected.shape[:2], -1)
        assert isinstance(beams, StaticBeams)
        kv_cache = beams.kv_cache(self, projected, 2 * self.width)
        kv_cache.index_copy_(1, beams.new_entries, projected[..., self.width :])
        mask = beams.mask
        if position_bias is not None:
            mask = _additive_mask(mask, position_bias, beams.relative_positions[None])
        return self._attend_with_torch(projected, kv_cache, mask)

    def _suits_kernel(self, queries: Tensor, key_count: int, position_bias: Tensor | None) -> bool:
        vectors, remainder = divmod(self.width // self.heads, LANES)
        is_training_on_cpu = queries.requires_grad and queries.is_cpu and queries.dtype != torch.float64
        learns_bias = position_bias is not None and position_bias.requires_grad
        return is_training_on_cpu and not learns_bias and not remainder and key_count <= _MAX_KERNEL_KEYS * vectors

    def _attend_with_torch(self, queries: Tensor, keys_values: Tensor, mask: Tensor | None) -> Tensor:
        projections = (queries[..., : self.width], *keys_values[..., -2 * self.width :].chunk(2, dim=-1))
        # Each is [sentences, heads, time, head width].
        query, key, value = (projection.unflatten(-1, (self.heads, -1)).transpose(1, 2) for projection in projections)
        if mask is not None and mask.is_floating_point():
            mask = mask.to(query.dtype)
        with sdpa_kernel(_WITHOUT_CUDNN) if query.is_cuda else nullcontext():
            return F.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)


def _additive_mask(mask: Tensor, position_bias: Tensor, relative_positions: Tensor) -> Tensor:
    """Turn `mask` [sentences, 1, queries, keys] into terms to add: the bias of `relative_positions` [queries, keys]."""
    return torch.where(mask, _look_up_bias(position_bias, relative_positions), -torch.inf).contiguous()


def _look_up_bias(position_bias: Tensor, relative_positions: Tensor) -> Tensor:
    """Return the bias of `relative_positions` [queries, keys], as [heads, queries, keys]."""
    max_distance = len(position_bias) // 2
    rows = relative_positions.clamp(-max_distance, max_distance) + max_distance
    return position_bias[rows].permute(2, 0, 1)


class _ShortAttention(torch.autograd.Function):
    """This runs our CPU kernels, always in fp32. `keys_values` is None in self-attention, which has one gradient."""

    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        keys_values: Tensor | None,
        key_lengths: Tensor,
        bias: Tensor | None,
        heads: int,
        width: int,
    ) -> Tensor:
        ctx.is_self_attention = keys_values is None
        queries = queries.float().contiguous()
        keys_values = queries if keys_values is None else keys_values.float().contiguous()
        sentences, query_count, query_stride = queries.shape
        _, key_count, key_stride = keys_values.shape
        ctx.layout = AttentionLayout(sentences, width, width // heads, query_count, key_count, query_stride, key_stride)
        ctx.key_lengths = key_lengths.expand(sentences, query_count).contiguous().numpy()
        weights = queries.new_zeros(sentences, heads, query_count, key_count)
        if bias is not None:
            weights.copy_(bias.contiguous())
        out = queries.new_empty(sentences, query_count, width)
        attention_forward(ctx.layout, ctx.key_lengths, *map(_flat_array, (queries, keys_values, weights, out)))
        ctx.save_for_backward(queries, keys_values, weights, out)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys_values, weights, out = ctx.saved_tensors
        d_queries = torch.empty_like(queries)
        d_keys_values = d_queries if ctx.is_self_attention else torch.empty_like(keys_values)
        tensors = (queries, keys_values, weights, out, d_out.contiguous(), d_queries, d_keys_values)
        attention_backward(ctx.layout, ctx.key_lengths, *map(_flat_array, tensors))
        return d_queries, None if ctx.is_self_attention else d_keys_values, None, None, None, None


def _flat_array(tensor: Tensor) -> Floats:
    return tensor.detach().numpy().reshape(-1)
