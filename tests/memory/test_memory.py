"""Near matches in a translation memory, against brute force."""

import functools
import itertools
import random

import numpy as np
import pytest
from toy import make_pairs

from dragoman import DragomanError, Match
from dragoman.core.ragged import Ragged
from dragoman.formats.languages import Direction
from dragoman.memory.index import WORD, FuzzyIndex, hash_words
from dragoman.memory.repair import repair_match
from dragoman.memory.store import TranslationMemory

EN_DE = Direction("en", "de")


def similarity(first, second):
    first, second = (WORD.findall(text.casefold()) for text in (first, second))

    @functools.cache
    def distance(i, j):
        if not i or not j:
            return i + j
        return min(
            distance(i - 1, j) + 1, distance(i, j - 1) + 1, distance(i - 1, j - 1) + (first[i - 1] != second[j - 1])
        )

    return 1 - distance(len(first), len(second)) / max(len(first), len(second))


def index_of(texts):
    return FuzzyIndex(Ragged.from_rows(list(map(hash_words, texts))))


def search(index, text, count):
    return index.search(np.array(hash_words(text), np.int32), count, 0.3)


def test_the_latest_rows_of_each_word_and_bigram_are_those_of_brute_force():
    sentences = [source for source, _ in make_pairs(60)]
    rows = list(map(hash_words, sentences))
    for text, _ in make_pairs(20, seed=1):
        query = hash_words(text)
        found = index_of(sentences).find_occurrences(np.array(query, np.int32), 2)
        for position, length in itertools.product(range(len(query)), (1, 2)):
            ngram = tuple([None, *query][position + 2 - length : position + 2])
            holding = [row for row, words in enumerate(rows) if ngram in (*zip(words), *itertools.pairwise(words))]
            assert found[position, length - 1].tolist() == [*reversed(holding), -1, -1][:2]


def test_a_small_index_finds_what_brute_force_finds():
    sentences = [source for source, _ in make_pairs(100)]
    index = index_of(sentences)
    for query, _ in make_pairs(40, seed=1):
        ranked = sorted(((similarity(query, sentence), row) for row, sentence in enumerate(sentences)), reverse=True)
        expected = [(row, score) for score, row in ranked[:5] if score >= 0.3]
        assert search(index, query, 5) == expected


def test_a_large_index_finds_the_sentence_that_a_query_was_edited_from():
    rng = random.Random(0)
    vocabulary = [f"w{rank}" for rank in range(1, 3000)]
    words = rng.choices(vocabulary, [1 / rank for rank in range(1, 3000)], k=12 * 30_000)
    sentences = [words[start : start + 12] for start in range(0, len(words), 12)]
    index = index_of(map(" ".join, sentences))
    for row in rng.sample(range(len(sentences)), 50):
        edited = sentences[row].copy()
        for place in rng.sample(range(12), 4):
            edited[place] = "other"
        assert search(index, " ".join(edited), 1) == [(row, pytest.approx(8 / 12))]


@pytest.mark.parametrize("query", ["", " ", "word " * 5000])
def test_an_empty_memory_and_an_empty_or_endless_query_find_nothing(query):
    assert TranslationMemory.of([("word", "Wort")], EN_DE).near_matches(query, 3) == []
    assert TranslationMemory.of([], EN_DE).near_matches("word", 3) == []


def test_a_stored_memory_has_the_same_units_and_near_matches(tmp_path):
    paragraph = "Open it. Close the door.", "Öffne es. Schließe die Tür."
    pairs = list(dict([*make_pairs(50), paragraph, ("把门打开", "Öffne die Tür")]).items())
    memory = TranslationMemory.of(pairs, EN_DE)
    memory.write(tmp_path / "memory")
    for copy in (memory, TranslationMemory.read(tmp_path / "memory")):
        assert [unit[:2] for unit in copy.units()] == pairs
        assert copy.near_matches("close THE lid.", 1) == [Match("Close the door.", "Schließe die Tür.", 75)]
        assert copy.near_matches("close THE door.", 1)[0].similarity == 99
        assert copy.near_matches("把窗打开", 1)[0].similarity == 75
        assert copy.without([(paragraph[0], "Anders")], EN_DE).near_matches(paragraph[0], 1)[0].similarity == 100
        left = copy.without([paragraph], EN_DE)
        assert all(
            match.similarity < 100 for text in (paragraph[0], "Open it.") for match in left.near_matches(text, 3)
        )
    (tmp_path / "memory").write_bytes((tmp_path / "memory").read_bytes()[:-9])
    with pytest.raises(DragomanError, match="memory is missing, truncated or damaged"):
        TranslationMemory.read(tmp_path / "memory")


@pytest.mark.parametrize(
    ("stored", "target", "source", "expected"),
    [
        ("Go to page 12 of 30", "Zu Seite 12 von 30", "Go to page 30 of 7", "Zu Seite 30 von 7"),
        ("The COSH function", "Die Funktion COSH", "The SINH function", "Die Funktion SINH"),
        ("The Radio tab", "Das Register Radio", "The Window tab", "Das Register Radio"),
        ("Add 1 to 1", "Addiere 1 zu 1", "Add 2 to 1", "Addiere 1 zu 1"),
    ],
)
def test_only_what_was_surely_copied_is_repaired(stored, target, source, expected):
    assert repair_match(Match(stored, target, 80), source) == expected
