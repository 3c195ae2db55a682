"""The KV cache, and attention that reads keys and values where they lie in it, whichever hypothesis wrote them.

An entry of the cache is a row of 32-bit words. It holds a key and then its value, in fp32. If it is halved, each word
holds an element of the key in its upper half and one of the value in its lower half, both in bf16.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir

from dragoman.core.kernels import inlined
from dragoman.nn.packed.native import Longs, Words, operation, partition
from dragoman.nn.simd import (
    FLOATS_PER_CACHE_LINE,
    LANES,
    VECTOR,
    Floats,
    add_scaled,
    broadcast,
    compiled_as,
    dot,
    emit_load,
    emit_prefetch,
    exp,
    larger,
    load,
    reduce_max,
    store,
    zeros,
)

_KEYS_PER_GROUP = 8
_MAX_SIBLINGS = 8
_UPPER_HALF = -0x10000
_ONE = np.float32(1)
_MASKED = np.float32(-1e30)

_INT = numba.int64
_FLOAT_POINTER = numba.types.CPointer(numba.float32)
_WORD_POINTER = numba.types.CPointer(numba.int32)


def _emit_floats(builder: Any, instruction: Any, cache: Any, start: Any, operand: Any) -> Any:
    """Emit the load of a vector of words, which become floats after `instruction` with `operand`."""
    floats = emit_load(builder, cache, start)
    words = builder.bitcast(floats, ir.VectorType(ir.IntType(32), LANES))
    operands = broadcast(builder, builder.trunc(operand, ir.IntType(32)), LANES)
    return builder.bitcast(instruction(words, operands), floats.type)


def _emit_load_values(builder: Any, cache: Any, start: Any, shift: Any) -> Any:
    return _emit_floats(builder, builder.shl, cache, start, shift)


def _emit_prefetch(builder: Any, cache: Any, start: Any, value_offset: Any) -> None:
    def prefetch_vector(first: Any) -> None:
        for offset in range(0, LANES, FLOATS_PER_CACHE_LINE):
            emit_prefetch(builder, builder.gep(cache, [builder.add(first, first.type(offset))]))

    prefetch_vector(start)
    with builder.if_then(builder.icmp_signed("!=", value_offset, value_offset.type(0))):
        prefetch_vector(builder.add(start, value_offset))


def _emit_add_dots(
    builder: Any,
    scores: Any,
    first_key: Any,
    queries: Any,
    query_start: Any,
    cache: Any,
    key_starts: Any,
    column: Any,
    mask: Any,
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
        key = _emit_floats(builder, builder.and_, cache, builder.add(key_start, column), mask)
        products = [
            builder.fmul(shuffle(query, query, half), shuffle(key, key, half), flags=["contract"]) for half in halves
        ]
        sums.append(builder.fadd(*products, flags=["contract"]))
    while len(sums) > 1:
        run_length //= 2
        pairs = zip(sums[::2], sums[1::2], strict=True)
        sums = [add_neighbouring_runs(left, right, LANES, run_length) for left, right in pairs]
    dots = add_neighbouring_runs(sums[0], sums[0], LANES // 2, 1)
    address = builder.bitcast(builder.gep(scores, [first_key]), dots.type.as_pointer())
    builder.store(builder.fadd(builder.load(address, align=4), dots), address, align=4)


@compiled_as(
    _emit_add_dots, numba.void(numba.float32[::1], _INT, _FLOAT_POINTER, _INT, _WORD_POINTER, _INT[::1], _INT, _INT)
)
def _add_dots(
    scores: Floats,
    first_key: int,
    queries: Floats,
    query_start: int,
    cache: Words,
    key_starts: Longs,
    column: int,
    mask: int,
) -> None:
    """Add to eight scores the dot products of a vector of the query with those of the keys from `first_key` on."""
    for index in range(_KEYS_PER_GROUP):
        key = (cache[key_starts[first_key + index] + column :][:LANES] & mask).view(np.float32)
        scores[first_key + index] += dot(load(queries, query_start), key)


@compiled_as(_emit_load_values, VECTOR(_WORD_POINTER, _INT, _INT))
def _load_values(cache: Words, start: int, shift: int) -> Floats:
    """Return the vector of floats that the words from `start` on are, once they are shifted up."""
    return (cache[start : start + LANES] << shift).view(np.float32)


@compiled_as(_emit_prefetch, numba.void(_WORD_POINTER, _INT, _INT))
def _prefetch(cache: Words, start: int, value_offset: int) -> None:
    """Begin to fetch a vector of a key, and one of its value, from main memory."""


@inlined
def _list_entries(parents: Words, last_entries: Words, key_counts: Words, start: int, end: int, out: Longs) -> int:
    """List the entries of some rows' keys, but for those shared with the row before. Return how many they are."""
    count = 0
    for row in range(start, end):
        entry = last_entries[row]
        is_alike = row > start and key_counts[row] == key_counts[row - 1]
        neighbours_entry = last_entries[row - is_alike]
        for _ in range(key_counts[row]):
            if is_alike and entry == neighbours_entry:
                break
            out[count] = entry
            count += 1
            entry = parents[entry]
            neighbours_entry = parents[neighbours_entry]
    return count


