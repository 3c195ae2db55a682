"""Stack decoding with cube pruning (Huang and Chiang 2007). A stack holds the hypotheses that cover so many words.

Each stack is built in two steps, `cube_prune` and `recombine_and_prune`, so that features outside the kernels can
score the candidates in between.
"""

from typing import NamedTuple, Self

import numpy as np

from dragoman.core import heap
from dragoman.core.kernels import Array, bit_length, hash_capacity, hash_combine, inlined, kernel, lowest_bit, record
from dragoman.core.vocabulary import EOS
from dragoman.lattice.graph import ARC, NONE, START
from dragoman.ngram.model import begin_sentence_state, query
from dragoman.phrase.coverage import HYPOTHESIS, clear_coverage, coverage_after, extend_coverage, orientations
from dragoman.phrase.options import NO_OPTION, Scoring, TranslationOptions
from dragoman.phrase.reordering import NEXT, NEXT_BLOCK, PREVIOUS, PREVIOUS_BLOCK

# One row of the cube: a hypothesis, a span that it can cover next, and the span's best option that is not yet popped.
# `score` is all that does not depend on the option. `heuristic` is the future cost with the distortion still to come.
_EXPANSION = record(
    score=np.float64,
    future_cost=np.float32,
    heuristic=np.float32,
    parent=np.int32,
    option=np.int32,
    phrase_orientation=np.int32,
    block_orientation=np.int32,
)
# Candidates are recombined only if they agree in `signature`, which is for features outside the kernels.
_CANDIDATE = record(score=np.float64, signature=np.int64, expansion=np.int32, option=np.int32, lm_state=np.int32)


class Stacks(NamedTuple):
    """The hypothesis stacks of one sentence, and the search graph that they form."""

    hypotheses: Array
    """The hypotheses of all stacks in turn, which are the nodes of the lattice."""
    offsets: Array
    """Where each stack begins."""
    expansions: Array
    """The ways to reach the stack that is being built."""
    candidates: Array
    """The candidates for that stack. The length of this array is the pop limit."""
    queue: Array
    recombination_table: Array
    """A hash table of that stack's hypotheses, by signature."""
    arcs: Array
    """An arc for each candidate that became a hypothesis, or was recombined with one. Its label is its option."""
    arc_offsets: Array
    """Where the arcs into each stack begin."""
    best_arcs: Array
    """The best arc into each hypothesis."""
    origins: Array
    """The candidate that each hypothesis was."""
    beam: int
    keeps_recombined: bool
    """Whether the losers of recombination become arcs, as n-best lists and lattices need."""

    @classmethod
    def allocate(cls, source_length: int, spans: int, beam: int, pop_limit: int, *, keeps_recombined: bool) -> Self:
        """Return empty stacks for a sentence of up to `source_length` words.

        `spans` bounds the expansions into a stack from one hypothesis of each earlier stack.
        """
        nodes = 2 + source_length * beam  # with the empty hypothesis, and a scratch one to work in
        return cls(
            hypotheses=np.empty(nodes, HYPOTHESIS),
            offsets=np.empty(source_length + 2, np.int64),
            expansions=np.empty(beam * spans, _EXPANSION),
            candidates=np.empty(pop_limit, _CANDIDATE),
            queue=np.empty(max(beam * spans, pop_limit), heap.ENTRY),
            recombination_table=np.empty(hash_capacity(beam), np.int32),
            arcs=np.empty(source_length * (pop_limit if keeps_recombined else beam), ARC),
            arc_offsets=np.empty(source_length + 2, np.int64),
            best_arcs=np.empty(nodes, np.int32),
            origins=np.empty(nodes, np.int32),
            beam=beam,
            keeps_recombined=keeps_recombined,
        )


@kernel
def init_stacks(scoring: Scoring, options: TranslationOptions, stacks: Stacks, source_length: int) -> None:
    """Put the empty hypothesis in the first stack."""
    empty = stacks.hypotheses[START]
    clear_coverage(empty)
    empty.score = 0
    empty.future_cost = options.future_costs[0, source_length]
    empty.lm_state = begin_sentence_state(scoring.language_model)
    stacks.offsets[0] = 0
    stacks.offsets[1] = 1
    stacks.arc_offsets[1] = 0


