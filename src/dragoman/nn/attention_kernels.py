"""These kernels train attention over short sequences on a CPU, for heads that are one SIMD vector wide.

A sentence's attention matrix is too small for a matmul library, which spends most of its time setting
up. These loops read queries, keys and values where the projections left them, and skip masked keys.
Arrays are flat. Queries are the first `width` columns of their rows; keys and values are the last two.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dragoman.nn.simd import LANES, Floats, add_scaled, dot, exp, kernel, load, store

_SCALE = np.float32(LANES**-0.5)


class AttentionLayout(NamedTuple):
    """These sizes give the flat arrays their shapes. A stride is the number of columns at one position."""

    sentences: int
    width: int
    query_count: int
    key_count: int
    query_stride: int
    key_stride: int


@kernel
def attention_forward(
    layout: AttentionLayout,
    key_lengths: NDArray[np.int64],
    queries: Floats,
    keys_values: Floats,
    weights: Floats,
    out: Floats,
) -> None:
    """Fill `weights` [sentences, heads, queries, keys] and the zeroed `out` [sentences, queries, width]."""
    sentences, width, query_count, key_count, query_stride, key_stride = layout
    heads = width // LANES
    for block in range(sentences * heads):
        sentence = block // heads
        column = block % heads * LANES
        keys_start = (sentence * key_count + 1) * key_stride - 2 * width + column
        matrix = weights[block * query_count * key_count : (block + 1) * query_count * key_count]
        for i in range(query_count):
            query = load(queries, (sentence * query_count + i) * query_stride + column)
            key_length = key_lengths[sentence, i]
            max_score = np.float32(-np.inf)
            for j in range(key_length):
                score = _SCALE * dot(query, load(keys_values, keys_start + j * key_stride))
                matrix[np.uintp(i * key_count + j)] = score
                max_score = score if score > max_score else max_score
            for j in range(key_length):
                matrix[np.uintp(i * key_count + j)] -= max_score
        for index in range(len(matrix)):
            matrix[index] = exp(matrix[index])
        for i in range(query_count):
            out_start = (sentence * query_count + i) * width + column
            key_length = key_lengths[sentence, i]
            context = load(out, out_start)
            total = np.float32(0)
            for j in range(key_length):
                weight = matrix[np.uintp(i * key_count + j)]
                context = add_scaled(context, weight, load(keys_values, keys_start + width + j * key_stride))
                total += weight
            inverse_total = np.float32(1) / total
            store(out, out_start, add_scaled(load(out, out_start), inverse_total, context))
            for j in range(key_length):
                matrix[np.uintp(i * key_count + j)] *= inverse_total


@kernel
def attention_backward(
    layout: AttentionLayout,
    key_lengths: NDArray[np.int64],
    queries: Floats,
    keys_values: Floats,
    weights: Floats,
    out: Floats,
    d_out: Floats,
    d_queries: Floats,
    d_keys_values: Floats,
) -> None:
    """Add the gradients to `d_queries` and `d_keys_values`, which may be one array."""
    sentences, width, query_count, key_count, query_stride, key_stride = layout
    heads = width // LANES
    for block in range(sentences * heads):
        sentence = block // heads
        column = block % heads * LANES
        keys_start = (sentence * key_count + 1) * key_stride - 2 * width + column
        for i in range(query_count):
            query_start = (sentence * query_count + i) * query_stride + column
            out_start = (sentence * query_count + i) * width + column
            query = load(queries, query_start)
            d_query = load(d_queries, query_start)
            d_context = load(d_out, out_start)
            d_mean = dot(d_context, load(out, out_start))  # the mean of the weights' gradients, under the weights
            for j in range(key_lengths[sentence, i]):
                key_start = keys_start + j * key_stride
                value_start = key_start + width
                weight = weights[np.uintp((block * query_count + i) * key_count + j)]
                d_score = _SCALE * weight * (dot(d_context, load(keys_values, value_start)) - d_mean)
                d_query = add_scaled(d_query, d_score, load(keys_values, key_start))
                store(d_keys_values, key_start, add_scaled(load(d_keys_values, key_start), d_score, query))
                store(d_keys_values, value_start, add_scaled(load(d_keys_values, value_start), weight, d_context))
            store(d_queries, query_start, d_query)
