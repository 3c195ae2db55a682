"""Attention that reads keys and values where they lie, whichever hypothesis wrote them."""

import numpy as np

from dragoman.nn.packed.native import Longs, Words, operation, share
from dragoman.nn.simd import LANES, Floats, add_scaled, dot, exp, kernel, load, maximum, prefetch, store, zeros

_ONE = np.float32(1)
_KEYS_AHEAD = 2  # keys lie too far apart for the processor to guess the next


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
    reach: int,
    distance_bias: Floats,
    out: Floats,
) -> None:
    """As `Attend`, for `per` queries a sentence. In `memory`, each key is followed by its value.

    If it `follows_lineage` [rows, most_keys], a query is a hypothesis: it adds its own key and value to the
    memory, and sees the entries that its lineage names. The rows of `distance_bias` fill whole vectors.
    """
    head_width, stride = width // heads, -(-heads // LANES) * LANES
    weights, totals = np.empty(most_keys * stride, np.float32), np.empty(stride, np.float32)  # [keys, heads], [heads]
    starts = np.empty(most_keys, np.int64)
    # A head is whole vectors, and then perhaps single columns.
    vectors, singles = heads * (head_width // LANES), heads * (head_width % LANES)
    head_of, columns = np.empty(vectors + singles, np.uintp), np.empty(vectors + singles, np.int64)
    for index in range(vectors):
        head_of[index], columns[index] = index % heads, index % heads * head_width + index // heads * LANES
    for index in range(singles):
        head = index % heads
        head_of[vectors + index], columns[vectors + index] = head, (head + 1) * head_width - 1 - index // heads

    for row in range(*share(sentences * per, part, parts)):
        slot, place, at_query, at_out = slots[row // per], row % per, row * query_stride, row * width
        seen = visible[slot * visible_by_sentence + place * visible_by_query]
        is_cold = place == 0 or follows_lineage
        for key in range(seen):
            entry = lineage[row * most_keys + key] if follows_lineage else key
            starts[key] = first_key + slot * slot_stride + entry * key_stride
        if follows_lineage:
            place, at_latest = seen - 1, starts[seen - 1]
            for column in range(2 * width):
                memory[at_latest + column] = queries[at_query + width + column]

        # Keys are the outer loops, so that each is read in one run.
        for at in range(seen * stride):
            weights[at] = 0
        for key in range(seen):
            at_key, at_weights = starts[key], np.uintp(key * stride)
            for column in range(0, width if is_cold else 0, LANES):
                prefetch(memory, at_key + width + column)
                prefetch(memory, starts[min(key + _KEYS_AHEAD, seen - 1)] + column)
            for index in range(vectors):
                head, column = head_of[index], columns[index]
                weights[at_weights + head] += dot(load(queries, at_query + column), load(memory, at_key + column))
            for index in range(vectors, vectors + singles):
                head, column = head_of[index], columns[index]
                weights[at_weights + head] += queries[at_query + column] * memory[at_key + column]

        _exponentiate(weights, totals, seen, np.float32(head_width**-0.5), place, reach, distance_bias)

        for column in range(width):
            out[at_out + column] = 0
        for key in range(seen):
            at_value, at_weights = starts[key] + width, np.uintp(key * stride)
            for index in range(vectors):
                weight, column = weights[at_weights + head_of[index]], columns[index]
                blend = add_scaled(load(out, at_out + column), weight, load(memory, at_value + column))
                store(out, at_out + column, blend)
            for index in range(vectors, vectors + singles):
                weight, column = weights[at_weights + head_of[index]], columns[index]
                out[at_out + column] += weight * memory[at_value + column]
        for head in range(heads):
            factor = _ONE / totals[head]
            for column in range(head_width):
                out[at_out + head * head_width + column] *= factor


@kernel
def _exponentiate(
    weights: Floats, totals: Floats, seen: int, scale: np.float32, place: int, reach: int, distance_bias: Floats
) -> None:
    """All of a softmax over the keys but the division, a vector of heads at a time."""
    stride = len(totals)
    for first in range(0, stride, LANES):
        highest = zeros()
        for key in range(seen):
            at_bias = (min(max(key - place, -reach), reach) + reach) * stride + first
            bias = load(distance_bias, at_bias) if reach else zeros()
            scores = add_scaled(bias, scale, load(weights, key * stride + first))
            store(weights, key * stride + first, scores)
            highest = maximum(highest, scores) if key else scores
        for key in range(seen):
            store(weights, key * stride + first, add_scaled(load(weights, key * stride + first), -_ONE, highest))
    for at in range(seen * stride):
        weights[at] = exp(weights[at])
    for first in range(0, stride, LANES):
        total = zeros()
        for key in range(seen):
            total = add_scaled(total, _ONE, load(weights, key * stride + first))
        store(totals, first, total)
