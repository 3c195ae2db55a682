"""These kernels train attention over short sequences on a CPU, for heads that are whole SIMD vectors wide.

A sentence's attention matrix is too small for a matmul library, which spends most of its time setting
up. These loops read queries, keys and values where the projections left them, and skip masked keys.
Arrays are flat. Queries are the first `width` columns of their rows; keys and values are the last two.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dragoman.nn.simd import LANES, Floats, add_scaled, dot, exp, kernel, larger, load, store, zeros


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
    """Fill `weights` [sentences, heads, queries, keys] and `out` [sentences, queries, width].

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
            for j in range(key_count):
                matrix[np.uintp(i * key_count + j)] *= inverse_total * (j < key_length)
            for column in range(head_start, head_start + head_width, LANES):
                context = zeros()
                for j in range(key_length):
                    value = load(keys_values, keys_start + width + column + j * key_stride)
                    context = add_scaled(context, matrix[np.uintp(i * key_count + j)], value)
                store(out, (sentence * query_count + i) * width + column, context)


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
    """Write the gradients to `d_queries` and `d_keys_values`, which may be one array. A bias gets none."""
    sentences, width, head_width, query_count, key_count, query_stride, key_stride = layout
    heads = width // head_width
    scale = np.float32(head_width**-0.5)
    d_scores = np.empty(query_count * key_count, np.float32)
    for block in range(sentences * heads):
        sentence = block // heads
        head_start = block % heads * head_width
        queries_start = sentence * query_count * query_stride
        keys_start = (sentence * key_count + 1) * key_stride - 2 * width
        values_start = keys_start + width
        out_start = sentence * query_count * width
        matrix = weights[block * query_count * key_count : (block + 1) * query_count * key_count]
        d_scores[:] = 0
        for i in range(query_count):
            key_length = key_lengths[sentence, i]
            d_mean = np.float32(0)  # the mean of the weights' gradients, under the weights
            for column in range(head_start, head_start + head_width, LANES):
                d_context = load(d_out, out_start + i * width + column)
                d_mean += dot(d_context, load(out, out_start + i * width + column))
                for j in range(key_length):
                    value = load(keys_values, values_start + column + j * key_stride)
                    d_scores[np.uintp(i * key_count + j)] += dot(d_context, value)
            for index in range(np.uintp(i * key_count), np.uintp(i * key_count + key_length)):
                d_scores[index] = scale * matrix[index] * (d_scores[index] - d_mean)
        # Each sum stays in registers. A masked key has a weight of zero.
        for column in range(head_start, head_start + head_width, LANES):
            for i in range(query_count):
                d_query = zeros()
                for j in range(key_lengths[sentence, i]):
                    key = load(keys_values, keys_start + column + j * key_stride)
                    d_query = add_scaled(d_query, d_scores[np.uintp(i * key_count + j)], key)
                store(d_queries, queries_start + i * query_stride + column, d_query)
            for j in range(key_count):
                d_key = zeros()
                d_value = zeros()
                for i in range(query_count):
                    cell = np.uintp(i * key_count + j)
                    d_key = add_scaled(d_key, d_scores[cell], load(queries, queries_start + i * query_stride + column))
                    d_value = add_scaled(d_value, matrix[cell], load(d_out, out_start + i * width + column))
                store(d_keys_values, keys_start + column + j * key_stride, d_key)
                store(d_keys_values, values_start + column + j * key_stride, d_value)
