"""What is worked out for a sentence before search: its phrases' best translations, and what any span will cost."""

from typing import NamedTuple, Self

import numpy as np

from dragoman.core import heap
from dragoman.core.kernels import Array, inlined, kernel, mix, record
from dragoman.core.trie import ABSENT, ROOT, find_child
from dragoman.ngram.model import NO_CONTEXT, NgramModel, query
from dragoman.phrase.reordering import NEXT, NEXT_BLOCK
from dragoman.phrase.table import PhraseTable

COPIED = -1
"""The entry of a word that the table lacks, and that is its own translation."""
COPY_SCORE = -100.0
LAST = -1

# `score` is what does not depend on the place in a translation, and `estimate` adds a guess at the rest. `worse` is
# the span's next option, or LAST. Two options with one `signature` charge the same for whatever follows them.
OPTION = record(
    score=np.float64,
    signature=np.int64,
    estimate=np.float32,
    entry=np.int32,
    worse=np.int32,
    start=np.int16,
    end=np.int16,
)


class Weights(NamedTuple):
    reordering: Array
    distortion: float
    language_model: float
    words: float
    phrases: float
    translation: Array
    copies: float


class Scoring(NamedTuple):
    """All that kernels read of a model."""

    table: PhraseTable
    language_model: NgramModel
    fluencies: Array
    """For each entry, the language model's score without context."""
    charges: Array
    """[any, 3]: a column of the reordering table, and a neighbour and an orientation that it counts for."""
    weights: Weights
    table_limit: int
    distortion_limit: int
    has_blocks: bool


class Options(NamedTuple):
    records: Array
    turns: Array
    """[options, neighbour, orientation]: the weighted reordering scores."""
    words: Array
    word_offsets: Array
    best: Array
    """[phrase length, start]: the span's first option, or LAST."""
    starts: Array
    """[phrase length, place]: a bit for each start from that place on where a span so long has options."""
    futures: Array
    """[start, end]: the best estimate for translating the span, in any number of phrases."""
    ranking: Array

    @classmethod
    def with_room(cls, length: int, longest_source: int, longest_target: int, table_limit: int) -> Self:
        longest_source = min(longest_source, length)
        most = length * longest_source * table_limit
        return cls(
            np.empty(most, OPTION),
            np.empty((most, 4, 4), np.float32),
            np.empty(most * longest_target, np.int32),
            np.zeros(most + 1, np.int64),
            np.empty((longest_source + 1, length + 1), np.int32),
            np.empty((longest_source + 1, length + 1), np.int64),
            np.empty((length + 1, length + 1), np.float32),
            np.empty(table_limit, heap.ENTRY),
        )


@kernel
def gather_options(scoring: Scoring, sentence: Array, demands: Array, options: Options) -> int:
    """Returns how many there are. A phrase that touches one of the `demands` must cover it, and meet it."""
    table, count = scoring.table, 0
    for start in range(len(sentence)):
        node = ROOT
        for length in range(1, len(options.best)):
            if node != ABSENT:
                fits = start + length <= len(sentence)
                node = find_child(table.source_keys, node, sentence[start + length - 1]) if fits else ABSENT
            first, last, fallback = _touched(demands, start, start + length)
            is_whole = first == last or (start <= demands[first, 0] and demands[last - 1, 1] <= start + length)
            kept = _rank(scoring, node, demands, first, last, options.ranking) if node != ABSENT and is_whole else 0
            if fallback != COPIED:
                kept = heap.pop(options.ranking, kept) if kept == scoring.table_limit else kept
                kept = heap.push(options.ranking, kept, _cost(scoring, fallback), fallback)
            elif length == 1 and not kept and first == last:
                options.ranking[0].index, kept = COPIED, 1
            options.best[length, start] = LAST
            while kept:  # the worst comes first
                option = options.records[count]
                option.entry, option.start, option.end = options.ranking[0].index, start, start + length
                option.worse, options.best[length, start] = options.best[length, start], count
                _describe(scoring, options, count, sentence[start])
                kept, count = heap.pop(options.ranking, kept), count + 1
    return count


