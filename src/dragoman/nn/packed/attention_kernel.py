"""This attention kernel reads keys and values where they lie in the KV cache, whichever hypothesis wrote them."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir

from dragoman.nn.packed.native import Longs, Words, operation, partition
from dragoman.nn.simd import (
    LANES,
    Floats,
    add_scaled,
    compiled_as,
    dot,
    emit_load,
    exp,
    larger,
    load,
    reduce_max,
    store,
    zeros,
)

_KEYS_PER_GROUP = 8
_ONE = np.float32(1)
_MASKED = np.float32(-1e30)

_INT = numba.int64
_FLOAT_POINTER = numba.types.CPointer(numba.float32)


def _emit_add_dots(
    builder: Any,
    scores: Any,
    scores_start: Any,
    queries: Any,
    query_start: Any,
    keys_values: Any,
    key_starts: Any,
    first_key: Any,
    column: Any,
) -> None:
    """Emit `_add_dots`. Adding up a vector's lanes takes a shuffle for each halving, and two vectors share each."""
    query = emit_load(builder, queries, query_start)

    def shuffle(left: Any, right: Any, lanes: list[int]) -> Any:
        return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

    def add_neighbouring_runs(left: Any, right: Any, lane_count: int, run_length: int) -> Any:
        even_runs = [lane for lane in range(lane_count) if lane // run_length % 2 == 0]
        odd_runs = [lane for lane in range(lane_count) if lane // run_length % 2 == 1]
        return builder.fadd(shuffle(left, right, even_runs), shuffle(left, right, odd_runs), flags=["contract"])

    run_length = LANES // 2
    halves = (list(range(run_length)), list(range(run_length, LANES)))
    sums = []
    for index in range(_KEYS_PER_GROUP):
        key_start = builder.load(builder.gep(key_starts, [builder.add(first_key, first_key.type(index))]))
        key = emit_load(builder, keys_values, builder.add(key_start, column))
        products = [
            builder.fmul(shuffle(query, query, half), shuffle(key, key, half), flags=["contract"]) for half in halves
        ]
        sums.append(builder.fadd(*products, flags=["contract"]))
    while len(sums) > 1:
        run_length //= 2
        pairs = zip(sums[::2], sums[1::2], strict=True)
        sums = [add_neighbouring_runs(left, right, LANES, run_length) for left, right in pairs]
    dots = add_neighbouring_runs(sums[0], sums[0], LANES // 2, 1)
    address = builder.bitcast(builder.gep(scores, [scores_start]), dots.type.as_pointer())
    builder.store(builder.fadd(builder.load(address, align=4), dots), address, align=4)


@compiled_as(
    _emit_add_dots, numba.void(numba.float32[::1], _INT, _FLOAT_POINTER, _INT, _FLOAT_POINTER, _INT[::1], _INT, _INT)
)
def _add_dots(
    scores: Floats,
    scores_start: int,
    queries: Floats,
    query_start: int,
    keys_values: Floats,
    key_starts: Longs,
    first_key: int,
    column: int,
) -> None:
    """Add to eight scores the dot products of a vector of the query with those of the keys from `first_key` on."""
    for index in range(_KEYS_PER_GROUP):
        key = load(keys_values, key_starts[first_key + index] + column)
        scores[scores_start + index] += dot(load(queries, query_start), key)


@operation
def attention(
    part: int,
    parts: int,
    sentences: int,
    rows_per_sentence: int,
    heads: int,
    width: int,
    queries: Floats,
    query_stride: int,
    keys_values: Floats,
    key_offset: int,
    sentence_stride: int,
    key_stride: int,
    live_ids: Longs,
    key_lengths: Longs,
    length_sentence_stride: int,
    length_query_stride: int,
    max_keys: int,
    is_step: int,
    lineage: Words,
    bias_length: int,
    position_bias: Floats,
    out: Floats,
) -> None:
    """Compute `DotProductAttention`, with a query in each row. In `keys_values`, each key is followed by its value.

    If it `is_step`, a query is a hypothesis: it appends its own key and value to the KV cache, and sees the entries
    that its row of `lineage` [rows, max_keys] names. Unless `bias_length` is 0, `position_bias` is
    [heads, bias_length], for the offsets from `-max_keys` on.
    """
    head_width = width // heads
    max_padded = -(-max_keys // LANES) * LANES
    vectors_per_head = head_width // LANES
    scale = np.float32(head_width**-0.5)
    weights = np.empty(heads * max_padded, np.float32)
    key_starts = np.empty(max_padded, np.int64)
    mask = np.empty(max_padded, np.float32)
    ones = np.empty(LANES, np.float32)
    for lane in range(LANES):
        ones[lane] = 1
    for row in range(*partition(sentences * rows_per_sentence, part, parts)):
        sentence = live_ids[row // rows_per_sentence]
        position = row % rows_per_sentence
        query_start = row * query_stride
        key_count = key_lengths[sentence * length_sentence_stride + position * length_query_stride]
        blocks = (key_count + LANES - 1) // LANES
        padded = blocks * LANES  # with copies of the last key, which the mask hides
        for key in range(padded):
            entry = lineage[row * max_keys + min(key, key_count - 1)] if is_step else min(key, key_count - 1)
            key_starts[key] = key_offset + sentence * sentence_stride + entry * key_stride
            mask[key] = _MASKED * (key >= key_count)
        if is_step:
            position = key_count - 1
            new_entry_start = key_starts[key_count - 1]
            for column in range(2 * width):
                keys_values[new_entry_start + column] = queries[query_start + width + column]

        # weights = QKᵀ
        for block in range(heads * blocks):
            store(weights, block * LANES, zeros())
        for head in range(heads):
            head_start = head * head_width
            for vector in range(vectors_per_head):
                column = head_start + vector * LANES
                for group in range((key_count + _KEYS_PER_GROUP - 1) // _KEYS_PER_GROUP):
                    key = group * _KEYS_PER_GROUP
                    start = head * padded + key
                    _add_dots(weights, start, queries, query_start + column, keys_values, key_starts, key, column)
            for column in range(head_start + vectors_per_head * LANES, head_start + head_width):
                for key in range(key_count):
                    key_element = keys_values[key_starts[key] + column]
                    weights[head * padded + key] += queries[query_start + column] * key_element

        # weights = exp(scores - their maximum), where scores = weights / √d + mask + bias
        for head in range(heads):
            max_score = _MASKED
            bias_start = head * bias_length + max_keys - position
            for block in range(blocks):
                start = head * padded + block * LANES
                scores = add_scaled(load(mask, block * LANES), scale, load(weights, start))
                if bias_length:
                    scores = add_scaled(scores, _ONE, load(position_bias, bias_start + block * LANES))
                store(weights, start, scores)
                max_score = larger(max_score, reduce_max(scores))
            for block in range(head * blocks, (head + 1) * blocks):
                store(weights, block * LANES, add_scaled(load(weights, block * LANES), -max_score, load(ones, 0)))
        for index in range(heads * padded):
            weights[index] = exp(weights[index])

        # out = weights V / Σ weights
        for head in range(heads):
            head_start = head * head_width
            total = np.float32(0)
            for block in range(head * blocks, (head + 1) * blocks):
                total += dot(load(weights, block * LANES), load(ones, 0))
            for vector in range(vectors_per_head):
                context = zeros()
                column = head_start + vector * LANES
                for key in range(key_count):
                    value = load(keys_values, key_starts[key] + width + column)
                    context = add_scaled(context, weights[np.uintp(head * padded + key)], value)
                store(out, row * width + column, add_scaled(zeros(), _ONE / total, context))
            for column in range(head_start + vectors_per_head * LANES, head_start + head_width):
                weighted_sum = np.float32(0)
                for key in range(key_count):
                    weighted_sum += weights[head * padded + key] * keys_values[key_starts[key] + width + column]
                out[row * width + column] = weighted_sum / total
