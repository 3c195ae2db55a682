"""Stack search with cube pruning (Huang and Chiang 2007). A stack holds the hypotheses that cover so many words.

Each stack is made in two steps, `propose` and `commit`, so that features outside the kernels can score in between.
"""

from typing import NamedTuple, Self

import numpy as np

from dragoman.core import heap
from dragoman.core.kernels import Array, bit_length, hash_capacity, inlined, kernel, lowest_bit, mix, record
from dragoman.core.vocabulary import EOS
from dragoman.lattice.graph import ARC, NONE, START
from dragoman.ngram.model import first_state, query
from dragoman.phrase.coverage import HYPOTHESIS, cover, cover_nothing, covering, orientations
from dragoman.phrase.options import LAST, Options, Scoring
from dragoman.phrase.reordering import NEXT, NEXT_BLOCK, PREVIOUS, PREVIOUS_BLOCK

# A hypothesis with a span that it can go on to, and the best of the span's options that has not been proposed.
# `score` is all that does not depend on the option. `outlook` is the future cost with the jumps that it will take.
_ROW = record(
    score=np.float64,
    future=np.float32,
    outlook=np.float32,
    parent=np.int32,
    option=np.int32,
    to_phrase=np.int32,
    to_block=np.int32,
)
# Candidates are recombined only if they agree in `signature`, which is for features outside the kernels.
_CANDIDATE = record(score=np.float64, signature=np.int64, row=np.int32, option=np.int32, context=np.int32)


class Stacks(NamedTuple):
    hypotheses: Array
    """Of all stacks in turn. They are the nodes of the lattice."""
    offsets: Array
    """Where each stack begins."""
    rows: Array
    candidates: Array
    """For the stack that is being made. There is room for as many as are to be proposed."""
    queue: Array
    by_signature: Array
    arcs: Array
    """A candidate that became a hypothesis, or was recombined with one. The label is its option."""
    arc_offsets: Array
    best_arcs: Array
    origins: Array
    """The candidate that each hypothesis was."""
    beam: int
    keeps_losers: bool
    """Whether recombined candidates become arcs."""

    @classmethod
    def with_room(cls, length: int, spans: int, beam: int, proposals: int, *, keeps_losers: bool) -> Self:
        """`spans` is the most by which one stack's hypotheses, one from each, can reach another stack."""
        nodes = 2 + length * beam  # with the empty hypothesis, and a spare one to work in
        return cls(
            np.empty(nodes, HYPOTHESIS),
            np.empty(length + 2, np.int64),
            np.empty(beam * spans, _ROW),
            np.empty(proposals, _CANDIDATE),
            np.empty(max(beam * spans, proposals), heap.ENTRY),
            np.empty(hash_capacity(beam), np.int32),
            np.empty(length * (proposals if keeps_losers else beam), ARC),
            np.empty(length + 2, np.int64),
            np.empty(nodes, np.int32),
            np.empty(nodes, np.int32),
            beam,
            keeps_losers,
        )


@kernel
def begin(scoring: Scoring, options: Options, stacks: Stacks, size: int) -> None:
    """For a sentence of `size` words."""
    empty = stacks.hypotheses[START]
    cover_nothing(empty)
    empty.score, empty.future, empty.context = 0, options.futures[0, size], first_state(scoring.language_model)
    stacks.offsets[0], stacks.offsets[1], stacks.arc_offsets[1] = 0, 1, 0


@kernel
def propose(scoring: Scoring, options: Options, stacks: Stacks, size: int, covered: int) -> int:
    """Score the most promising candidates for the stack that covers `covered` words. Returns how many."""
    queued, count = _queue_rows(scoring, options, stacks, size, covered), 0
    while queued and count < len(stacks.candidates):
        candidate = stacks.candidates[count]
        row = stacks.rows[stacks.queue[0].index]
        option, context, fluency = options.records[row.option], stacks.hypotheses[row.parent].context, 0.0
        for at in range(options.word_offsets[row.option], options.word_offsets[row.option + 1]):
            log_probability, context, _ = query(scoring.language_model, context, options.words[at])
            fluency += log_probability
        if covered == size:
            fluency += query(scoring.language_model, context, EOS)[0]
        candidate.score = _placed(options, row) + option.score + scoring.weights.language_model * fluency
        candidate.row, candidate.option, candidate.context = stacks.queue[0].index, row.option, context
        candidate.signature = 0
        count += 1
        if option.worse == LAST:
            queued = heap.pop(stacks.queue, queued)
        else:
            row.option = option.worse
            heap.sink(stacks.queue, queued, 0, _promise(options, row), candidate.row)
    return count


