"""Rounding a layer's weights to a precision, and packing them in the panels that the matmul kernel reads."""

import numpy as np

from dragoman.core.arrays import aligned_empty
from dragoman.core.kernels import Array
from dragoman.nn.packed.tile import (
    ADDS_IN_16_BITS,
    BF16,
    BIAS,
    COLUMN_TERMS,
    FP32,
    INT8,
    PANEL,
    WEIGHT_SCALE,
    WEIGHT_SUM,
    WORDS_PER_RUN,
)

PACKED_PRECISIONS = {"fp32": FP32, "bf16": BF16, "int8": INT8}
LAYOUT = (PANEL, ADDS_IN_16_BITS)
"""All that packed weights depend on, of this processor."""

_COLUMNS_PER_CHUNK = 256  # few enough to stay in the cache
_MAX_LEVEL = 127
_MAX_RUN_SUM = 128  # times an input of 255, it fits in 16 bits


def count_words(width: int, precision: int) -> int:
    """Return the depth of a matmul over `width` values, in 32-bit words."""
    multiple = WORDS_PER_RUN if precision == INT8 else 1
    return -(-width // (precision * multiple)) * multiple


def pack_panels(weight: Array, bias: Array | None, precision: int) -> Array:
    """Return `weight` [columns, width] as words [panels, depth + COLUMN_TERMS, PANEL]."""
    columns, width = weight.shape
    depth = count_words(width, precision)
    panels = aligned_empty((-(-columns // PANEL), depth + COLUMN_TERMS, PANEL), np.int32)
    for start in range(0, columns, _COLUMNS_PER_CHUNK):
        chunk = weight[start : start + _COLUMNS_PER_CHUNK]
        padded = np.zeros((len(chunk) - len(chunk) % -PANEL, depth * precision), np.float32)
        padded[: len(chunk), :width] = chunk
        terms = np.zeros((len(padded), COLUMN_TERMS), np.float32)
        if bias is not None:
            terms[: len(chunk), BIAS] = bias[start : start + _COLUMNS_PER_CHUNK]
        if precision == INT8:
            padded, terms[:, WEIGHT_SCALE] = quantize_to_int8(padded)
            terms[:, WEIGHT_SUM] = padded.sum(axis=1)
        elif precision == BF16:
            padded = _round_to_bf16(padded)
        words = np.hstack([padded.view(np.int32), terms.view(np.int32)])
        panels[start // PANEL :][: len(words) // PANEL] = words.reshape(-1, PANEL, words.shape[1]).swapaxes(1, 2)
    return panels


def quantize_to_int8(weight: Array) -> tuple[Array, Array]:
    """Return the levels [columns, whole runs of words] that stand for `weight`, and each column's scale."""
    scales = np.abs(weight).max(axis=1).clip(1e-20) / _MAX_LEVEL
    if ADDS_IN_16_BITS:
        scales = np.maximum(scales, _largest_run_sums(weight) / (_MAX_RUN_SUM - 1))
    levels = np.rint(weight / scales[:, None])
    if ADDS_IN_16_BITS:  # rounding may have gone up for most of a run
        while len(rows := np.flatnonzero(_largest_run_sums(levels) > _MAX_RUN_SUM)):
            scales[rows] *= 1.02
            levels[rows] = np.rint(weight[rows] / scales[rows, None])
    return levels.astype(np.int8), scales


def _largest_run_sums(weight: Array) -> Array:
    """Return for each column the largest size that the weights of one sign reach, among those that share a sum."""
    runs = weight.reshape(len(weight), -1, 4 * WORDS_PER_RUN)
    # The low half of a word has a sum, and the high half another.
    members = (np.arange(4 * WORDS_PER_RUN)[:, None] // 2 % 2 == (0, 1)).astype(np.float32)
    sizes, totals = (values.reshape(-1, len(members)) @ members for values in (np.abs(runs), runs))
    return (sizes + np.abs(totals)).reshape(len(weight), -1).max(axis=1) / 2


def _round_to_bf16(values: Array) -> Array:
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)
