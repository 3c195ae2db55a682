"""A matmul is made of these operations: the quantization of its input, and the loops around the tile."""

import numpy as np

from dragoman.nn.packed.native import Bytes, Halves, Words, operation, partition, strict_operation
from dragoman.nn.packed.tile import (
    BIAS,
    COLUMN_TERMS,
    FP32,
    INPUT_SCALE,
    INPUT_ZERO_POINT,
    NONZERO_COUNT,
    PANEL,
    ROW_TERMS,
    SPARSE,
    TILE_ROWS,
    WEIGHT_SCALE,
    WEIGHT_SUM,
    multiply_tile,
)
from dragoman.nn.simd import Floats, kernel, larger, smaller

SPARSE_COST = 6
"""The time that a nonzero of a sparse row takes, relative to a value in a dense tile."""

_SPARSE_ROW_OVERHEAD = 32  # what it costs to begin a row, in nonzeros
_MIN_SPARSE_ROWS_TO_PREFETCH = 24  # fewer use only part of a panel
_HALF_CACHE_LINE_BYTES = 32
_MAX_ROWS_PER_BLOCK = 192  # few enough to stay in the cache while all the panels pass


@operation
def copy_rows(part: int, parts: int, rows: int, width: int, stride: int, x: Words, out: Words) -> None:
    """Copy fp32 rows, and list the indices of the nonzeros where those are few, as they are after T5's ReLU."""
    for row in range(*partition(rows, part, parts)):
        nonzeros = 0
        for column in range(width):
            out[row * stride + column] = x[row * width + column]
            nonzeros += x[row * width + column] != 0
        out[row * stride + width + NONZERO_COUNT] = nonzeros
        if nonzeros * SPARSE_COST < width:
            cursor = row * stride + width + ROW_TERMS
            for column in range(width):
                out[cursor] = column
                cursor += x[row * width + column] != 0  # no branch to mispredict


@operation
def round_rows(part: int, parts: int, rows: int, width: int, stride: int, x: Words, out: Halves) -> None:
    """Round fp32 rows to the nearest bf16, and in a tie to the even one."""
    for row in range(*partition(rows, part, parts)):
        for column in range(width):
            bits = x[row * width + column]
            out[2 * row * stride + column] = np.int32(bits + 0x7FFF + (bits >> 16 & 1)) >> 16 & 0xFFFF
        out[2 * row * stride + width] = 0  # completes the last word, if the width is odd


@operation
def quantize_rows(
    part: int,
    parts: int,
    rows: int,
    width: int,
    depth: int,
    stride: int,
    rectifies: int,
    x: Floats,
    out: Bytes,
    terms: Floats,
) -> None:
    """Quantize each row to bytes, with a scale and a zero point of its own. `out` and `terms` are the same memory.

    If it `rectifies`, the lowest level stands for zero, which applies a ReLU at no cost.
    """
    for row in range(*partition(rows, part, parts)):
        minimum = np.float32(0)
        maximum = np.float32(1e-20)
        for column in range(width):
            minimum = smaller(minimum, x[row * width + column])
            maximum = larger(maximum, x[row * width + column])
        minimum = np.float32(0) if rectifies else minimum
        inverse_scale = np.float32(255) / (maximum - minimum)
        zero_point = np.rint(-minimum * inverse_scale)
        for column in range(width):
            level = np.rint(x[row * width + column] * inverse_scale + zero_point)
            out[4 * row * stride + column] = np.int32(larger(smaller(level, np.float32(255)), np.float32(0)))
        terms_start = row * stride + depth
        terms[terms_start + INPUT_SCALE] = np.float32(1) / inverse_scale
        terms[terms_start + INPUT_ZERO_POINT] = zero_point


@kernel
def _is_sparse(inputs: Words, first_row: int, row_count: int, stride: int, depth: int) -> bool:
    """Return whether these rows have so few nonzeros that they are quicker one by one than in dense tiles."""
    nonzeros = row_count * _SPARSE_ROW_OVERHEAD
    for row in range(first_row, first_row + row_count):
        nonzeros += inputs[row * stride + depth + NONZERO_COUNT]
    return nonzeros * SPARSE_COST < row_count * depth