@kernel
def estimate_futures(options: Options, size: int) -> None:
    """For a sentence of `size` words."""
    for length in range(1, len(options.best)):
        options.starts[length, size] = 0
    for start in range(size, -1, -1):
        options.futures[start, start] = 0
        for end in range(start + 1, size + 1):
            options.futures[start, end] = -np.inf
        for length in range(1, len(options.best) if start < size else 0):
            best = options.best[length, start]
            options.starts[length, start] = options.starts[length, start + 1] << 1 | (best != LAST)
            for end in range(start + length, size + 1 if best != LAST else 0):
                through = options.records[best].estimate + options.futures[start + length, end]
                options.futures[start, end] = max(options.futures[start, end], through)


@inlined
def _own_score(scoring: Scoring, entry: int) -> float:
    table, weights = scoring.table, scoring.weights
    score = weights.phrases - weights.words * (table.target_offsets[entry + 1] - table.target_offsets[entry])
    for column in range(len(weights.translation)):
        score += weights.translation[column] * table.scores[entry, column]
    return score


@inlined
def _cost(scoring: Scoring, entry: int) -> float:
    return -(_own_score(scoring, entry) + scoring.weights.language_model * scoring.fluencies[entry])


@inlined
def _touched(demands: Array, start: int, end: int) -> tuple[int, int, int]:
    """The range of those that overlap a span; and the entry of one that is just that span, or else COPIED."""
    first = 0
    while first < len(demands) and demands[first, 1] <= start:
        first += 1
    last = first
    while last < len(demands) and demands[last, 0] < end:
        last += 1
    is_exact = last == first + 1 and demands[first, 0] == start and demands[first, 1] == end
    return first, last, demands[first, 2] if is_exact else COPIED


@inlined
def _meets(words: Array, offsets: Array, entry: int, demands: Array) -> bool:
    """Whether the entry's words hold those of each demand, at places of their own."""
    taken, length = 0, min(offsets[entry + 1] - offsets[entry], 62)  # a bit for each place
    for demand in range(len(demands)):
        first, found = offsets[demands[demand, 2]], False
        size = offsets[demands[demand, 2] + 1] - first
        for at in range(length - size + 1):
            same, places = 0, ((1 << size) - 1) << at
            while same < size and words[offsets[entry] + at + same] == words[first + same]:
                same += 1
            if same == size and not found and not taken & places:
                taken, found = taken | places, True
        if not found:
            return False
    return True


@inlined
def _rank(scoring: Scoring, node: int, demands: Array, first: int, last: int, ranking: Array) -> int:
    """Put the node's best entries in the heap `ranking`, with the worst of them on top. Returns how many."""
    kept = 0
    for entry in range(scoring.table.entry_offsets[node], scoring.table.entry_offsets[node + 1]):
        if first < last and not _meets(
            scoring.table.target_words, scoring.table.target_offsets, entry, demands[first:last]
        ):
            continue
        cost = _cost(scoring, entry)
        if kept < scoring.table_limit:
            kept = heap.push(ranking, kept, cost, entry)
        elif cost < ranking[0].priority:
            heap.sink(ranking, kept, 0, cost, entry)
    return kept


@inlined
def _describe(scoring: Scoring, options: Options, index: int, source_word: int) -> None:
    """Fill in an option that has its entry and its span."""
    table, weights, option, turns = scoring.table, scoring.weights, options.records[index], options.turns[index]
    for cell in range(16):
        turns[cell >> 2, cell & 3] = 0
    written = options.word_offsets[index]
    if option.entry == COPIED:
        option.score = weights.phrases - weights.words + weights.copies * COPY_SCORE
        fluency = query(scoring.language_model, NO_CONTEXT, source_word)[0]
        options.words[written] = source_word
        written += 1
    else:
        option.score, fluency = _own_score(scoring, option.entry), scoring.fluencies[option.entry]
        for at in range(table.target_offsets[option.entry], table.target_offsets[option.entry + 1]):
            options.words[written] = table.target_words[at]
            written += 1
        row = table.reordering_rows[option.entry]
        for charge in range(len(scoring.charges)):
            column, neighbour, side = scoring.charges[charge, 0], scoring.charges[charge, 1], scoring.charges[charge, 2]
            turns[neighbour, side] += weights.reordering[column] * table.reordering[row, column]
    options.word_offsets[index + 1] = written
    option.estimate = option.score + weights.language_model * fluency
    option.signature = int(option.end) << 16 | (int(option.start) if len(scoring.charges) else 0)
    for side in range(4):
        to_phrase, to_block = np.int64(turns[NEXT, side] * 2.0**20), np.int64(turns[NEXT_BLOCK, side] * 2.0**20)
        option.signature = mix(option.signature, to_phrase + (to_block << 32))
