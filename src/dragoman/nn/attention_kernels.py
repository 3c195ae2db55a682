"""These kernels train attention over short sequences on a CPU, for heads that are whole SIMD vectors wide.

A sentence's attention matrix is too small for a matmul library, which spends most of its time setting
up. These loops read queries, keys and values where the projections left them, and skip masked keys.
Arrays are flat. Queries are the first `width` columns of their rows; keys and values are the last two.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dragoman.nn.simd import LANES, Floats, add_scaled, dot, exp, kernel, larger, load, store


class AttentionLayout(NamedTuple):
    """These sizes give the flat arrays their shapes. A stride is the number of columns at one position."""

    sentences: int
    width: int
    head_width: int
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
    """Fill `weights` [sentences, heads, queries, keys] and the zeroed `out` [sentences, queries, width].

    `weights` comes with the bias of each score, or with zeros.
    """
    sentences, width, head_width, query_count, key_count, query_stride, key_stride = layout
    heads = width // head_width
    scale = np.float32(head_width**-0.5)
    for block in range(sentences * heads):
        sentence = block // heads
        head_start = block % heads * head_width
        keys_start = (sentence * key_count + 1) * key_stride - 2 * width
        matrix = weights[block * query_count * key_count : (block + 1) * query_count * key_count]
        for i in range(query_count):
            key_length = key_lengths[sentence, i]
            for column in range(head_start, head_start + head_width, LANES):
                query = load(queries, (sentence * query_count + i) * query_stride + column)
                for j in range(key_length):
                    key = load(keys_values, keys_start + column + j * key_stride)
                    matrix[np.uintp(i * key_count + j)] += scale * dot(query, key)
            max_score = np.float32(-np.inf)
            for j in range(key_length):
                max_score = larger(max_score, matrix[np.uintp(i * key_count + j)])
            for j in range(key_length):
                matrix[np.uintp(i * key_count + j)] -= max_score
        for index in range(len(matrix)):
            matrix[index] = exp(matrix[index])
        for i in range(query_count):
            key_length = key_lengths[sentence, i]
            total = np.float32(0)
            for j in range(key_length):
                total += matrix[np.uintp(i * key_count + j)]
            inverse_total = np.float32(1) / total
            for j in range(key_length):
                matrix[np.uintp(i * key_count + j)] *= inverse_total
            for column in range(head_start, head_start + head_width, LANES):
                out_start = (sentence * query_count + i) * width + column
                context = load(out, out_start)
                for j in range(key_length):
                    value = load(keys_values, keys_start + width + column + j * key_stride)
                    context = add_scaled(context, matrix[np.uintp(i * key_count + j)], value)
                store(out, out_start, context)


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
    """Add the gradients to `d_queries` and `d_keys_values`, which may be one array. A bias gets none."""
    sentences, width, head_width, query_count, key_count, query_stride, key_stride = layout
    heads = width // head_width
    scale = np.float32(head_width**-0.5)
    d_weights = np.empty(key_count, np.float32)
    for block in range(sentences * heads):
        sentence = block // heads
        head_start = block % heads * head_width
        keys_start = (sentence * key_count + 1) * key_stride - 2 * width
        for i in range(query_count):
            key_length = key_lengths[sentence, i]
            out_start = (sentence * query_count + i) * width
            weights_start = (block * query_count + i) * key_count
            d_weights[:key_length] = 0
            d_mean = np.float32(0)  # the mean of the weights' gradients, under the weights
            for column in range(head_start, head_start + head_width, LANES):
                d_context = load(d_out, out_start + column)
                d_mean += dot(d_context, load(out, out_start + column))
                for j in range(key_length):
                    value_start = keys_start + width + column + j * key_stride
                    weight = weights[np.uintp(weights_start + j)]
                    d_weights[np.uintp(j)] += dot(d_context, load(keys_values, value_start))
                    store(d_keys_values, value_start, add_scaled(load(d_keys_values, value_start), weight, d_context))
            for column in range(head_start, head_start + head_width, LANES):
                query_start = (sentence * query_count + i) * query_stride + column
                query = load(queries, query_start)
                d_query = load(d_queries, query_start)
                for j in range(key_length):
                    key_start = keys_start + column + j * key_stride
                    d_score = scale * weights[np.uintp(weights_start + j)] * (d_weights[np.uintp(j)] - d_mean)
                    d_query = add_scaled(d_query, d_score, load(keys_values, key_start))
                    store(d_keys_values, key_start, add_scaled(load(d_keys_values, key_start), d_score, query))
                store(d_queries, query_start, d_query)
