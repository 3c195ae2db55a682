"""Finding the learnt pairs that are related to a sentence, by the rare words that they share and by their recency."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from dragoman.core.corpus import Pair
from dragoman.core.kernels import Array
from dragoman.memory.alignment import MAX_ALIGNED_CHARACTERS
from dragoman.memory.index import WORD, hash_words
from dragoman.memory.records import text_key
from dragoman.memory.store import TranslationMemory
from dragoman.text.characters import has_letters

_MAX_EXAMPLES = 16
_PAIRS_PER_WORD = 3
_MAX_CORRECTIONS_AT_ONCE = 2000
_UNCOUNTED_SENTENCES = 50  # so that a word of the first few pairs does not seem common
_RECENCY_BONUS = 2.0  # a document keeps to its words, so the pair just learnt counts three times
_RECENCY_DECAY = 0.9


class Example(NamedTuple):
    """A learnt pair that shares words with a sentence."""

    pair: Pair
    words: list[int]
    """The hashes of its source's words."""
    rank: int
    """How early a word of the sentence chose it. The rarest words choose first, each its latest pair in turn."""
    age: int
    """One for the latest row of the memories, two for the one before, and so on."""
    is_imported: bool
    """Whether it was learnt with a whole corpus, and so is hardly a correction."""
    relevance: float
    """The cosine between its source and the sentence, with rare words counting more, and raised if it is recent."""


def find_examples(
    memories: Sequence[TranslationMemory], background: Sequence[TranslationMemory], text: str
) -> list[Example]:
    """Return the examples among the learnt `memories`, the latest first. The `background` adds word counts."""
    query = np.array(hash_words(text), np.int32)
    counted = [*memories, *background]
    rarities = _measure_rarities(counted, query)
    is_word = list(map(has_letters, WORD.findall(text)))
    positions = [position for position in np.argsort(-rarities, kind="stable").tolist() if is_word[position]]
    ranks = {place: rank for rank, place in enumerate(_choose_rows(memories, query, positions))}
    rows_since = list(accumulate(len(memory.records) for memory in memories))
    chosen = {}
    for memory_number, negated_row in sorted(ranks):
        records = memories[memory_number].records
        source, target = map(text_key, records.pair(-negated_row))
        if len(source) + len(target) <= 2 * MAX_ALIGNED_CHARACTERS and source not in chosen:
            age = rows_since[memory_number] + negated_row
            words = records.columns["words"][-negated_row].tolist()
            start, end = np.searchsorted(
                records.batches, records.batches[-negated_row] + np.arange(2, dtype=records.batches.dtype)
            )
            is_imported = end - start > _MAX_CORRECTIONS_AT_ONCE
            recency = 1 + _RECENCY_BONUS * _RECENCY_DECAY**age
            chosen[source] = Example(
                (source, target), words, ranks[memory_number, negated_row], age, is_imported, recency
            )
    in_text = set(query.tolist())
    words = list(in_text.union(*(example.words for example in chosen.values())))
    rarity_of = dict(zip(words, _measure_rarities(counted, np.array(words, np.int32)).tolist(), strict=True))

    def weigh(some_words: set[int]) -> float:
        return sum(map(rarity_of.__getitem__, some_words))

    examples = []
    for example in chosen.values():
        in_source = set(example.words)
        cosine = weigh(in_text & in_source) / (weigh(in_text) * weigh(in_source)) ** 0.5
        examples.append(example._replace(relevance=example.relevance * cosine))
    return examples


def _measure_rarities(memories: Sequence[TranslationMemory], words: Array) -> Array:
    """Return each word's inverse document frequency, which is above zero."""
    sentences = sum(len(memory.records) for memory in memories) + _UNCOUNTED_SENTENCES
    counts = sum(memory.index.count_occurrences(words) for memory in memories)
    return np.log(1.1 + sentences / (counts + 1))


def _choose_rows(
    memories: Sequence[TranslationMemory], query: Array, positions: Sequence[int]
) -> list[tuple[int, int]]:
    """Let the words at `positions` choose in turn. A choice is a memory's number and a negated row: lower is later."""
    found = [memory.index.find_occurrences(query, _PAIRS_PER_WORD).tolist() for memory in memories]
    choices = []
    for position in positions:
        with_word, with_bigram = (
            [(number, -row) for number, rows in enumerate(found) for row in rows[position][order] if row >= 0]
            for order in (0, 1)
        )
        choices.append([*with_word[:1], *with_bigram[:1], *with_word[1:_PAIRS_PER_WORD]])
    in_turn = (rows[turn] for turn in range(_PAIRS_PER_WORD + 1) for rows in choices if turn < len(rows))
    return list(dict.fromkeys(in_turn))[:_MAX_EXAMPLES]
