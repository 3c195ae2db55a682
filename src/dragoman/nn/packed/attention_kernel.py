"""Attention that reads keys and values where they lie, whichever hypothesis wrote them."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir

from dragoman.nn.packed.native import Longs, Words, operation, share
from dragoman.nn.simd import (
    LANES,
    Floats,
    add_scaled,
    compiled_as,
    dot,
    emit_load,
    exp,
    highest_of,
    larger,
    load,
    store,
    zeros,
)

_KEYS_AT_ONCE = 8
_ONE, _HIDDEN = np.float32(1), np.float32(-1e30)


def _emit_add_dots(builder: Any, scores: Any, at: Any, queries: Any, at_query: Any, *keys: Any) -> None:
    """Adding up a vector's lanes takes a shuffle for each halving. Here two vectors share each of those."""
    memory, starts, first, offset = keys
    query = emit_load(builder, queries, at_query)

    def lanes(left: Any, right: Any, chosen: list[int]) -> Any:
        return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(chosen))(chosen))

    def folded(left: Any, right: Any, size: int, run: int) -> Any:
        """Within `size` lanes of the two, the sums of neighbouring runs."""
        halves = ([lane for lane in range(size) if lane // run % 2 == half] for half in range(2))
        return builder.fadd(*(lanes(left, right, chosen) for chosen in halves), flags=["contract"])

    sums, run = [], LANES // 2
    for key in range(_KEYS_AT_ONCE):
        start = builder.load(builder.gep(starts, [builder.add(first, first.type(key))]))
        vector = emit_load(builder, memory, builder.add(start, offset))
        halves = (list(range(run)), list(range(run, LANES)))
        products = (
            builder.fmul(lanes(query, query, half), lanes(vector, vector, half), flags=["contract"]) for half in halves
        )
        sums.append(builder.fadd(*products, flags=["contract"]))
    while len(sums) > 1:
        run //= 2
        sums = [folded(left, right, LANES, run) for left, right in zip(sums[::2], sums[1::2], strict=True)]
    dots = folded(sums[0], sums[0], LANES // 2, 1)
    address = builder.bitcast(builder.gep(scores, [at]), dots.type.as_pointer())
    builder.store(builder.fadd(builder.load(address, align=4), dots), address, align=4)


_INT, _TO_FLOATS = numba.int64, numba.types.CPointer(numba.float32)


@compiled_as(_emit_add_dots, numba.void(numba.float32[::1], _INT, _TO_FLOATS, _INT, _TO_FLOATS, _INT[::1], _INT, _INT))
def _add_dots(
    scores: Floats, at: int, queries: Floats, at_query: int, memory: Floats, starts: Longs, first: int, offset: int
) -> None:
    """Add to eight scores the dot products of a vector of the query with those of the keys from `first` on."""
    for key in range(_KEYS_AT_ONCE):
        scores[at + key] += dot(load(queries, at_query), load(memory, starts[first + key] + offset))


@operation
def attend(
    part: int,
    parts: int,
    sentences: int,
    per: int,
    heads: int,
    width: int,
    queries: Floats,
    query_stride: int,
    memory: Floats,
    first_key: int,
    slot_stride: int,
    key_stride: int,
    slots: Longs,
    visible: Longs,
    visible_by_sentence: int,
    visible_by_query: int,
    most_keys: int,
    follows_lineage: int,
    lineage: Words,
    offsets: int,
    distance_bias: Floats,
    out: Floats,
) -> None:
    """As `Attend`, for `per` queries a sentence. In `memory`, each key is followed by its value.

    If it `follows_lineage` [rows, most_keys], a query is a hypothesis: it adds its own key and value to the
    memory, and sees the entries that its lineage names. If there are `offsets`, `distance_bias` is
    [heads, offsets], from `-most_keys` on.
    """
    head_width, most_padded = width // heads, -(-most_keys // LANES) * LANES
    vectors, scale = head_width // LANES, np.float32(head_width**-0.5)
    weights, starts = np.empty(heads * most_padded, np.float32), np.empty(most_padded, np.int64)
    mask, ones = np.empty(most_padded, np.float32), np.empty(LANES, np.float32)
    for lane in range(LANES):
        ones[lane] = 1
    for row in range(*share(sentences * per, part, parts)):
        slot, place, at_query = slots[row // per], row % per, row * query_stride
        seen = visible[slot * visible_by_sentence + place * visible_by_query]
        blocks = (seen + LANES - 1) // LANES
        padded = blocks * LANES  # with copies of the last key, which the mask hides
        for key in range(padded):
            entry = lineage[row * most_keys + min(key, seen - 1)] if follows_lineage else min(key, seen - 1)
            starts[key], mask[key] = first_key + slot * slot_stride + entry * key_stride, _HIDDEN * (key >= seen)
        if follows_lineage:
            place, at_latest = seen - 1, starts[seen - 1]
            for column in range(2 * width):
                memory[at_latest + column] = queries[at_query + width + column]

        for block in range(heads * blocks):
            store(weights, block * LANES, zeros())
        for head in range(heads):
            first = head * head_width
            for vector in range(vectors):
                column = first + vector * LANES
                for group in range((seen + _KEYS_AT_ONCE - 1) // _KEYS_AT_ONCE):
                    key = group * _KEYS_AT_ONCE
                    _add_dots(weights, head * padded + key, queries, at_query + column, memory, starts, key, column)
            for column in range(first + vectors * LANES, first + head_width):
                for key in range(seen):
                    weights[head * padded + key] += queries[at_query + column] * memory[starts[key] + column]

        for head in range(heads):
            highest, at_bias = _HIDDEN, head * offsets + most_keys - place
            for block in range(blocks):
                at = head * padded + block * LANES
                scores = add_scaled(load(mask, block * LANES), scale, load(weights, at))
                if offsets:
                    scores = add_scaled(scores, _ONE, load(distance_bias, at_bias + block * LANES))
                store(weights, at, scores)
                highest = larger(highest, highest_of(scores))
            for block in range(head * blocks, (head + 1) * blocks):
                store(weights, block * LANES, add_scaled(load(weights, block * LANES), -highest, load(ones, 0)))
        for at in range(heads * padded):
            weights[at] = exp(weights[at])

        for head in range(heads):
            first, total = head * head_width, np.float32(0)
            for block in range(head * blocks, (head + 1) * blocks):
                total += dot(load(weights, block * LANES), load(ones, 0))
            for vector in range(vectors):
                blend, column = zeros(), first + vector * LANES
                for key in range(seen):
                    value = load(memory, starts[key] + width + column)
                    blend = add_scaled(blend, weights[np.uintp(head * padded + key)], value)
                store(out, row * width + column, add_scaled(zeros(), _ONE / total, blend))
            for column in range(first + vectors * LANES, first + head_width):
                single = np.float32(0)
                for key in range(seen):
                    single += weights[head * padded + key] * memory[starts[key] + width + column]
                out[row * width + column] = single / total
