"""Fuzzy search among sentences: an inverted index proposes candidates, and word edit distance ranks them."""

import math
import threading
import zlib
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import regex

from dragoman.core import heap
from dragoman.core.kernels import Array, hash_capacity, hash_combine, inlined, kernel
from dragoman.core.ragged import Ragged
from dragoman.text.characters import SPACED_WORD

WORD = regex.compile(rf"[[{SPACED_WORD}]_]+|\S", regex.V1)
"""A word as matches count them. In a script without spaces, each character is one."""

_MAX_POSTINGS = 30_000  # for each query; the words whose lists do not fit are too common to tell sentences apart
_CANDIDATES = 128
_MAX_OCCURRENCES_TRIED = 64
_MAX_QUERY_WORDS = 1000  # edit distance is quadratic
_WORDS_CACHED = 2**17
_EDGE = 0  # stands before the first word and after the last


def hash_words(text: str) -> list[int]:
    """Return the 32-bit hashes of a text's words, whatever their case."""
    return list(map(_hash_word, WORD.findall(text)))


@lru_cache(_WORDS_CACHED)
def _hash_word(word: str) -> int:
    return zlib.crc32(word.casefold().encode()) - 2**31


class _Postings(NamedTuple):
    """The sentences, and for each bucket of words and bigrams the rows of the sentences that hold one."""

    words: Array
    word_offsets: Array
    rows: Array
    row_offsets: Array


class _Scratch(threading.local):
    """The arrays that one thread searches in."""

    def __init__(self, sentence_count: int) -> None:
        self.scores = np.zeros(sentence_count, np.float32)
        self.touched = np.empty(_MAX_POSTINGS, np.int32)
        self.candidates = np.empty(_CANDIDATES, heap.ENTRY)
        self.distances = np.empty(_MAX_QUERY_WORDS + 1, np.int32)