@inlined
def _prefetch_entries(
    cache: Words, stride: int, width: int, value_offset: int, entries: Longs, count: int, part: int, parts: int
) -> None:
    """Begin to fetch one part of the first `count` of `entries`."""
    for index in range(*partition(count, part, parts)):
        for column in range(0, width, LANES):
            _prefetch(cache, entries[index] * stride + column, value_offset)


@operation
def store_entries(
    part: int,
    parts: int,
    rows: int,
    width: int,
    x: Words,
    x_stride: int,
    entries: Words,
    cache: Words,
    cache_stride: int,
    is_halved: int,
) -> None:
    """Write each row's key and value, which are the last two blocks of `x`, to its one of the cache's `entries`."""
    first_row, end_row = partition(rows, part, parts)
    for row in range(first_row, end_row):
        later_start = int(entries[min(row + 2, end_row - 1)]) * cache_stride
        for column in range(0, width, LANES):
            _prefetch(cache, later_start + column, 0 if is_halved else width)
        key_start = (row + 1) * x_stride - 2 * width
        start = np.int64(entries[row]) * cache_stride
        if is_halved:
            for column in range(width):
                key = np.int32(x[key_start + column] + 0x8000)
                value = np.int32(x[key_start + width + column] + 0x8000)
                cache[start + column] = key & _UPPER_HALF | value >> 16 & np.int64(0xFFFF)
        else:
            for column in range(2 * width):
                cache[start + column] = x[key_start + column]


