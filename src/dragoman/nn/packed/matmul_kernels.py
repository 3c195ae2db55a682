"""The operations of a matrix product: rounding the input to its format, and the loops around the tile.

`per` is the number of rows for each sentence.
"""

import numpy as np

from dragoman.nn.packed.native import Bytes, Halves, Longs, Words, operation, share, strict_operation
from dragoman.nn.packed.tile import (
    BIAS,
    COLUMN_TERMS,
    FP32,
    INPUT_SCALE,
    INPUT_ZERO,
    INT8,
    INT8_ROWS,
    LISTED,
    PANEL,
    ROW_TERMS,
    ROWS,
    SPARSE,
    WEIGHT_SCALE,
    WEIGHT_SUM,
    multiply_tile,
)
from dragoman.nn.simd import Floats, kernel, larger, smaller

SPARSE_COST = 6
"""How much longer a listed value takes than one in a tile."""

_SPARSE_START = 32  # what it costs to begin a row, in listed values
_ROWS_WORTH_FETCHING = 24  # fewer sparse rows use only part of a panel
_HALF_A_LINE = 32  # bytes
_ROWS_A_BLOCK = 192  # few enough to stay in the cache while all the panels pass


@operation
def copy_rows(part: int, parts: int, sentences: int, per: int, width: int, stride: int, x: Words, out: Words) -> None:
    """Also lists the values that are not zero, where those are few: as they are after T5's ReLU."""
    for row in range(*share(sentences * per, part, parts)):
        count = 0
        for column in range(width):
            out[row * stride + column] = x[row * width + column]
            count += x[row * width + column] != 0
        out[row * stride + width + LISTED], at = count, row * stride + width + ROW_TERMS
        for column in range(width if count * SPARSE_COST < width else 0):
            out[at] = column
            at += x[row * width + column] != 0


@operation
def round_rows(part: int, parts: int, sentences: int, per: int, width: int, stride: int, x: Words, out: Halves) -> None:
    """To the nearest bf16, and in a tie to the even one."""
    for row in range(*share(sentences * per, part, parts)):
        for column in range(width):
            bits = x[row * width + column]
            out[2 * row * stride + column] = np.int32(bits + 0x7FFF + (bits >> 16 & 1)) >> 16 & 0xFFFF
        out[2 * row * stride + width] = 0  # completes the last word, if the width is odd


@operation
def quantize_rows(
    part: int, parts: int, sentences: int, per: int, width: int, stride: int, x: Floats, out: Bytes, terms: Floats
) -> None:
    """Spread each row's own range over a byte, with zero on a step. `out` and `terms` are the same memory."""
    for row in range(*share(sentences * per, part, parts)):
        lowest, highest = np.float32(0), np.float32(1e-20)
        for column in range(width):
            lowest, highest = smaller(lowest, x[row * width + column]), larger(highest, x[row * width + column])
        steps = np.float32(255) / (highest - lowest)
        zero = np.rint(-lowest * steps)
        for column in range(width):
            level = np.rint(x[row * width + column] * steps + zero)
            out[4 * row * stride + column] = np.int32(larger(smaller(level, np.float32(255)), np.float32(0)))
        at = row * stride + (width + 3) // 4
        terms[at + INPUT_SCALE], terms[at + INPUT_ZERO] = np.float32(1) / steps, zero


@kernel
def _mostly_zeros(inputs: Words, first: int, count: int, stride: int, depth: int) -> bool:
    listed = count * _SPARSE_START
    for row in range(first, first + count):
        listed += inputs[row * stride + depth + LISTED]
    return listed * SPARSE_COST < count * depth


@strict_operation
def multiply(
    part: int,
    parts: int,
    sentences: int,
    per: int,
    form: int,
    depth: int,
    inputs: Words,
    input_stride: int,
    weights: Words,
    columns: int,
    each_its_own: int,
    slots: Longs,
    out: Floats,
    first_column: int,
    out_stride: int,
    spare: Floats,
) -> None:
    """With `each_its_own`, a sentence takes the matrix at its slot. `spare` holds one tile."""
    rows, panels, panel_size = sentences * per, -(-columns // PANEL), (depth + COLUMN_TERMS) * PANEL
    block = per if each_its_own else _ROWS_A_BLOCK
    for first in range(0, rows, block):
        count = min(block, rows - first)
        sparse = form == FP32 and _mostly_zeros(inputs, first, count, input_stride, depth)
        tiles = count if sparse else -(-count // (INT8_ROWS if form == INT8 else ROWS))
        first_panel = slots[first // per] * panels if each_its_own else 0
        start, stop = share(panels, part, parts)
        for panel in range(start, stop):
            at_weights, valid = (first_panel + panel) * panel_size, min(PANEL, columns - panel * PANEL)
            for tile in range(tiles):
                top, bottom = share(count, tile, tiles)
                at_out = (first + top) * out_stride + first_column + panel * PANEL
                into, at, stride = (out, at_out, out_stride) if valid == PANEL else (spare, 0, PANEL)
                # Weights come from memory, so each tile fetches its share of the next panel, if that is ours.
                fetches = (panel + 1 < stop or parts == 1) and (count >= _ROWS_WORTH_FETCHING or not sparse)
                ahead = at_weights + fetches * (panel_size + panel_size * tile // tiles)
                step = fetches * (_HALF_A_LINE if sparse else -(-2 * PANEL // tiles))
                at_inputs = (first + top) * input_stride
                own_form = SPARSE if sparse and inputs[at_inputs + depth + LISTED] * SPARSE_COST < depth else form
                multiply_tile(
                    own_form, bottom - top, depth, inputs, at_inputs, input_stride, weights, at_weights,
                    into, at, stride, ahead, step,
                )  # fmt: skip
                for row in range(bottom - top if valid < PANEL else 0):
                    for column in range(valid):
                        out[at_out + row * out_stride + column] = spare[row * PANEL + column]


@strict_operation
def rescale(
    part: int,
    parts: int,
    sentences: int,
    per: int,
    depth: int,
    inputs: Floats,
    input_stride: int,
    terms: Floats,
    columns: int,
    out: Floats,
) -> None:
    """Finish a library's sums of bytes to the same bits as a tile would. `terms` is [COLUMN_TERMS, columns]."""
    for row in range(*share(sentences * per, part, parts)):
        at = row * input_stride + depth
        scale, zero = inputs[at + INPUT_SCALE], inputs[at + INPUT_ZERO]
        for column in range(columns):
            total = out[row * columns + column] - zero * terms[WEIGHT_SUM * columns + column]
            total *= scale * terms[WEIGHT_SCALE * columns + column]
            out[row * columns + column] = total + terms[BIAS * columns + column]
