"""What is computed for a sentence before search: its translation options, and the future cost of every span.

All scores are weighted log-probabilities, so a higher one is better. That holds for future costs too.
"""

from typing import NamedTuple, Self

import numpy as np

from dragoman.core import heap
from dragoman.core.kernels import Array, hash_combine, inlined, kernel, record
from dragoman.core.trie import ABSENT, ROOT, find_child
from dragoman.ngram.model import NO_CONTEXT, NgramModel, query
from dragoman.phrase.reordering import NEXT, NEXT_BLOCK
from dragoman.phrase.table import PhraseTable

OOV_ENTRY = -1
"""The entry of an out-of-vocabulary word, which is copied as its own translation."""
OOV_SCORE = -100.0
"""The value of the unknown-word penalty for each such word, as in Moses."""
NO_OPTION = -1
_NO_TERM = -1

# `score` is what does not depend on the context, and `estimate` adds the language model's score without context.
# `next_best` is the span's next option, or NO_OPTION. Whatever follows two options with one `signature` gets the
# same distortion and reordering scores.
OPTION = record(
    score=np.float64,
    signature=np.int64,
    estimate=np.float32,
    entry=np.int32,
    next_best=np.int32,
    start=np.int16,
    end=np.int16,
)


class Weights(NamedTuple):
    """The weights of the features that the kernels score."""

    reordering: Array
    distortion: float
    language_model: float
    word_penalty: float
    phrase_penalty: float
    translation: Array
    oov_penalty: float


class Scoring(NamedTuple):
    """The model, its weights and the limits of search, in the form that kernels read."""

    table: PhraseTable
    language_model: NgramModel
    lm_estimates: Array
    """For each entry, the language model's score without context."""
    reordering_columns: Array
    """[any, 3]: a column of the reordering table, and a neighbour and an orientation that it scores."""
    weights: Weights
    table_limit: int
    distortion_limit: int
    is_hierarchical: bool
    """Whether a reordering model looks back at blocks, so that recombination must compare them."""


class TranslationOptions(NamedTuple):
    """The translation options of one sentence: for each source span, its best entries in the phrase table."""

    records: Array
    """An OPTION for each."""
    reordering_scores: Array
    """[options, neighbour, orientation]: the weighted lexicalised reordering scores."""
    words: Array
    word_offsets: Array
    """Where the target words of each option begin."""
    best: Array
    """[phrase length, start]: the span's best option, or NO_OPTION."""
    start_masks: Array
    """[phrase length, position]: a bit for each start from that position on where a span so long has options."""
    future_costs: Array
    """[start, end]: the best estimate for translating the span, in any number of phrases."""
    top_entries: Array
    """A heap in which one span's entries are pruned to the table limit."""

    @classmethod
    def allocate(cls, source_length: int, max_source_phrase: int, max_target_phrase: int, table_limit: int) -> Self:
        """Return empty arrays that suffice for any sentence of up to `source_length` words."""
        max_source_phrase = min(max_source_phrase, source_length)
        capacity = source_length * max_source_phrase * table_limit
        return cls(
            records=np.empty(capacity, OPTION),
            reordering_scores=np.empty((capacity, 4, 4), np.float32),
            words=np.empty(capacity * max_target_phrase, np.int32),
            word_offsets=np.zeros(capacity + 1, np.int64),
            best=np.empty((max_source_phrase + 1, source_length + 1), np.int32),
            start_masks=np.empty((max_source_phrase + 1, source_length + 1), np.int64),
            future_costs=np.empty((source_length + 1, source_length + 1), np.float32),
            top_entries=np.empty(table_limit, heap.ENTRY),
        )


