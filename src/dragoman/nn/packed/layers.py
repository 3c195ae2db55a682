"""Each layer that mixers are made of has its packed counterpart here. Tensors are [sentences, rows, width]."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from dragoman.nn.beams import Beams
from dragoman.nn.dot_product_attention import DotProductAttention
from dragoman.nn.embedding import Embedding
from dragoman.nn.mixers.feed_forward import Activation
from dragoman.nn.packed import row_kernels as kernels
from dragoman.nn.packed.attention_kernel import attention
from dragoman.nn.packed.buffers import DeferredTensor, TensorLike
from dragoman.nn.packed.kernel_selection import pack_linear
from dragoman.nn.packed.matmul import ELEMENT_COST
from dragoman.nn.packed.tape import current_tape
from dragoman.nn.packed.taped_beams import TapedBeams
from dragoman.nn.positions import sinusoids
from dragoman.nn.simd import LANES
from dragoman.nn.stack import Norm

_ACTIVATIONS = {"relu": kernels.RELU, "gelu": kernels.GELU, "gelu_tanh": kernels.GELU_TANH, "swish": kernels.SWISH}
_TYPICAL_PREFIX_LENGTH = 16


def pack_layer(layer: nn.Module, precision: int) -> nn.Module | None:
    """Return the packed counterpart of `layer`, or None if it has none."""
    match layer:
        case nn.Linear():
            return pack_linear(layer.weight, layer.bias, precision)
        case Norm():
            return PackedNorm(layer)
        case Activation():
            return PackedActivation(layer)
        case DotProductAttention():
            return PackedAttention(layer)
        case Embedding():
            return PackedEmbedding(layer)
    return None


class PackedEmbedding(nn.Module):
    """This `Embedding` runs at once, off the tape, in NumPy, whose calls are quicker than torch's."""

    def __init__(self, embedding: Embedding) -> None:
        super().__init__()
        self.weight = embedding.weight.data
        self.positions = embedding.positions
        self._sinusoids = partial(sinusoids, device=DeferredTensor.device, as_fairseq=embedding.as_fairseq)
        self._table = self.weight.numpy()

    def __call__(self, tokens: Tensor, position: int | None = None) -> Tensor:
        x = self._table.take(tokens.numpy(), axis=0)
        _, time, width = x.shape
        x *= np.float32(width**0.5)
        if self.positions:
            table = self._sinusoids(time if position is None else position + 1, width).numpy()
            x += table[:time] if position is None else table[position]
        return torch.from_numpy(x)


class PackedNorm(nn.Module):
    """This `Norm` adds the residual branch and normalises in one operation."""

    def __init__(self, norm: Norm) -> None:
        super().__init__()
        self.centred = int(norm.bias is not None)
        bias = torch.zeros_like(norm.weight) if norm.bias is None else norm.bias
        self.terms = torch.cat([norm.weight, bias, torch.tensor([norm.epsilon])])

    def __call__(
        self, x: TensorLike, branch: TensorLike | None = None, dropout: float = 0.0
    ) -> tuple[TensorLike, DeferredTensor]:
        tape = current_tape()
        _, rows, width = x.shape
        residual = x if branch is None else tape.empty(*x.shape)
        out = tape.empty(*x.shape)
        operands = (rows, width, x, int(branch is not None), branch, self.centred, self.terms, residual, out)
        tape.add(kernels.add_and_normalize, 2 * ELEMENT_COST * math.prod(x.shape), *operands)
        return residual, out


class PackedActivation(nn.Module):
    """This `Activation` records one operation, gate and all."""

    def __init__(self, activation: Activation) -> None:
        super().__init__()
        self.function = _ACTIVATIONS[activation.name]
        self.gated = int(activation.gated)

    def __call__(self, x: TensorLike) -> DeferredTensor:
        tape = current_tape()
        sentences, rows, input_width = x.shape
        width = input_width // 2 if self.gated else input_width
        out = tape.empty(sentences, rows, width)
        tape.add(kernels.activate, ELEMENT_COST * math.prod(x.shape), rows, width, self.function, self.gated, x, out)
        return out


class PackedAttention(nn.Module):
    """This `DotProductAttention` reads keys and values in place, so no beam's KV cache is ever gathered."""

    def __init__(self, layer: DotProductAttention) -> None:
        super().__init__()
        self.heads = layer.heads
        self.width = layer.width

    def __call__(
        self,
        queries: TensorLike,
        keys_values: TensorLike,
        key_lengths: Tensor,
        position_bias: Tensor | None = None,
        beams: Beams | None = None,
    ) -> DeferredTensor:
        live_ids = beams.live_ids if beams else np.arange(queries.shape[0], dtype=np.int64)
        return self._record(queries, keys_values, torch.from_numpy(live_ids), key_lengths, None, position_bias)

    def step(self, projected: Tensor, beams: Beams, position_bias: Tensor | None) -> DeferredTensor:
        """Record what `DotProductAttention.step` does."""
        assert isinstance(beams, TapedBeams)
        kv_cache = beams.kv_cache(self, projected, 2 * self.width)
        live_ids = torch.from_numpy(beams.live_ids)
        key_lengths = torch.from_numpy(beams.key_length[None])
        lineage = torch.from_numpy(beams.lineage)
        return self._record(projected, kv_cache, live_ids, key_lengths, lineage, position_bias)

    def _record(
        self,
        queries: TensorLike,
        keys_values: TensorLike,
        live_ids: Tensor,
        key_lengths: Tensor,
        lineage: Tensor | None,
        position_bias: Tensor | None,
    ) -> DeferredTensor:
        tape = current_tape()
        sentences, rows, query_stride = queries.shape
        key_sentences, capacity, key_width = keys_values.shape
        sentence_stride, key_stride, _ = keys_values.stride()
        if key_sentences == 1:
            sentence_stride = 0
        length_strides = [int(size > 1) for size in key_lengths.shape]  # 0 broadcasts
        max_keys = capacity if lineage is None else lineage.shape[2]
        typical_keys = capacity if lineage is None else _TYPICAL_PREFIX_LENGTH
        bias_length = 0
        if position_bias is not None:
            max_distance = len(position_bias) // 2
            offsets = np.arange(-max_keys, max_keys + LANES).clip(-max_distance, max_distance)
            position_bias = torch.from_numpy(position_bias.numpy().T.take(offsets + max_distance, axis=1))
            bias_length = len(offsets)
        out = tape.empty(sentences, rows, self.width)
        tape.add(
            attention,
            ELEMENT_COST * sentences * rows * self.width * typical_keys,
            *(rows, self.heads, self.width, queries, query_stride),
            *(keys_values, key_width - 2 * self.width, sentence_stride, key_stride, live_ids),
            *(key_lengths, *length_strides, max_keys, lineage is not None, lineage),
            *(bias_length, position_bias, out),
        )
        return out
