"""Minimum translation units (MTUs; Hu et al. 2014): the smallest pieces of an aligned pair that no link leaves."""

from typing import NamedTuple, Self

import numpy as np

from dragoman.core.kernels import Array, hash_combine, inlined, kernel
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import SPECIALS, UNK
from dragoman.phrase.features import Phrases

_INFINITY = 2**30

# The kernels' scratch space has a row for each word of each side, with these columns.
_LINKS_START = 0  # the span of the words that it is linked to
_LINKS_END = 1
_IS_IN_UNIT = 2  # for a source word
_UNIT_TARGET_END = 2  # for a target word at which a unit begins
_UNIT_SOURCE_START = 3
_UNIT_SOURCE_END = 4
_SCRATCH_WIDTH = 5


class TranslationUnits(NamedTuple):
    """The minimum translation units of a batch of phrases, in the order of the target."""

    spans: Ragged
    """For each phrase [units, 4]: the start and the end of each in `source_words`, then in `target_words`."""
    source_words: Array
    """The words of all the source sentences."""
    target_words: Array
    """The words of all the phrases."""

    @classmethod
    def extract(cls, sources: Ragged, phrases: Phrases, vocabulary_size: int) -> Self:
        """Partition each phrase pair into units. Ids from `vocabulary_size` up count as UNK.

        An unaligned word is a unit by itself, unless it is inside another. An unaligned source word follows the unit
        of the word before it.
        """
        targets = phrases.words
        links = phrases.links
        source_starts = sources.offsets[phrases.sentences] + phrases.starts
        source_lengths = (phrases.ends - phrases.starts).astype(np.int64)
        spans = np.empty((source_lengths.sum() + len(targets.values), 4), np.int64)
        span_offsets = np.zeros_like(targets.offsets)
        max_length = max(source_lengths.max(initial=0), targets.lengths.max(initial=0))
        scratch = np.empty((2, max_length + 1, _SCRATCH_WIDTH), np.int64)
        _partition(
            source_starts,
            source_lengths,
            targets.offsets,
            links.values.astype(np.int32),
            links.offsets,
            scratch,
            spans,
            span_offsets,
        )
        source_words = np.where(sources.values < vocabulary_size, sources.values, UNK).astype(np.int32)
        target_words = np.where(targets.values < vocabulary_size, targets.values, UNK).astype(np.int32)
        return cls(Ragged(spans[: span_offsets[-1]], span_offsets), source_words, target_words)

    def digests(self) -> Array:
        """Return a 64-bit hash of each unit's words."""
        digests = np.empty(len(self.spans.values), np.int64)
        _digest(self.spans.values, self.source_words, self.target_words, digests)
        return digests

    def to_ids(self, known_digests: Array) -> Ragged:
        """Return each phrase's units as ids, which follow the order of the sorted `known_digests`, or as UNK."""
        digests = self.digests()
        indices = np.minimum(np.searchsorted(known_digests, digests), len(known_digests) - 1)
        ids = np.where(known_digests[indices] == digests, indices + SPECIALS, UNK)
        return Ragged(ids.astype(np.int32), self.spans.offsets)


@kernel
def _partition(
    source_starts: Array,
    source_lengths: Array,
    target_offsets: Array,
    links: Array,
    link_offsets: Array,
    scratch: Array,
    spans: Array,
    span_offsets: Array,
) -> None:
    """Fill in the `spans` of every phrase's units, and the `span_offsets` of the phrases."""
    source = scratch[0]
    target = scratch[1]
    count = 0
    for row in range(len(source_starts)):
        source_offset = source_starts[row]
        source_length = source_lengths[row]
        target_offset = target_offsets[row]
        target_length = target_offsets[row + 1] - target_offset
        for position in range(max(source_length, target_length) + 1):
            source[position, _LINKS_START] = _INFINITY
            target[position, _LINKS_START] = _INFINITY
            source[position, _LINKS_END] = 0
            target[position, _LINKS_END] = 0
            source[position, _IS_IN_UNIT] = 0
        for link in range(link_offsets[row], link_offsets[row + 1]):
            i = links[link, 0]
            j = links[link, 1]
            source[i, _LINKS_START] = min(source[i, _LINKS_START], j)
            source[i, _LINKS_END] = max(source[i, _LINKS_END], j + 1)
            target[j, _LINKS_START] = min(target[j, _LINKS_START], i)
            target[j, _LINKS_END] = max(target[j, _LINKS_END], i + 1)
        position = 0
        while position < target_length:
            position = _grow_unit(source, target, position)

        source[source_length, _IS_IN_UNIT] = 1  # a sentinel, which ends any run of unaligned words
        target_start = 0
        next_source = 0
        while True:
            while not source[next_source, _IS_IN_UNIT]:
                _set_span(spans[count], source_offset + next_source, source_offset + next_source + 1, 0, 0)
                count += 1
                next_source += 1
            if target_start == target_length:
                break
            target_end = target[target_start, _UNIT_TARGET_END]
            source_end = target[target_start, _UNIT_SOURCE_END]  # zero for an unaligned target word
            source_start = min(target[target_start, _UNIT_SOURCE_START], source_end)
            _set_span(
                spans[count],
                source_offset + source_start,
                source_offset + source_end,
                target_offset + target_start,
                target_offset + target_end,
            )
            count += 1
            target_start = target_end
            next_source = source_end or source_length
        span_offsets[row + 1] = count


@inlined
def _grow_unit(source: Array, target: Array, position: int) -> int:
    """Record the unit of a target word, which swallows any earlier ones that it reaches. Return its target end."""
    target_start = position
    target_end = position + 1
    source_start = _INFINITY
    source_end = 0
    previous_size = 0
    while target_end - target_start > previous_size:
        previous_size = target_end - target_start
        for j in range(target_start, target_end):
            source_start = min(source_start, target[j, _LINKS_START])
            source_end = max(source_end, target[j, _LINKS_END])
        for i in range(source_start, source_end):
            target_start = min(target_start, source[i, _LINKS_START])
            target_end = max(target_end, source[i, _LINKS_END])
            source[i, _IS_IN_UNIT] = 1
    target[target_start, _UNIT_TARGET_END] = target_end
    target[target_start, _UNIT_SOURCE_START] = source_start
    target[target_start, _UNIT_SOURCE_END] = source_end
    return target_end


@inlined
def _set_span(span: Array, source_start: int, source_end: int, target_start: int, target_end: int) -> None:
    span[0] = source_start
    span[1] = source_end
    span[2] = target_start
    span[3] = target_end


@kernel
def _digest(spans: Array, source_words: Array, target_words: Array, digests: Array) -> None:
    for unit in range(len(spans)):
        digest = np.int64(0)
        for word in source_words[spans[unit, 0] : spans[unit, 1]]:
            digest = hash_combine(digest, word)
        for word in target_words[spans[unit, 2] : spans[unit, 3]]:
            digest = hash_combine(digest, -word)
        digests[unit] = digest
