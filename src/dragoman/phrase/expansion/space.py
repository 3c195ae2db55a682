"""One language's words and usual pairs of words, with vectors for their use and for their spelling."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dragoman.core.cooccurrence import OFFSETS, unit_length, vectors_from_meetings
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import EOS
from dragoman.text.characters import has_letters

MOST_WORDS = 60_000

_MOST_PAIRS, _LEAST_PAIR_COUNT, _LEAST_ATTRACTION = 15_000, 4, 20  # times as often as by chance
_WIDTH, _SPELLING_WIDTH = 200, 256
_TOPIC_REACH = 6  # words on each side, whose order is ignored
_MOST_CONTEXTS = 10_000
_STIRRER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Space:
    keys: Array
    """Of the phrases, ascending: a word's id, or `first << 32 | second`."""
    counts: Array
    meanings: Array
    spellings: Array
    """Both are [phrases, width], of length one. Spellings can be compared between languages."""

    @classmethod
    def learn(cls, text: Ragged, tokens: Sequence[str]) -> Self:
        """`tokens` spell the ids."""
        words, rows = text.joined(EOS).astype(np.int64), np.repeat(np.arange(len(text)), text.lengths + 1)
        frequencies, is_word = np.bincount(words, minlength=len(tokens)), np.array(list(map(has_letters, tokens)))
        singles = _most_frequent(frequencies * is_word, MOST_WORDS)
        neighbours = words[:-1] << 32 | words[1:]
        pairs, counts = np.unique(neighbours[is_word[words[:-1]] & is_word[words[1:]]], return_counts=True)
        by_chance = frequencies[pairs >> 32] * frequencies[pairs & 0xFFFFFFFF] / len(words)
        usual = _most_frequent(
            counts * (counts >= np.maximum(_LEAST_ATTRACTION * by_chance, _LEAST_PAIR_COUNT)), _MOST_PAIRS
        )
        keys = np.append(singles, pairs[usual])

        found = [find(keys, own) for own in (words, neighbours)]
        starts = [np.flatnonzero(own >= 0) for own in found]
        phrases = np.concatenate([own[at] for own, at in zip(found, starts, strict=True)])
        firsts, lasts = np.concatenate(starts), np.append(starts[0], starts[1] + 1)
        is_context = np.isin(words, _most_frequent(frequencies, _MOST_CONTEXTS))

        def meetings() -> Iterator[tuple[Array, Array]]:
            reach = [offset for offset in range(-_TOPIC_REACH, _TOPIC_REACH + 1) if offset]
            for kind, offset in [*enumerate(OFFSETS, 1), *((0, offset) for offset in reach)]:
                at = ((lasts if offset > 0 else firsts) + offset) % len(words)
                met = is_context[at] & ((rows[at] == rows[firsts]) | (words[at] == EOS))
                yield phrases[met], kind * len(tokens) + words[at[met]]

        spelt = ("".join(tokens[word] for word in own) for own in words_of(keys))
        return cls(
            keys,
            np.append(frequencies[singles], counts[usual]),
            vectors_from_meetings(meetings(), len(keys), _WIDTH),
            _spell(list(spelt)),
        )

    @property
    def is_pair(self) -> Array:
        return self.keys >> 32 > 0


def find(keys: Array, wanted: Array) -> Array:
    """The place of each among `keys`, or -1."""
    places = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, -1)[places] == wanted, places, -1)


def keys_of(phrases: Ragged) -> Array:
    """Zero for one of over two words."""
    first, last = (phrases.values[at].astype(np.int64) for at in (phrases.offsets[:-1], phrases.offsets[1:] - 1))
    return np.select([phrases.lengths == 1, phrases.lengths == 2], [last, first << 32 | last])


def words_of(keys: Array) -> Ragged:
    both = np.stack([keys >> 32, keys & 0xFFFFFFFF], 1)
    return Ragged(both[both > 0].astype(np.int32), np.append(0, np.cumsum((both > 0).sum(1))))


def _most_frequent(counts: Array, most: int) -> Array:
    return np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))])


def _spell(texts: Sequence[str]) -> Array:
    """Each run of two to four letters adds one, or takes one away, at a place that its hash gives."""
    marked = [f"<{text.casefold()}>" for text in texts]
    letters = Ragged.from_lengths(np.fromiter(map(ord, "".join(marked)), np.uint64), map(len, marked))
    rows, hashes, vectors = letters.rows, letters.values, np.zeros((len(texts), _SPELLING_WIDTH), np.float32)
    for size in (2, 3, 4):
        hashes = (hashes[:-1] * _STIRRER + letters.values[size - 1 :]) * _STIRRER
        within = np.flatnonzero(rows[: 1 - size] == rows[size - 1 :])
        places, signs = np.divmod((hashes[within] >> 48).astype(np.int64), 2)
        np.add.at(vectors, (rows[within], places % _SPELLING_WIDTH), (1 - 2 * signs).astype(np.float32))
    return unit_length(vectors)