class FuzzyIndex:
    """An index finds the sentences that are nearest to a query, in a time that hardly grows with their number.

    Similarity is 1 less the word edit distance over the longer length. Search is approximate in a large index.
    """

    def __init__(self, sentences: Ragged) -> None:
        """Each of `sentences` is the int32 result of `hash_words`."""
        row_offsets = np.zeros(hash_capacity(len(sentences.values)) // 4 + 2, np.int64)
        rows = np.empty(2 * len(sentences.values) + len(sentences), np.int32)
        self._postings = _Postings(sentences.values, sentences.offsets, rows, row_offsets)
        _invert(self._postings)
        self._scratch = _Scratch(len(sentences))

    def search(self, query: Array, count: int, min_similarity: float) -> list[tuple[int, float]]:
        """Return up to `count` rows with their similarities: the nearest first, and of equals the later."""
        if not 0 < len(query) <= _MAX_QUERY_WORDS:
            return []
        postings = self._postings
        scratch = self._scratch
        buckets = np.empty(2 * len(query) + 1, np.int64)
        _list_buckets(query, len(postings.row_offsets) - 1, buckets)
        buckets = np.unique(buckets)
        rarest_first = buckets[np.argsort(postings.row_offsets[buckets + 1] - postings.row_offsets[buckets])]
        found = _find_candidates(
            postings, rarest_first, len(query), scratch.scores, scratch.touched, scratch.candidates
        )
        rows = scratch.candidates["index"][:found].astype(np.int64)
        similarities = np.empty(found)
        _measure_similarities(postings, query, rows, min_similarity, scratch.distances, similarities)
        nearest = np.lexsort((-rows, -similarities))[:count]
        nearest = nearest[similarities[nearest] >= min_similarity]
        return list(zip(rows[nearest].tolist(), similarities[nearest].tolist(), strict=True))

    def find_occurrences(self, query: Array, count: int) -> Array:
        """Return [query words, 2, `count`]: the latest rows with each word, and with the bigram that it ends, or -1."""
        rows = np.full((len(query), 2, count), -1, np.int64)
        _find_occurrences(self._postings, query, rows)
        return rows

    def count_occurrences(self, query: Array) -> Array:
        """Return at least how often each word of `query` occurs. Words may share a bucket, and so their counts."""
        offsets = self._postings.row_offsets
        buckets = np.empty(2 * len(query) + 1, np.int64)
        _list_buckets(query, len(offsets) - 1, buckets)
        return offsets[buckets[1::2] + 1] - offsets[buckets[1::2]]


@inlined
def _bucket(words: Array, feature: int, bucket_count: int) -> int:
    """Return the bucket of a sentence's feature. The odd features are its words, and the even ones its bigrams."""
    position = feature // 2
    word = words[position] if position < len(words) else _EDGE
    digest = hash_combine(0, word)
    if feature % 2 == 0:
        digest = hash_combine(digest, words[position - 1] if position else _EDGE)
    return (digest & 0x7FFFFFFF) * bucket_count >> 31


@kernel
def _list_buckets(words: Array, bucket_count: int, buckets: Array) -> None:
    for feature in range(len(buckets)):
        buckets[feature] = _bucket(words, feature, bucket_count)


@kernel
def _invert(postings: _Postings) -> None:
    """Fill in the postings by a counting sort. Each list has the later rows first."""
    offsets = postings.row_offsets
    bucket_count = len(offsets) - 1
    for is_placing in (False, True):
        for row in range(len(postings.word_offsets) - 1):
            words = postings.words[postings.word_offsets[row] : postings.word_offsets[row + 1]]
            for feature in range(2 * len(words) + 1):
                bucket = _bucket(words, feature, bucket_count)
                if is_placing:
                    offsets[bucket] -= 1
                    postings.rows[offsets[bucket]] = row
                else:
                    offsets[bucket] += 1
        if not is_placing:
            for bucket in range(bucket_count):
                offsets[bucket + 1] += offsets[bucket]


@kernel
def _find_candidates(
    postings: _Postings, buckets: Array, query_length: int, scores: Array, touched: Array, candidates: Array
) -> int:
    """Fill the heap `candidates` with the rows that share most with a query for their length, and return its size.

    `scores` is all zeros before and after.
    """
    touched_count = 0
    postings_left = len(touched)
    for bucket in buckets:
        start = postings.row_offsets[bucket]
        size = postings.row_offsets[bucket + 1] - start
        # Edit distance counts all words alike, so rarity is given only a little weight.
        weight = np.float32(math.sqrt(math.log(2 + len(scores) / (size + 1))))
        previous = -1
        for row in postings.rows[start : start + min(size, postings_left)]:
            if row != previous:
                touched[touched_count] = row
                touched_count += scores[row] == 0
                scores[row] += weight
            previous = row
        postings_left -= min(size, postings_left)
    found = 0
    for row in touched[:touched_count]:
        score = scores[row]
        scores[row] = 0
        if found == len(candidates) and -score / query_length >= candidates[0].priority:
            continue
        cost = -score / max(query_length, postings.word_offsets[row + 1] - postings.word_offsets[row])
        if found == len(candidates) and cost < candidates[0].priority:
            found = heap.pop(candidates, found)
        if found < len(candidates):
            found = heap.push(candidates, found, cost, row)
    return found


@kernel
def _find_occurrences(postings: _Postings, query: Array, rows: Array) -> None:
    for feature in range(1, 2 * len(query)):
        position = feature // 2
        is_bigram = 1 - feature % 2
        bucket = _bucket(query, feature, len(postings.row_offsets) - 1)
        start = postings.row_offsets[bucket]
        found = 0
        for row in postings.rows[start : min(postings.row_offsets[bucket + 1], start + _MAX_OCCURRENCES_TRIED)]:
            if found == rows.shape[2] or (found and rows[position, is_bigram, found - 1] == row):
                continue
            for place in range(postings.word_offsets[row] + is_bigram, postings.word_offsets[row + 1]):
                if postings.words[place] == query[position] and (
                    postings.words[place - is_bigram] == query[position - is_bigram]
                ):
                    rows[position, is_bigram, found] = row
                    found += 1
                    break


@kernel
def _measure_similarities(
    postings: _Postings, query: Array, rows: Array, min_similarity: float, distances: Array, similarities: Array
) -> None:
    """Fill in the similarity of each row to `query`, or zero where the lengths rule out `min_similarity`."""
    for place in range(len(rows)):
        words = postings.words[postings.word_offsets[rows[place]] : postings.word_offsets[rows[place] + 1]]
        longer = max(len(words), len(query))
        similarities[place] = 0
        if min(len(words), len(query)) < min_similarity * longer:
            continue
        for column in range(len(query) + 1):
            distances[column] = column
        for word in words:
            diagonal = distances[0]
            distances[0] += 1
            for column in range(1, len(query) + 1):
                substituted = diagonal + (word != query[column - 1])
                diagonal = distances[column]
                distances[column] = min(substituted, diagonal + 1, distances[column - 1] + 1)
        similarities[place] = 1 - distances[len(query)] / longer
