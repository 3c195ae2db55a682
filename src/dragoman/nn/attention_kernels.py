"""Attention over short sequences on a CPU, for heads that are one SIMD vector wide.

A sentence's attention matrix is too small for a matrix library, which spends most of its time setting
up. These loops read queries, keys and values where the projections left them, and skip masked keys.
Arrays are flat. Queries are the first `width` columns of their rows; keys and values are the last two.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dragoman.nn.simd import LANES, Floats, add_scaled, dot, exp, kernel, load, store

_SCALE = np.float32(LANES**-0.5)


class Layout(NamedTuple):
    rows: int
    width: int
    queries: int  # positions in a row
    keys: int
    query_stride: int  # columns at a position
    key_stride: int


@kernel
def attend_forward(
    layout: Layout, visible: NDArray[np.int64], queries: Floats, memory: Floats, weights: Floats, out: Floats
) -> None:
    """Fill `weights` [rows, heads, queries, keys] and the zeroed `out` [rows, queries, width]."""
    rows, width, length, keys, query_stride, key_stride = layout
    heads = width // LANES
    for block in range(rows * heads):
        row, column = block // heads, block % heads * LANES
        at_keys = (row * keys + 1) * key_stride - 2 * width + column
        matrix = weights[block * length * keys : (block + 1) * length * keys]
        for i in range(length):
            query, seen = load(queries, (row * length + i) * query_stride + column), visible[row, i]
            highest = np.float32(-np.inf)
            for j in range(seen):
                score = _SCALE * dot(query, load(memory, at_keys + j * key_stride))
                matrix[np.uintp(i * keys + j)] = score
                highest = score if score > highest else highest
            for j in range(seen):
                matrix[np.uintp(i * keys + j)] -= highest
        for at in range(len(matrix)):
            matrix[at] = exp(matrix[at])
        for i in range(length):
            at_out, seen = (row * length + i) * width + column, visible[row, i]
            blend, total = load(out, at_out), np.float32(0)
            for j in range(seen):
                weight = matrix[np.uintp(i * keys + j)]
                blend = add_scaled(blend, weight, load(memory, at_keys + width + j * key_stride))
                total += weight
            share = np.float32(1) / total
            store(out, at_out, add_scaled(load(out, at_out), share, blend))
            for j in range(seen):
                matrix[np.uintp(i * keys + j)] *= share


@kernel
def attend_backward(
    layout: Layout,
    visible: NDArray[np.int64],
    queries: Floats,
    memory: Floats,
    weights: Floats,
    out: Floats,
    d_out: Floats,
    d_queries: Floats,
    d_memory: Floats,
) -> None:
    """Add the gradients to `d_queries` and `d_memory`, which may be one array."""
    rows, width, length, keys, query_stride, key_stride = layout
    heads = width // LANES
    for block in range(rows * heads):
        row, column = block // heads, block % heads * LANES
        at_keys = (row * keys + 1) * key_stride - 2 * width + column
        for i in range(length):
            at_query, at_out = (row * length + i) * query_stride + column, (row * length + i) * width + column
            query, d_query, d_blend = load(queries, at_query), load(d_queries, at_query), load(d_out, at_out)
            d_mean = dot(d_blend, load(out, at_out))  # the mean of the weights' gradients, under the weights
            for j in range(visible[row, i]):
                at_key = at_keys + j * key_stride
                at_value = at_key + width
                weight = weights[np.uintp((block * length + i) * keys + j)]
                d_score = _SCALE * weight * (dot(d_blend, load(memory, at_value)) - d_mean)
                d_query = add_scaled(d_query, d_score, load(memory, at_key))
                store(d_memory, at_key, add_scaled(load(d_memory, at_key), d_score, query))
                store(d_memory, at_value, add_scaled(load(d_memory, at_value), weight, d_blend))
            store(d_queries, at_query, d_query)
