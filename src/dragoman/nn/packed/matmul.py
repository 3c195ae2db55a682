"""Linear layers whose weights are rounded and laid out once, for our kernel or for a library's."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.nn.packed import matmul_kernels as kernels
from dragoman.nn.packed.buffers import Pending, Value
from dragoman.nn.packed.tape import current_tape
from dragoman.nn.packed.tile import BF16, BIAS, COLUMN_TERMS, FP32, INT8, LARGEST_INT8_WEIGHT, PANEL, ROW_TERMS, ROWS
from dragoman.nn.simd import FLOATS_A_LINE

FORMATS = {"fp32": FP32, "bf16": BF16, "int8": INT8}
ROW_COST = 4
"""Of one element in a pass over a row, as `Tape.add` counts."""

Multiply = Callable[[Tensor], Tensor]
Library = Callable[[Tensor], Multiply]
"""Takes weights [columns, depth], and gives the function that multiplies [rows, depth] by them."""

_COLUMNS_AT_ONCE = 2048
_ROWS_FOR_FREE = 6  # with fewer, a product only waits for its weights


def as_words(weight: Tensor, bias: Tensor | None, form: int) -> Tensor:
    """`weight` [columns, depth] as [columns, words + COLUMN_TERMS]. In int8, each column has its own scale."""
    weight = F.pad(weight, (0, -weight.shape[1] % form))
    scales = sums = zeros = torch.zeros(len(weight))
    if form == INT8:
        scales = weight.abs().amax(dim=1).clamp(min=1e-20) / LARGEST_INT8_WEIGHT
        weight = weight.div_(scales[:, None]).round_()
        sums = weight.sum(dim=1)
    rounded = weight.to({FP32: torch.float32, BF16: torch.bfloat16, INT8: torch.int8}[form])
    terms = torch.stack([zeros if bias is None else bias, scales, sums], dim=1)
    return torch.cat([rounded.view(torch.int32), terms.view(torch.int32)], dim=1)


def as_panels(words: Tensor) -> Tensor:
    """`words` [..., columns, depth] as a view [..., panels, depth, PANEL]."""
    if spare := -words.shape[-2] % PANEL:
        words = F.pad(words, (0, 0, 0, spare))
    return words.unflatten(-2, (-1, PANEL)).transpose(-1, -2)


def prepare(x: Value, form: int) -> Pending:
    """`x` [sentences, rows, width] as words and their terms."""
    tape, (sentences, per, width) = current_tape(), x.shape
    words = -(-width // form) + ROW_TERMS + (width // kernels.SPARSE_COST + 1 if form == FP32 else 0)
    # An odd number of cache lines, or the rows of a tile would compete for the same places in the cache.
    stride = FLOATS_A_LINE * (words // FLOATS_A_LINE + 1 | 1)
    out, cost = tape.empty(sentences, per, stride), ROW_COST * sentences * per * width
    if form == INT8:
        tape.add(kernels.quantize_rows, cost, per, width, stride, x, out, out)
    else:
        tape.add(kernels.round_rows if form == BF16 else kernels.copy_rows, cost, per, width, stride, x, out)
    return out


def multiply(
    form: int, inputs: Pending, panels: Tensor, columns: int, out: Pending, first: int = 0, slots: Tensor | None = None
) -> None:
    """Fill `columns` of `out` from `first` on. Given `slots`, `panels` holds a matrix for each of them."""
    tape, (sentences, per, stride), depth = current_tape(), inputs.shape, panels.shape[-2] - COLUMN_TERMS
    tape.add(
        kernels.multiply,
        max(sentences * per, _ROWS_FOR_FREE) * depth * columns,
        *(per, form, depth, inputs, stride, panels, columns, int(slots is not None), slots),
        *(out, first, out.shape[2], tape.empty(ROWS, PANEL) if columns % PANEL else None),
    )


class PackedLayer(nn.Module):
    """Subclasses define `__call__` itself: they have no hooks, and torch's check for them is slow."""


class PackedLinear(PackedLayer):
    def __init__(self, weight: Tensor, bias: Tensor | None, form: int) -> None:
        super().__init__()
        self.form, (self.columns, width) = form, weight.shape
        shape = (-(-self.columns // PANEL), -(-width // form) + COLUMN_TERMS, PANEL)
        self.panels = torch.empty(shape, dtype=torch.int32)
        for start in range(0, self.columns, _COLUMNS_AT_ONCE):
            chunk = slice(start, start + _COLUMNS_AT_ONCE)
            words = as_words(weight[chunk], None if bias is None else bias[chunk], form)
            self.panels[start // PANEL : chunk.stop // PANEL] = as_panels(words)

    def __call__(self, x: Value) -> Pending:
        inputs = prepare(x, self.form)
        out = current_tape().empty(*x.shape[:2], self.columns)
        multiply(self.form, inputs, self.panels, self.columns, out)
        return out


class LibraryLinear(PackedLayer):
    """In fp32 or int8. Sums of bytes are exact, so in int8 the results are those of `PackedLinear`."""

    def __init__(self, weight: Tensor, bias: Tensor | None, form: int, library: Library) -> None:
        super().__init__()
        self.form, self.columns = form, len(weight)
        words = as_words(weight, bias, form)
        self.depth = words.shape[1] - COLUMN_TERMS
        self.terms = words[:, self.depth :].T.contiguous().view(torch.float32)
        self.product = library(words[:, : self.depth].contiguous().view(torch.int8 if form == INT8 else torch.float32))

    def __call__(self, x: Value) -> Pending:
        tape, (sentences, per, _), inputs = current_tape(), x.shape, prepare(x, self.form)
        out = tape.empty(sentences, per, self.columns)
        tape.add_call(self._multiply, inputs, out)
        if self.form == INT8:
            operands = (per, self.depth, inputs, inputs.shape[2], self.terms, self.columns, out)
            tape.add(kernels.rescale, ROW_COST * sentences * per * self.columns, *operands)
        return out

    def _multiply(self, inputs: Tensor, out: Tensor) -> None:
        rows, out = inputs.flatten(0, 1)[:, : self.depth].contiguous(), out.flatten(0, 1)
        if self.form == INT8:
            out.copy_(self.product(rows.view(torch.uint8)))
        else:
            torch.add(self.product(rows), self.terms[BIAS], out=out)