@operation
def attention(
    part: int,
    parts: int,
    rows: int,
    heads: int,
    width: int,
    queries: Floats,
    query_stride: int,
    cache: Words,
    cache_stride: int,
    is_halved: int,
    parents: Words,
    last_entries: Words,
    key_counts: Words,
    max_keys: int,
    bias_length: int,
    position_bias: Floats,
    positions: Words,
    keeps_weights: int,
    summed_weights: Floats,
    out: Floats,
) -> None:
    """Compute multi-head attention, with a query in each row.

    A row's keys are a chain of the cache's entries, which leads back from its last one through their `parents`.
    Unless `bias_length` is 0, `position_bias` is [heads, bias_length], for the offsets from `-max_keys` on.
    If it `keeps_weights`, those of all heads are added to `summed_weights` [rows, max_keys].
    """
    head_width = width // heads
    max_padded = -(-max_keys // LANES) * LANES
    vectors_per_head = head_width // LANES
    scale = np.float32(head_width**-0.5)
    key_mask = _UPPER_HALF if is_halved else -1
    value_shift = 16 if is_halved else 0
    value_offset = 0 if is_halved else width
    weights = np.empty(_MAX_SIBLINGS * max_padded, np.float32)
    key_starts = np.empty(_MAX_SIBLINGS * max_padded, np.int64)
    mask = np.empty(_MAX_SIBLINGS * max_padded, np.float32)
    ahead = np.empty(_MAX_SIBLINGS * max_padded, np.int64)
    ones = np.empty(LANES, np.float32)
    for lane in range(LANES):
        ones[lane] = 1
    first_row, end_row = partition(rows, part, parts)
    while first_row < end_row:
        # The rows of one sentence share most of their keys. They take a head together, which then stays in the cache.
        siblings = 0
        padded = 0
        while siblings < min(_MAX_SIBLINGS, end_row - first_row):
            key_count = key_counts[first_row + siblings]
            padded = padded or -(-key_count // LANES) * LANES  # with copies of the last key, which the mask hides
            if key_count > padded or key_count <= padded - LANES:
                break
            entry = last_entries[first_row + siblings]
            for key in range(padded - 1, -1, -1):
                key_starts[siblings * padded + key] = entry * cache_stride
                mask[siblings * padded + key] = _MASKED * (key >= key_count)
                if key < key_count:
                    entry = parents[entry]
            if key_starts[siblings * padded] != key_starts[0]:
                break
            siblings += 1

        # The next group's entries come from main memory meanwhile, a share before each pass of a row over a head.
        next_row = first_row + siblings
        next_count = _list_entries(
            parents, last_entries, key_counts, next_row, min(next_row + siblings, end_row), ahead
        )
        passes = 2 * heads * siblings
        passes_begun = 0

        for head in range(heads):
            head_start = head * head_width
            odd_columns = range(head_start + vectors_per_head * LANES, head_start + head_width)

            # weights = QKᵀ / √d + mask + bias, less their maximum
            for sibling in range(siblings):
                row = first_row + sibling
                first = sibling * padded
                query_start = row * query_stride
                _prefetch_entries(cache, cache_stride, width, value_offset, ahead, next_count, passes_begun, passes)
                passes_begun += 1
                for start in range(first, first + padded, LANES):
                    store(weights, start, zeros())
                for column in range(head_start, head_start + vectors_per_head * LANES, LANES):
                    for start in range(first, first + key_counts[row], _KEYS_PER_GROUP):
                        _add_dots(weights, start, queries, query_start + column, cache, key_starts, column, key_mask)
                for column in odd_columns:
                    for key in range(first, first + key_counts[row]):
                        element = np.int32(cache[key_starts[key] + column] & key_mask).view(np.float32)
                        weights[key] += queries[query_start + column] * element
            for sibling in range(siblings):
                first = sibling * padded
                max_score = _MASKED
                bias_start = head * bias_length + max_keys - positions[first_row + sibling] - first
                for start in range(first, first + padded, LANES):
                    scores = add_scaled(load(mask, start), scale, load(weights, start))
                    if bias_length:
                        scores = add_scaled(scores, _ONE, load(position_bias, bias_start + start))
                    store(weights, start, scores)
                    max_score = larger(max_score, reduce_max(scores))
                for start in range(first, first + padded, LANES):
                    store(weights, start, add_scaled(load(weights, start), -max_score, load(ones, 0)))
            for start in range(0, siblings * padded, LANES):
                store(weights, start, exp(load(weights, start)))

            # out = weights V / Σ weights
            for sibling in range(siblings):
                row = first_row + sibling
                first = sibling * padded
                _prefetch_entries(cache, cache_stride, width, value_offset, ahead, next_count, passes_begun, passes)
                passes_begun += 1
                total = np.float32(0)
                for start in range(first, first + padded, LANES):
                    total += dot(load(weights, start), load(ones, 0))
                for column in range(head_start, head_start + vectors_per_head * LANES, LANES):
                    even_sum = zeros()  # two sums, so that neither waits for its last term
                    odd_sum = zeros()
                    for key in range(first, first + key_counts[row], 2):
                        even_start = key_starts[np.uintp(key)] + column
                        odd_start = key_starts[np.uintp(key + 1)] + column
                        values = _load_values(cache, even_start + value_offset, value_shift)
                        even_sum = add_scaled(even_sum, weights[np.uintp(key)], values)
                        values = _load_values(cache, odd_start + value_offset, value_shift)
                        odd_sum = add_scaled(odd_sum, weights[np.uintp(key + 1)], values)
                        if not sibling:
                            _prefetch(cache, even_start + head_width, value_offset)
                            _prefetch(cache, odd_start + head_width, value_offset)
                    context = add_scaled(zeros(), _ONE / total, add_scaled(even_sum, _ONE, odd_sum))
                    store(out, row * width + column, context)
                for column in odd_columns:
                    weighted_sum = np.float32(0)
                    for key in range(first, first + key_counts[row]):
                        word = cache[key_starts[key] + value_offset + column] << value_shift
                        weighted_sum += weights[key] * np.int32(word).view(np.float32)
                    out[row * width + column] = weighted_sum / total
                if keeps_weights:
                    for key in range(key_counts[row]):
                        summed_weights[row * max_keys + key] += weights[first + key] / total
        first_row += siblings