@kernel
def cube_prune(scoring: Scoring, options: TranslationOptions, stacks: Stacks, source_length: int, covered: int) -> int:
    """Pop and score the most promising candidates for the stack that covers `covered` words, and return how many."""
    queued = _queue_expansions(scoring, options, stacks, source_length, covered)
    count = 0
    while queued and count < len(stacks.candidates):
        expansion = stacks.expansions[stacks.queue[0].index]
        option = options.records[expansion.option]
        lm_state = stacks.hypotheses[expansion.parent].lm_state
        lm_score = 0.0
        for position in range(options.word_offsets[expansion.option], options.word_offsets[expansion.option + 1]):
            log_probability, lm_state, _ = query(scoring.language_model, lm_state, options.words[position])
            lm_score += log_probability
        if covered == source_length:
            lm_score += query(scoring.language_model, lm_state, EOS)[0]

        candidate = stacks.candidates[count]
        score_without_lm = _score_with_reordering(options, expansion) + option.score
        candidate.score = score_without_lm + scoring.weights.language_model * lm_score
        candidate.expansion = stacks.queue[0].index
        candidate.option = expansion.option
        candidate.lm_state = lm_state
        candidate.signature = 0
        count += 1

        if option.next_best == NO_OPTION:
            queued = heap.pop(stacks.queue, queued)
        else:
            expansion.option = option.next_best
            heap.sink(stacks.queue, queued, 0, _priority(options, expansion), candidate.expansion)
    return count


@kernel
def recombine_and_prune(
    scoring: Scoring, options: TranslationOptions, stacks: Stacks, source_length: int, covered: int, count: int
) -> None:
    """Fill a stack with the best of `count` candidates, by hypothesis recombination and histogram pruning.

    Candidates are taken best first, so the first with a signature is its winner, and a node's arcs come in order.
    """
    hypotheses = stacks.hypotheses
    queue = stacks.queue
    table = stacks.recombination_table
    slot_mask = len(table) - 1
    for slot in range(len(table)):
        table[slot] = NONE
    for index in range(count):
        candidate = stacks.candidates[index]
        queue[index].priority = candidate.score + stacks.expansions[candidate.expansion].heuristic
        queue[index].index = index
    heap.heapify(queue, count)

    next_node = stacks.offsets[covered]
    next_arc = stacks.arc_offsets[covered]
    node_limit = next_node + (stacks.beam if covered < source_length else 1)
    scratch = hypotheses[len(hypotheses) - 1]
    while count and (next_node < node_limit or stacks.keeps_recombined):
        index = queue[0].index
        count = heap.pop(queue, count)
        candidate = stacks.candidates[index]
        expansion = stacks.expansions[candidate.expansion]
        option = options.records[candidate.option]
        extend_coverage(hypotheses, expansion.parent, option.start, option.end, scratch)
        if covered < source_length:
            signature = hash_combine(
                option.signature + scratch.window, int(scratch.first_gap) << 32 | int(candidate.lm_state)
            )
            signature = hash_combine(signature + scratch.block_digest * scoring.is_hierarchical, candidate.signature)
        else:  # all complete hypotheses recombine into the goal
            signature = np.int64(0)

        slot = signature & slot_mask
        while table[slot] != NONE and hypotheses[table[slot]].signature != signature:
            slot = (slot + 1) & slot_mask
        node = table[slot]
        if node == NONE and next_node < node_limit:
            node = next_node
            table[slot] = node
            scratch.score = candidate.score
            scratch.future_cost = expansion.future_cost
            scratch.signature = signature
            scratch.option = candidate.option
            scratch.lm_state = candidate.lm_state
            hypotheses[node] = scratch
            stacks.best_arcs[node] = next_arc
            stacks.origins[node] = index
            next_node += 1
        elif node != NONE and stacks.keeps_recombined:
            stacks.arcs[hypotheses[node].last_arc].sibling = next_arc
        else:
            continue

        hypotheses[node].last_arc = next_arc
        arc = stacks.arcs[next_arc]
        arc.tail = expansion.parent
        arc.head = node
        arc.sibling = NONE
        arc.total = candidate.score
        arc.label = candidate.option
        next_arc += 1
    stacks.offsets[covered + 1] = next_node
    stacks.arc_offsets[covered + 1] = next_arc


