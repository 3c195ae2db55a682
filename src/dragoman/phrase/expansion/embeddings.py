"""Monolingual embeddings of a language's words and collocations, from their contexts and from their spelling."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dragoman.core.cooccurrence import CONTEXT_OFFSETS, cooccurrence_vectors, l2_normalize
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import EOS
from dragoman.text.characters import has_letters

MAX_EMBEDDED_WORDS = 60_000

_MAX_BIGRAMS = 15_000
_MIN_BIGRAM_COUNT = 4
_MIN_BIGRAM_LIFT = 20  # times as often as by chance
_CONTEXT_DIM = 200
_SPELLING_DIM = 256
_TOPIC_WINDOW = 6  # words on each side, whose order is ignored
_MAX_CONTEXT_WORDS = 10_000
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class PhraseEmbeddings:
    """Two vectors of length one for each frequent word and bigram of a language."""

    keys: Array
    """The phrases, ascending: a word's id, or `first << 32 | second`."""
    counts: Array
    contexts: Array
    """The distributional vectors, as [phrases, dim]."""
    spellings: Array
    """The vectors of character n-grams, as [phrases, dim], which can be compared between languages."""

    @classmethod
    def learn(cls, text: Ragged, tokens: Sequence[str]) -> Self:
        """Choose the phrases of `text` and embed them. `tokens` spell the word ids."""
        words = text.to_stream(EOS).astype(np.int64)
        sentence_of = np.repeat(np.arange(len(text)), text.lengths + 1)
        word_counts = np.bincount(words, minlength=len(tokens))
        is_word = np.array(list(map(has_letters, tokens)))
        unigrams = _most_frequent(word_counts * is_word, MAX_EMBEDDED_WORDS)

        running_bigrams = words[:-1] << 32 | words[1:]
        is_word_bigram = is_word[words[:-1]] & is_word[words[1:]]
        bigrams, bigram_counts = np.unique(running_bigrams[is_word_bigram], return_counts=True)
        expected_counts = word_counts[bigrams >> 32] * word_counts[bigrams & 0xFFFFFFFF] / len(words)
        is_collocation = bigram_counts >= np.maximum(_MIN_BIGRAM_LIFT * expected_counts, _MIN_BIGRAM_COUNT)
        collocations = _most_frequent(bigram_counts * is_collocation, _MAX_BIGRAMS)
        keys = np.append(unigrams, bigrams[collocations])

        # Each occurrence of a phrase: its row of `keys`, and the positions of its first and its last word.
        unigram_rows = find_keys(keys, words)
        bigram_rows = find_keys(keys, running_bigrams)
        unigram_starts = np.flatnonzero(unigram_rows >= 0)
        bigram_starts = np.flatnonzero(bigram_rows >= 0)
        phrases = np.append(unigram_rows[unigram_starts], bigram_rows[bigram_starts])
        firsts = np.append(unigram_starts, bigram_starts)
        lasts = np.append(unigram_starts, bigram_starts + 1)
        is_context = np.isin(words, _most_frequent(word_counts, _MAX_CONTEXT_WORDS))

        def cooccurrences() -> Iterator[tuple[Array, Array]]:
            """Yield phrases with their contexts. Each near offset is a kind of context, and the window is one more."""
            window = [(0, offset) for offset in range(-_TOPIC_WINDOW, _TOPIC_WINDOW + 1) if offset]
            for kind, offset in [*enumerate(CONTEXT_OFFSETS, 1), *window]:
                positions = ((lasts if offset > 0 else firsts) + offset) % len(words)
                in_sentence = (sentence_of[positions] == sentence_of[firsts]) | (words[positions] == EOS)
                is_counted = is_context[positions] & in_sentence
                yield phrases[is_counted], kind * len(tokens) + words[positions[is_counted]]

        texts = ["".join(tokens[word] for word in phrase) for phrase in unpack_phrases(keys)]
        return cls(
            keys,
            np.append(word_counts[unigrams], bigram_counts[collocations]),
            cooccurrence_vectors(cooccurrences(), len(keys), _CONTEXT_DIM),
            _embed_spellings(texts),
        )

    @property
    def is_bigram(self) -> Array:
        """Whether each phrase has two words."""
        return self.keys >> 32 > 0


def find_keys(keys: Array, queries: Array) -> Array:
    """Return the index of each query among the ascending `keys`, or -1."""
    indices = np.searchsorted(keys, queries)
    return np.where(np.append(keys, -1)[indices] == queries, indices, -1)


def pack_phrases(phrases: Ragged) -> Array:
    """Return the key of each phrase, or zero for one of over two words."""
    first = phrases.values[phrases.offsets[:-1]].astype(np.int64)
    last = phrases.values[phrases.offsets[1:] - 1].astype(np.int64)
    return np.select([phrases.lengths == 1, phrases.lengths == 2], [last, first << 32 | last])


def unpack_phrases(keys: Array) -> Ragged:
    """Return the words of each key."""
    words = np.stack([keys >> 32, keys & 0xFFFFFFFF], 1)
    is_word = words > 0
    return Ragged(words[is_word].astype(np.int32), np.append(0, np.cumsum(is_word.sum(1))))


def _most_frequent(counts: Array, limit: int) -> Array:
    """Return the ascending indices of up to `limit` of the highest nonzero `counts`."""
    return np.sort(np.argsort(-counts, kind="stable")[: min(limit, np.count_nonzero(counts))])


def _embed_spellings(texts: Sequence[str]) -> Array:
    """Return a vector for each text, by signed feature hashing of its character n-grams of two to four letters."""
    padded = [f"<{text.casefold()}>" for text in texts]
    letters = Ragged.from_lengths(np.fromiter(map(ord, "".join(padded)), np.uint64), map(len, padded))
    rows = letters.rows
    hashes = letters.values
    vectors = np.zeros((len(texts), _SPELLING_DIM), np.float32)
    for order in (2, 3, 4):
        hashes = (hashes[:-1] * _HASH_MULTIPLIER + letters.values[order - 1 :]) * _HASH_MULTIPLIER
        within_text = np.flatnonzero(rows[: 1 - order] == rows[order - 1 :])
        buckets, sign_bits = np.divmod((hashes[within_text] >> 48).astype(np.int64), 2)
        np.add.at(vectors, (rows[within_text], buckets % _SPELLING_DIM), (1 - 2 * sign_bits).astype(np.float32))
    return l2_normalize(vectors)
