"""Exact and near matches in a translation memory, against brute force."""

import functools
import random

import pytest
from toy import make_pairs

from dragoman import DragomanError
from dragoman.formats.languages import Direction
from dragoman.memory.index import WORD, FuzzyIndex, hash_words
from dragoman.memory.repair import repair_match
from dragoman.memory.store import Match, TranslationMemory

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


def test_a_small_index_finds_what_brute_force_finds():
    sentences = [source for source, _ in make_pairs(100)]
    index = FuzzyIndex(hash_words(sentences))
    for query, _ in make_pairs(40, seed=1):
        ranked = sorted(((similarity(query, sentence), row) for row, sentence in enumerate(sentences)), reverse=True)
        expected = [(row, score) for score, row in ranked[:5] if score >= 0.3]
        assert index.search(hash_words([query]).values, 5, 0.3) == expected


def test_a_large_index_finds_the_sentence_that_a_query_was_edited_from():
    rng = random.Random(0)
    vocabulary = [f"w{rank}" for rank in range(1, 3000)]
    words = rng.choices(vocabulary, [1 / rank for rank in range(1, 3000)], k=12 * 30_000)
    sentences = [words[start : start + 12] for start in range(0, len(words), 12)]
    index = FuzzyIndex(hash_words(map(" ".join, sentences)))
    for row in rng.sample(range(len(sentences)), 50):
        edited = sentences[row].copy()
        for place in rng.sample(range(12), 4):
            edited[place] = "other"
        assert index.search(hash_words([" ".join(edited)]).values, 1, 0.3) == [(row, pytest.approx(8 / 12))]


@pytest.mark.parametrize("query", ["", " ", "word " * 5000])
def test_an_empty_memory_and_an_empty_or_endless_query_find_nothing(query):
    assert TranslationMemory.of([("word", "Wort")], EN_DE).near_matches(query, 3) == []
    assert TranslationMemory.of([], EN_DE).near_matches("word", 3) == []


def test_a_stored_memory_has_the_same_exact_and_near_matches(tmp_path):
    pairs = [
        *make_pairs(50),
        ("Open it. Close the door.", "Öffne es. Schließe die Tür."),
        ("把门打开", "Öffne die Tür"),
    ]
    pairs += [("Open", "Offen"), ("Open", "Öffnen"), ("Open", "Öffnen"), ("Open", "Auf"), ("%s of %s", "%s von %s")]
    sentences = [pair for pair in pairs if pair[0].endswith("!")]
    memory = TranslationMemory.of(pairs, EN_DE)
    memory.write(tmp_path / "memory")
    for copy in (memory, TranslationMemory.read(tmp_path / "memory", EN_DE)):
        assert all(copy.look_up(source) == target for source, target in pairs[:52])
        assert [copy.look_up(text) for text in (" Open", "open", "Close the door.")] == ["Öffnen", None, None]
        assert [copy.look_up(text) for text in ("%1$s of %2$s", "{x1} of {x2}")] == ["%s von %s", "{x1} von {x2}"]
        assert copy.look_up_sentences("Open it. Open") is None
        assert copy.look_up_sentences(f"{sentences[0][0]} {sentences[1][0]}") == f"{sentences[0][1]} {sentences[1][1]}"
        assert copy.near_matches("close THE lid.", 1) == [Match("Close the door.", "Schließe die Tür.", 0.75)]
        assert copy.near_matches("把窗打开", 1)[0].similarity == 0.75
        assert copy.without([("Open", "Auf")]).look_up("Open") == "Öffnen"
        assert copy.without(pairs[50:51]).look_up(pairs[50][0]) is None
    (tmp_path / "memory").write_bytes((tmp_path / "memory").read_bytes()[:-9])
    with pytest.raises(DragomanError, match="memory is missing, truncated or damaged"):
        TranslationMemory.read(tmp_path / "memory", EN_DE)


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
    assert repair_match(Match(stored, target, 0.8), source) == expected