@inlined
def _queue_expansions(
    scoring: Scoring, options: TranslationOptions, stacks: Stacks, source_length: int, covered: int
) -> int:
    """Queue every expansion that reaches the stack within the distortion limit, and return how many there are."""
    limit = scoring.distortion_limit
    count = 0
    for length in range(1, min(len(options.best), covered + 1)):
        for index in range(stacks.offsets[covered - length], stacks.offsets[covered - length + 1]):
            parent = stacks.hypotheses[index]
            # A phrase past the gap must be within the limit of the latest one, and leave the gap within its own.
            reach = max(min(parent.end + limit - parent.first_gap, limit - length), 0)
            starts = int(options.start_masks[length, parent.first_gap]) & ((2 << int(reach)) - 1)
            if not starts:
                continue
            for shift in range(length):
                starts &= ~(int(parent.window) >> shift)
            while starts:
                start = int(parent.first_gap) + lowest_bit(starts)
                starts &= starts - 1
                expansion = stacks.expansions[count]
                expansion.parent = index
                expansion.option = options.best[length, start]
                _score_expansion(scoring, options, parent, start, start + length, source_length, covered, expansion)
                stacks.queue[count].priority = _priority(options, expansion)
                stacks.queue[count].index = count
                count += 1
    heap.heapify(stacks.queue, count)
    return count


@inlined
def _score_expansion(
    scoring: Scoring,
    options: TranslationOptions,
    parent: np.record,
    start: int,
    end: int,
    source_length: int,
    covered: int,
    expansion: np.record,
) -> None:
    """Fill in the orientations, the score and the future cost of expanding `parent` by a span."""
    expansion.phrase_orientation, expansion.block_orientation, of_next_block = orientations(parent, start, end)
    expansion.score = parent.score - scoring.weights.distortion * abs(start - parent.end)
    if parent.end:  # the empty hypothesis has no option
        expansion.score += (
            options.reordering_scores[parent.option, NEXT, expansion.phrase_orientation]
            + options.reordering_scores[parent.option, NEXT_BLOCK, of_next_block]
        )

    # The phrase splits one run of uncovered words in two.
    window = int(parent.window)
    first_gap = int(parent.first_gap)
    run_start = first_gap + bit_length(window & ((1 << (start - first_gap)) - 1))
    covered_after = window >> (end - first_gap)
    run_end = end + lowest_bit(covered_after) if covered_after else source_length
    costs = options.future_costs
    expansion.future_cost = (
        parent.future_cost - costs[run_start, run_end] + costs[run_start, start] + costs[end, run_end]
    )

    # It will have to jump back to the gap, and later over the words that are covered beyond that.
    gap = coverage_after(parent, start, end)[0]
    future_distortion = abs(end - gap) + covered - gap if covered < source_length else 0
    future_cost = expansion.future_cost if covered < source_length else 0
    expansion.heuristic = future_cost - max(scoring.weights.distortion, 0) * future_distortion


@inlined
def _score_with_reordering(options: TranslationOptions, expansion: np.record) -> float:
    """Return the expansion's score with its current option's reordering scores towards what precedes it."""
    to_phrase = options.reordering_scores[expansion.option, PREVIOUS, expansion.phrase_orientation]
    to_block = options.reordering_scores[expansion.option, PREVIOUS_BLOCK, expansion.block_orientation]
    return expansion.score + to_phrase + to_block


@inlined
def _priority(options: TranslationOptions, expansion: np.record) -> float:
    """Return the estimated score of the best complete translation through the expansion's current option."""
    return _score_with_reordering(options, expansion) + options.records[expansion.option].estimate + expansion.heuristic