@kernel
def collect_options(scoring: Scoring, source: Array, supplied: Array, options: TranslationOptions) -> int:
    """Fill `options` with those of `source`, and return how many there are.

    `supplied` is [phrases, 4]: a start, an end, an entry and whether it is a term, the terms first. A phrase that
    overlaps a term must cover all of it, and hold the words of its entry.
    """
    term_count = 0
    while term_count < len(supplied) and supplied[term_count, 3]:
        term_count += 1
    constraints = supplied[:term_count]
    table = scoring.table
    top_entries = options.top_entries
    count = 0
    for start in range(len(source)):
        node = ROOT
        for length in range(1, len(options.best)):
            end = start + length
            if node != ABSENT:
                node = find_child(table.source_keys, node, source[end - 1]) if end <= len(source) else ABSENT
            first, last, term_entry = _overlapping_constraints(constraints, start, end)
            covers_terms = first == last or (start <= constraints[first, 0] and constraints[last - 1, 1] <= end)
            kept = 0
            if node != ABSENT and covers_terms:
                kept = _select_entries(scoring, node, constraints, first, last, top_entries)
            for row in range(term_count if covers_terms else len(supplied), len(supplied)):
                entry = supplied[row, 2]
                is_here = supplied[row, 0] == start and supplied[row, 1] == end
                if is_here and _satisfies_constraints(
                    table.target_words, table.target_offsets, entry, constraints[first:last]
                ):
                    kept = _force_in(scoring, top_entries, kept, entry)
            if term_entry != _NO_TERM:
                kept = _force_in(scoring, top_entries, kept, term_entry)
            elif length == 1 and not kept and first == last:
                top_entries[0].index = OOV_ENTRY
                kept = 1

            options.best[length, start] = NO_OPTION
            while kept:  # the worst comes first
                option = options.records[count]
                option.entry = top_entries[0].index
                option.start = start
                option.end = end
                option.next_best = options.best[length, start]
                options.best[length, start] = count
                _complete_option(scoring, options, count, source[start])
                kept = heap.pop(top_entries, kept)
                count += 1
    return count


@kernel
def compute_future_costs(options: TranslationOptions, source_length: int) -> None:
    """Fill the future cost table by dynamic programming (Koehn et al. 2003), and the masks of the spans' starts."""
    future_costs = options.future_costs
    for length in range(1, len(options.best)):
        options.start_masks[length, source_length] = 0
    future_costs[source_length, source_length] = 0
    for start in range(source_length - 1, -1, -1):
        future_costs[start, start] = 0
        for end in range(start + 1, source_length + 1):
            future_costs[start, end] = -np.inf
        for length in range(1, len(options.best)):
            best = options.best[length, start]
            options.start_masks[length, start] = options.start_masks[length, start + 1] << 1 | (best != NO_OPTION)
            if best == NO_OPTION:
                continue
            for end in range(start + length, source_length + 1):
                with_option = options.records[best].estimate + future_costs[start + length, end]
                future_costs[start, end] = max(future_costs[start, end], with_option)


@inlined
def _entry_score(scoring: Scoring, entry: int) -> float:
    """Return the weighted sum of an entry's translation scores, word penalty and phrase penalty."""
    table = scoring.table
    weights = scoring.weights
    target_length = table.target_offsets[entry + 1] - table.target_offsets[entry]
    score = weights.phrase_penalty - weights.word_penalty * target_length
    for column in range(len(weights.translation)):
        score += weights.translation[column] * table.scores[entry, column]
    return score


@inlined
def _pruning_cost(scoring: Scoring, entry: int) -> float:
    """Return the negated estimate of an entry, which puts the worst one on top of a heap."""
    return -(_entry_score(scoring, entry) + scoring.weights.language_model * scoring.lm_estimates[entry])


@inlined
def _force_in(scoring: Scoring, top_entries: Array, kept: int, entry: int) -> int:
    """Add an entry to the heap, in place of the worst if it is full, and return its new size."""
    room = heap.pop(top_entries, kept) if kept == scoring.table_limit else kept
    return heap.push(top_entries, room, _pruning_cost(scoring, entry), entry)


@inlined
def _overlapping_constraints(constraints: Array, start: int, end: int) -> tuple[int, int, int]:
    """Return the range of the constraints that overlap a span, and the entry of one that equals it, or _NO_TERM."""
    first = 0
    while first < len(constraints) and constraints[first, 1] <= start:
        first += 1
    last = first
    while last < len(constraints) and constraints[last, 0] < end:
        last += 1
    is_exact = last == first + 1 and constraints[first, 0] == start and constraints[first, 1] == end
    return first, last, constraints[first, 2] if is_exact else _NO_TERM


