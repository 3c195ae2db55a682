"""The packed counterpart of each layer that mixers are made of. Tensors are [sentences, rows, width]."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from dragoman.nn.attend import Attend
from dragoman.nn.beams import Beams
from dragoman.nn.embedding import Embedding
from dragoman.nn.mixers.feed_forward import Activation
from dragoman.nn.packed import row_kernels as kernels
from dragoman.nn.packed.attention_kernel import attend
from dragoman.nn.packed.buffers import Pending, Value
from dragoman.nn.packed.matmul import ROW_COST, PackedLayer
from dragoman.nn.packed.selection import pack_linear
from dragoman.nn.packed.tape import current_tape
from dragoman.nn.packed.taped_beams import TapedBeams
from dragoman.nn.positions import sinusoids
from dragoman.nn.simd import LANES
from dragoman.nn.stack import Norm

_CURVES = {"relu": kernels.RELU, "gelu": kernels.GELU, "gelu_tanh": kernels.GELU_TANH, "swish": kernels.SWISH}
_USUAL_HISTORY = 16


def packed_counterpart(layer: nn.Module, form: int) -> nn.Module | None:
    match layer:
        case nn.Linear():
            return pack_linear(layer.weight, layer.bias, form)
        case Norm():
            return PackedNorm(layer)
        case Activation():
            return PackedActivation(layer)
        case Attend():
            return PackedAttend(layer)
        case Embedding():
            return PackedEmbedding(layer)
    return None


class PackedEmbedding(PackedLayer):
    """It runs at once, off the tape, in NumPy, whose calls are quicker than torch's."""

    def __init__(self, embedding: Embedding) -> None:
        super().__init__()
        self.weight, self.positions = embedding.weight.data, embedding.positions
        self._table = self.weight.numpy()

    def __call__(self, tokens: Tensor, position: int | None = None) -> Tensor:
        x = self._table.take(tokens.numpy(), axis=0)
        _, time, width = x.shape
        x *= np.float32(width**0.5)
        if self.positions:
            table = sinusoids(time if position is None else position + 1, width, Pending.device).numpy()
            x += table[:time] if position is None else table[position]
        return torch.from_numpy(x)


class PackedNorm(PackedLayer):
    def __init__(self, norm: Norm) -> None:
        super().__init__()
        self.centred = int(norm.bias is not None)
        bias = torch.zeros_like(norm.weight) if norm.bias is None else norm.bias
        self.terms = torch.cat([norm.weight, bias, torch.tensor([norm.epsilon])])

    def __call__(self, x: Value, branch: Value | None = None, dropout: float = 0.0) -> tuple[Value, Pending]:
        tape, (_, per, width) = current_tape(), x.shape
        stream, out = x if branch is None else tape.empty(*x.shape), tape.empty(*x.shape)
        operands = (per, width, x, int(branch is not None), branch, self.centred, self.terms, stream, out)
        tape.add(kernels.add_and_normalize, 2 * ROW_COST * math.prod(x.shape), *operands)
        return stream, out


class PackedActivation(PackedLayer):
    def __init__(self, activation: Activation) -> None:
        super().__init__()
        self.curve, self.gated = _CURVES[activation.curve], int(activation.gated)

    def __call__(self, x: Value) -> Pending:
        tape, (sentences, per, width) = current_tape(), x.shape
        out = tape.empty(sentences, per, width := width // (1 + self.gated))
        tape.add(kernels.activate, ROW_COST * math.prod(x.shape), per, width, self.curve, self.gated, x, out)
        return out


class PackedAttend(PackedLayer):
    def __init__(self, layer: Attend) -> None:
        super().__init__()
        self.heads, self.width = layer.heads, layer.width

    def __call__(
        self,
        queries: Value,
        memory: Value,
        visible: Tensor,
        distance_bias: Tensor | None = None,
        beams: Beams | None = None,
    ) -> Pending:
        slots = beams.slots if beams else np.arange(queries.shape[0], dtype=np.int64)
        return self._record(queries, memory, torch.from_numpy(slots), visible, None, distance_bias)

    def to_history(self, projected: Tensor, beams: Beams, distance_bias: Tensor | None) -> Pending:
        assert isinstance(beams, TapedBeams)
        history = beams.history(self, projected, 2 * self.width)
        slots, visible, lineage = map(torch.from_numpy, (beams.slots, beams.visible[None], beams.lineage))
        return self._record(projected, history, slots, visible, lineage, distance_bias)

    def _record(
        self,
        queries: Value,
        memory: Value,
        slots: Tensor,
        visible: Tensor,
        lineage: Tensor | None,
        distance_bias: Tensor | None,
    ) -> Pending:
        tape, (sentences, per, query_stride), (count, room, key_width) = current_tape(), queries.shape, memory.shape
        most_keys, usual_keys = (room, room) if lineage is None else (lineage.shape[2], _USUAL_HISTORY)
        if distance_bias is not None:
            reach = len(distance_bias) // 2
            offsets = np.arange(-most_keys, most_keys + LANES).clip(-reach, reach)
            distance_bias = torch.from_numpy(distance_bias.numpy().T.take(offsets + reach, axis=1))
        (slot_stride, key_stride, _), (by_sentence, by_query) = memory.stride(), visible.shape
        out = tape.empty(sentences, per, self.width)
        tape.add(
            attend,
            ROW_COST * sentences * per * self.width * usual_keys,
            *(per, self.heads, self.width, queries, query_stride),
            *(memory, key_width - 2 * self.width, slot_stride if count > 1 else 0, key_stride, slots),
            *(visible, by_sentence > 1, by_query > 1, most_keys, lineage is not None, lineage),
            *(0 if distance_bias is None else distance_bias.shape[1], distance_bias, out),
        )
        return out