@kernel
def commit(scoring: Scoring, options: Options, stacks: Stacks, size: int, covered: int, count: int) -> None:
    """Fill the stack with the best of `count` candidates that the future can tell apart.

    They are taken best first, so the first with a signature is its winner, and a node's arcs come in order.
    """
    hypotheses, queue, mask = stacks.hypotheses, stacks.queue, len(stacks.by_signature) - 1
    for place in range(len(stacks.by_signature)):
        stacks.by_signature[place] = NONE
    for index in range(count):
        candidate = stacks.candidates[index]
        queue[index].priority, queue[index].index = candidate.score + stacks.rows[candidate.row].outlook, index
    heap.heapify(queue, count)

    made, arcs = stacks.offsets[covered], stacks.arc_offsets[covered]
    full = made + (stacks.beam if covered < size else 1)
    spare = hypotheses[len(hypotheses) - 1]
    while count and (made < full or stacks.keeps_losers):
        index, count = queue[0].index, heap.pop(queue, count)
        candidate = stacks.candidates[index]
        row, option = stacks.rows[candidate.row], options.records[candidate.option]
        cover(hypotheses, row.parent, option.start, option.end, spare)
        signature = mix(option.signature + spare.window, int(spare.gap) << 32 | int(candidate.context))
        signature = mix(signature + spare.blocks * scoring.has_blocks, candidate.signature) if covered < size else 0
        place = signature & mask
        while stacks.by_signature[place] != NONE and hypotheses[stacks.by_signature[place]].signature != signature:
            place = (place + 1) & mask
        node = stacks.by_signature[place]
        if node == NONE and made < full:
            node = stacks.by_signature[place] = made
            spare.score, spare.future, spare.signature = candidate.score, row.future, signature
            spare.option, spare.context = candidate.option, candidate.context
            hypotheses[node], stacks.best_arcs[node], stacks.origins[node] = spare, arcs, index
            made += 1
        elif node != NONE and stacks.keeps_losers:
            stacks.arcs[hypotheses[node].last_arc].sibling = arcs
        else:
            continue
        arc, hypotheses[node].last_arc = stacks.arcs[arcs], arcs
        arc.tail, arc.head, arc.sibling = row.parent, node, NONE
        arc.total, arc.label = candidate.score, candidate.option
        arcs += 1
    stacks.offsets[covered + 1], stacks.arc_offsets[covered + 1] = made, arcs


@inlined
def _queue_rows(scoring: Scoring, options: Options, stacks: Stacks, size: int, covered: int) -> int:
    limit, count = scoring.distortion_limit, 0
    for length in range(1, min(len(options.best), covered + 1)):
        for index in range(stacks.offsets[covered - length], stacks.offsets[covered - length + 1]):
            parent = stacks.hypotheses[index]
            # A phrase past the gap must be within the limit of the latest one, and leave the gap within its own.
            reach = max(min(parent.end + limit - parent.gap, limit - length), 0)
            starts = int(options.starts[length, parent.gap]) & ((2 << int(reach)) - 1)
            for shift in range(length if starts else 0):
                starts &= ~(int(parent.window) >> shift)
            while starts:
                start, starts = int(parent.gap) + lowest_bit(starts), starts & (starts - 1)
                row = stacks.rows[count]
                row.parent, row.option = index, options.best[length, start]
                _place_row(scoring, options, parent, start, start + length, size, covered, row)
                stacks.queue[count].priority, stacks.queue[count].index = _promise(options, row), count
                count += 1
    heap.heapify(stacks.queue, count)
    return count


@inlined
def _place_row(
    scoring: Scoring, options: Options, parent: np.record, start: int, end: int, size: int, covered: int, row: np.record
) -> None:
    row.to_phrase, row.to_block, growing = orientations(parent, start, end)
    row.score = parent.score - scoring.weights.distortion * abs(start - parent.end)
    if parent.end:
        row.score += (
            options.turns[parent.option, NEXT, row.to_phrase] + options.turns[parent.option, NEXT_BLOCK, growing]
        )

    # The phrase splits one run of uncovered words in two.
    window, first_gap = int(parent.window), int(parent.gap)
    run_start = first_gap + bit_length(window & ((1 << (start - first_gap)) - 1))
    later, futures = window >> (end - first_gap), options.futures
    run_end = end + lowest_bit(later) if later else size
    row.future = parent.future - futures[run_start, run_end] + futures[run_start, start] + futures[end, run_end]
    # It will have to jump back to the gap, and later over the words that are covered beyond that.
    gap = covering(parent, start, end)[0]
    jumps = abs(end - gap) + covered - gap if covered < size else 0
    row.outlook = (row.future if covered < size else 0) - max(scoring.weights.distortion, 0) * jumps


@inlined
def _placed(options: Options, row: np.record) -> float:
    turns = options.turns
    return row.score + turns[row.option, PREVIOUS, row.to_phrase] + turns[row.option, PREVIOUS_BLOCK, row.to_block]


@inlined
def _promise(options: Options, row: np.record) -> float:
    return _placed(options, row) + options.records[row.option].estimate + row.outlook