@inlined
def _satisfies_constraints(words: Array, offsets: Array, entry: int, constraints: Array) -> bool:
    """Return whether the entry's target words hold those of each constraint, without overlap."""
    used_positions = 0  # a bit for each
    target_length = min(offsets[entry + 1] - offsets[entry], 62)
    for constraint in range(len(constraints)):
        term_start = offsets[constraints[constraint, 2]]
        term_length = offsets[constraints[constraint, 2] + 1] - term_start
        is_satisfied = False
        for position in range(target_length - term_length + 1):
            matched = 0
            while matched < term_length and words[offsets[entry] + position + matched] == words[term_start + matched]:
                matched += 1
            positions = ((1 << term_length) - 1) << position
            if matched == term_length and not is_satisfied and not used_positions & positions:
                used_positions |= positions
                is_satisfied = True
        if not is_satisfied:
            return False
    return True


@inlined
def _select_entries(scoring: Scoring, node: int, constraints: Array, first: int, last: int, top_entries: Array) -> int:
    """Put the best entries of a source phrase in the heap `top_entries`, the worst on top, and return how many.

    `node` is the phrase in the table's trie. An entry must satisfy the constraints from `first` up to `last`.
    """
    kept = 0
    for entry in range(scoring.table.entry_offsets[node], scoring.table.entry_offsets[node + 1]):
        if first < last and not _satisfies_constraints(
            scoring.table.target_words, scoring.table.target_offsets, entry, constraints[first:last]
        ):
            continue
        cost = _pruning_cost(scoring, entry)
        if kept < scoring.table_limit:
            kept = heap.push(top_entries, kept, cost, entry)
        elif cost < top_entries[0].priority:
            heap.sink(top_entries, kept, 0, cost, entry)
    return kept


@inlined
def _complete_option(scoring: Scoring, options: TranslationOptions, index: int, source_word: int) -> None:
    """Fill in the words, the scores and the signature of an option that has its entry and its span."""
    table = scoring.table
    weights = scoring.weights
    option = options.records[index]
    reordering_scores = options.reordering_scores[index]
    for cell in range(16):
        reordering_scores[cell >> 2, cell & 3] = 0
    cursor = options.word_offsets[index]
    if option.entry == OOV_ENTRY:
        option.score = weights.phrase_penalty - weights.word_penalty + weights.oov_penalty * OOV_SCORE
        lm_score = query(scoring.language_model, NO_CONTEXT, source_word)[0]
        options.words[cursor] = source_word
        cursor += 1
    else:
        option.score = _entry_score(scoring, option.entry)
        lm_score = scoring.lm_estimates[option.entry]
        for position in range(table.target_offsets[option.entry], table.target_offsets[option.entry + 1]):
            options.words[cursor] = table.target_words[position]
            cursor += 1
        row = table.reordering_rows[option.entry]
        for case in range(len(scoring.reordering_columns)):
            column = scoring.reordering_columns[case, 0]
            neighbour = scoring.reordering_columns[case, 1]
            orientation = scoring.reordering_columns[case, 2]
            reordering_scores[neighbour, orientation] += weights.reordering[column] * table.reordering[row, column]
    options.word_offsets[index + 1] = cursor
    option.estimate = option.score + weights.language_model * lm_score

    # Distortion looks back only at the end of the span, and lexicalised reordering at its start too.
    option.signature = int(option.end) << 16 | (int(option.start) if len(scoring.reordering_columns) else 0)
    for orientation in range(4):
        to_phrase = np.int64(reordering_scores[NEXT, orientation] * 2.0**20)
        to_block = np.int64(reordering_scores[NEXT_BLOCK, orientation] * 2.0**20)
        option.signature = hash_combine(option.signature, to_phrase + (to_block << 32))