@strict_operation
def matmul(
    part: int,
    parts: int,
    rows: int,
    precision: int,
    depth: int,
    inputs: Words,
    input_stride: int,
    weights: Words,
    columns: int,
    has_matrix_ids: int,
    matrix_ids: Words,
    out: Floats,
    first_column: int,
    out_stride: int,
    scratch: Floats,
) -> None:
    """Multiply `inputs` by this part's panels of `weights`, and write the results from `first_column` on.

    If it `has_matrix_ids`, those name each row's matrix among the `weights`. `scratch` holds a tile of the last panel,
    if that is not full.
    """
    panels = -(-columns // PANEL)
    panel_size = (depth + COLUMN_TERMS) * PANEL
    blocks = -(-rows // _MAX_ROWS_PER_BLOCK)
    end_row = 0
    while end_row < rows:
        first_row = end_row
        end_row = first_row + 1 if has_matrix_ids else min(first_row - (-rows // blocks), rows)
        while has_matrix_ids and end_row < rows and matrix_ids[end_row] == matrix_ids[first_row]:
            end_row += 1
        row_count = end_row - first_row
        sparse = precision == FP32 and _is_sparse(inputs, first_row, row_count, input_stride, depth)
        tiles = row_count if sparse else -(-row_count // TILE_ROWS)
        matrix_start = matrix_ids[first_row] * panels if has_matrix_ids else 0
        start, stop = partition(panels, part, parts)
        for panel in range(start, stop):
            weights_start = (matrix_start + panel) * panel_size
            valid_columns = min(PANEL, columns - panel * PANEL)
            for tile in range(tiles):
                top, bottom = partition(row_count, tile, tiles)
                inputs_start = (first_row + top) * input_stride
                out_start = (first_row + top) * out_stride + first_column + panel * PANEL
                target = out
                target_start = out_start
                target_stride = out_stride
                if valid_columns < PANEL:
                    target = scratch
                    target_start = 0
                    target_stride = PANEL

                # Weights come from memory, so each tile prefetches its share of the next panel, if that is ours.
                prefetch_start = weights_start
                prefetch_step = 0
                if (panel + 1 < stop or parts == 1) and (row_count >= _MIN_SPARSE_ROWS_TO_PREFETCH or not sparse):
                    prefetch_start += panel_size + panel_size * tile // tiles
                    prefetch_step = _HALF_CACHE_LINE_BYTES if sparse else -(-2 * PANEL // tiles)

                row_is_sparse = sparse and inputs[inputs_start + depth + NONZERO_COUNT] * SPARSE_COST < depth
                multiply_tile(
                    SPARSE if row_is_sparse else precision, bottom - top, depth,
                    inputs, inputs_start, input_stride,
                    weights, weights_start,
                    target, target_start, target_stride,
                    prefetch_start, prefetch_step,
                )  # fmt: skip
                if valid_columns < PANEL:
                    for row in range(bottom - top):
                        for column in range(valid_columns):
                            out[out_start + row * out_stride + column] = scratch[row * PANEL + column]


@strict_operation
def dequantize(
    part: int,
    parts: int,
    rows: int,
    depth: int,
    inputs: Floats,
    input_stride: int,
    terms: Floats,
    columns: int,
    out: Floats,
) -> None:
    """Dequantize a library's int8 sums, to the same bits as a tile would. `terms` is [COLUMN_TERMS, columns]."""
    for row in range(*partition(rows, part, parts)):
        row_terms_start = row * input_stride + depth
        scale = inputs[row_terms_start + INPUT_SCALE]
        zero_point = inputs[row_terms_start + INPUT_ZERO_POINT]
        for column in range(columns):
            total = out[row * columns + column] - zero_point * terms[WEIGHT_SUM * columns + column]
            total *= scale * terms[WEIGHT_SCALE * columns + column]
            out[row * columns + column] = total + terms[BIAS * columns + column]
