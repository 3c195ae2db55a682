"""A linear layer whose weights are quantized and packed once, for our matmul kernel."""

from typing import Self

import numpy as np

from dragoman.core.arrays import require_dtype_and_shape
from dragoman.core.kernels import Array
from dragoman.nn.packed import matmul_kernels as kernels
from dragoman.nn.packed.quantization import count_words, pack_panels
from dragoman.nn.packed.tape import ELEMENT_COST, Tape
from dragoman.nn.packed.tile import BF16, COLUMN_TERMS, FP32, INT8, PANEL, ROW_TERMS, TILE_ROWS
from dragoman.nn.simd import FLOATS_PER_CACHE_LINE

_MEMORY_BOUND_ROWS = 6  # with fewer, a matmul only waits for its weights


class PackedLinear:
    """A linear layer from `width` values to `columns`."""

    def __init__(self, panels: Array, columns: int, width: int, precision: int) -> None:
        """Raise ValueError unless the `panels` are of these sizes."""
        self.panels = panels
        self.columns = columns
        self.width = width
        self.precision = precision
        self.depth = count_words(width, precision)
        require_dtype_and_shape(panels, np.int32, -(-columns // PANEL), self.depth + COLUMN_TERMS, PANEL)

    @classmethod
    def pack(cls, weight: Array, bias: Array | None, precision: int) -> Self:
        """Return the layer that has `weight` [columns, width]."""
        columns, width = weight.shape
        return cls(pack_panels(weight, bias, precision), columns, width, precision)

    def __call__(self, x: Array) -> Array:
        """Return the layer's output for the contiguous floats `x` [rows, width], at once."""
        tape = Tape(len(x))
        out = self.record(tape, x, "output")
        tape.run(len(x))
        return out

    def record(self, tape: Tape, x: Array, role: str, *, rectifies: bool = False) -> Array:
        """Record the layer, and return the buffer of `role` that it will write to.

        If it `rectifies`, which only one in int8 can, it reads the ReLU of `x`.
        """
        out = tape.buffer(role, self.columns)
        self.record_product(tape, self.record_inputs(tape, x, rectifies=rectifies), out)
        return out

    def record_inputs(self, tape: Tape, x: Array, *, rectifies: bool = False) -> Array:
        """Record the conversion of `x` to 32-bit words, with each row's terms after them."""
        width = self.width
        words = self.depth + ROW_TERMS
        if self.precision == FP32:
            words += width // kernels.SPARSE_COST + 1  # for the indices of a sparse row's nonzeros
        # An odd number of cache lines, or the rows of a tile would compete for the same places in the cache.
        stride = FLOATS_PER_CACHE_LINE * ((words // FLOATS_PER_CACHE_LINE + 1) | 1)
        out = tape.buffer("words", stride)
        if self.precision == INT8:
            tape.add(
                kernels.quantize_rows, ELEMENT_COST * width, width, self.depth, stride, int(rectifies), x, out, out
            )
        else:
            operation = kernels.round_rows if self.precision == BF16 else kernels.copy_rows
            tape.add(operation, ELEMENT_COST * width, width, stride, x, out)
        return out

    def record_product(self, tape: Tape, inputs: Array, out: Array) -> None:
        """Record the matmul of converted `inputs` into the first columns of `out`."""
        record_matmul(tape, self.precision, inputs, self.panels, self.columns, out)


def record_matmul(
    tape: Tape,
    precision: int,
    inputs: Array,
    panels: Array,
    columns: int,
    out: Array,
    first_column: int = 0,
    matrix_ids: Array | None = None,
) -> None:
    """Record a matmul into `columns` of `out`. Given `matrix_ids`, each row takes that one of the `panels`."""
    depth = panels.shape[-2] - COLUMN_TERMS
    scratch = np.empty((TILE_ROWS, PANEL), np.float32) if columns % PANEL else None
    tape.add(
        kernels.matmul,
        depth * columns,
        *(precision, depth, inputs, inputs.shape[1], panels, columns, int(matrix_ids is not None), matrix_ids),
        *(out, first_column, out.shape[1], scratch),
        min_rows=_MEMORY_BOUND_ROWS,
    )
