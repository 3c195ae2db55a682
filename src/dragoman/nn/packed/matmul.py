"""These linear layers have their weights quantized and packed once, for our matmul kernel or for a library's."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.nn.packed import matmul_kernels as kernels
from dragoman.nn.packed.buffers import DeferredTensor, TensorLike
from dragoman.nn.packed.tape import current_tape
from dragoman.nn.packed.tile import BF16, BIAS, COLUMN_TERMS, FP32, INT8, MAX_INT8_WEIGHT, PANEL, ROW_TERMS, TILE_ROWS
from dragoman.nn.simd import FLOATS_PER_CACHE_LINE

PACKED_PRECISIONS = {"fp32": FP32, "bf16": BF16, "int8": INT8}
ELEMENT_COST = 4
"""The cost of one element in a pass over a row, in the units of `Tape.add`."""

Matmul = Callable[[Tensor], Tensor]
Library = Callable[[Tensor], Matmul]
"""A function that takes weights [columns, depth], and returns one that multiplies [rows, depth] by them."""

_DTYPES = {FP32: torch.float32, BF16: torch.bfloat16, INT8: torch.int8}
_COLUMNS_PER_CHUNK = 2048
_MEMORY_BOUND_ROWS = 6  # with fewer, a matmul only waits for its weights


def quantize_weights(weight: Tensor, bias: Tensor | None, precision: int) -> Tensor:
    """Return `weight` [columns, depth] as 32-bit words, [columns, words + COLUMN_TERMS].

    Quantization to int8 is symmetric, with a scale for each output column.
    """
    weight = F.pad(weight, (0, -weight.shape[1] % precision))
    zeros = torch.zeros(len(weight))
    scales = zeros
    sums = zeros
    if precision == INT8:
        scales = weight.abs().amax(dim=1).clamp(min=1e-20) / MAX_INT8_WEIGHT
        weight = weight.div_(scales[:, None]).round_()
        sums = weight.sum(dim=1)
    rounded = weight.to(_DTYPES[precision])
    terms = torch.stack([zeros if bias is None else bias, scales, sums], dim=1)
    return torch.cat([rounded.view(torch.int32), terms.view(torch.int32)], dim=1)


def as_panels(words: Tensor) -> Tensor:
    """Return `words` [..., columns, depth] as a view [..., panels, depth, PANEL]."""
    if padding := -words.shape[-2] % PANEL:
        words = F.pad(words, (0, 0, 0, padding))
    return words.unflatten(-2, (-1, PANEL)).transpose(-1, -2)


def quantize_inputs(x: TensorLike, precision: int) -> DeferredTensor:
    """Record the conversion of `x` [sentences, rows, width] to 32-bit words, with each row's terms after them."""
    tape = current_tape()
    sentences, rows, width = x.shape
    words = -(-width // precision) + ROW_TERMS
    if precision == FP32:
        words += width // kernels.SPARSE_COST + 1  # for the indices of a sparse row's nonzeros
    # An odd number of cache lines, or the rows of a tile would compete for the same places in the cache.
    cache_lines = (words // FLOATS_PER_CACHE_LINE + 1) | 1
    stride = FLOATS_PER_CACHE_LINE * cache_lines
    out = tape.empty(sentences, rows, stride)
    cost = ELEMENT_COST * sentences * rows * width
    if precision == INT8:
        tape.add(kernels.quantize_rows, cost, rows, width, stride, x, out, out)
    elif precision == BF16:
        tape.add(kernels.round_rows, cost, rows, width, stride, x, out)
    else:
        tape.add(kernels.copy_rows, cost, rows, width, stride, x, out)
    return out


def matmul(
    precision: int,
    inputs: DeferredTensor,
    panels: Tensor,
    columns: int,
    out: DeferredTensor,
    first_column: int = 0,
    live_ids: Tensor | None = None,
) -> None:
    """Record a matmul into `columns` of `out`. Given `live_ids`, `panels` holds a matrix for each sentence."""
    tape = current_tape()
    sentences, rows, stride = inputs.shape
    depth = panels.shape[-2] - COLUMN_TERMS
    scratch = tape.empty(TILE_ROWS, PANEL) if columns % PANEL else None
    tape.add(
        kernels.matmul,
        max(sentences * rows, _MEMORY_BOUND_ROWS) * depth * columns,
        *(rows, precision, depth, inputs, stride, panels, columns, int(live_ids is not None), live_ids),
        *(out, first_column, out.shape[2], scratch),
    )


class PackedLinear(nn.Module):
    """This linear layer runs on our own matmul kernel."""

    def __init__(self, weight: Tensor, bias: Tensor | None, precision: int) -> None:
        super().__init__()
        self.precision = precision
        self.columns, width = weight.shape
        panel_count = -(-self.columns // PANEL)
        depth = -(-width // precision)
        self.panels = torch.empty(panel_count, depth + COLUMN_TERMS, PANEL, dtype=torch.int32)
        for start in range(0, self.columns, _COLUMNS_PER_CHUNK):
            chunk = slice(start, start + _COLUMNS_PER_CHUNK)
            words = quantize_weights(weight[chunk], None if bias is None else bias[chunk], precision)
            self.panels[start // PANEL : chunk.stop // PANEL] = as_panels(words)

    def __call__(self, x: TensorLike) -> DeferredTensor:
        inputs = quantize_inputs(x, self.precision)
        out = current_tape().empty(*x.shape[:2], self.columns)
        matmul(self.precision, inputs, self.panels, self.columns, out)
        return out


class LibraryLinear(nn.Module):
    """This linear layer runs on a library's matmul, in fp32 or int8.

    Sums of bytes are exact, so in int8 the results are those of `PackedLinear`.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, precision: int, library: Library) -> None:
        super().__init__()
        self.precision = precision
        self.columns = len(weight)
        words = quantize_weights(weight, bias, precision)
        self.depth = words.shape[1] - COLUMN_TERMS
        self.terms = words[:, self.depth :].T.contiguous().view(torch.float32)
        self.matmul = library(words[:, : self.depth].contiguous().view(_DTYPES[precision]))

    def __call__(self, x: TensorLike) -> DeferredTensor:
        tape = current_tape()
        sentences, rows, _ = x.shape
        inputs = quantize_inputs(x, self.precision)
        out = tape.empty(sentences, rows, self.columns)
        tape.add_call(self._call_library, inputs, out)
        if self.precision == INT8:
            operands = (rows, self.depth, inputs, inputs.shape[2], self.terms, self.columns, out)
            tape.add(kernels.dequantize, ELEMENT_COST * sentences * rows * self.columns, *operands)
        return out

    def _call_library(self, inputs: Tensor, out: Tensor) -> None:
        rows = inputs.flatten(0, 1)[:, : self.depth].contiguous()
        out = out.flatten(0, 1)
        if self.precision == INT8:
            out.copy_(self.matmul(rows.view(torch.uint8)))
        else:
            torch.add(self.matmul(rows), self.terms[BIAS], out=out)
