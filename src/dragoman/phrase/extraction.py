"""Finding every phrase pair that no link crosses (Koehn et al. 2003), with its links and its orientations."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dragoman.core.kernels import Array, inlined, kernel, record
from dragoman.core.threads import in_parallel
from dragoman.phrase.lexicon import AlignedCorpus
from dragoman.phrase.reordering import LEFT, MONOTONE, NEXT, NEXT_BLOCK, PREVIOUS, PREVIOUS_BLOCK, RIGHT, SWAP

MAX_PHRASE_LENGTH = 8
"""So that a pair's links fit in 64 bits."""

# Starts count through all the tokens of a side. `links` has the bit 8 × target place + source place for each link.
# `orientations` has two bits for each kind of neighbour.
OCCURRENCE = record(
    links=np.uint64,
    source_start=np.int32,
    target_start=np.int32,
    source_length=np.uint8,
    target_length=np.uint8,
    orientations=np.uint8,
)

_WORD = record(first=np.int32, last=np.int32, links_before=np.int32, pattern=np.int64)
# What a cell of the grid notes: a link, and each corner of a block that it is. Earlier target words are higher up.
_LINK, _TOP_LEFT, _TOP_RIGHT, _BOTTOM_LEFT, _BOTTOM_RIGHT = 1, 2, 4, 8, 16
_PAIRS_A_JOB = 2000


class _Pair(NamedTuple):
    """A sentence pair between two more words on each side, which are linked to each other and mark its ends."""

    grid: Array
    """[target place, source place]"""
    sources: Array
    targets: Array
    """The first and the last place that a word is linked to, and as bits all of them from the first."""


def extract(corpus: AlignedCorpus, max_length: int, threads: int) -> Array:
    """An OCCURRENCE for each, in the order of the corpus."""
    places = int(max(side.lengths.max() for side in corpus.sides)) + 3
    chunks = list(pairwise([*range(0, len(corpus.links), _PAIRS_A_JOB), len(corpus.links)]))
    sides = corpus.sources.offsets, corpus.targets.offsets, corpus.links.values.astype(np.int16), corpus.links.offsets

    def fill(chunk: tuple[int, int], found: Array) -> int:
        pair = _Pair(np.empty((places, places), np.uint8), np.empty(places, _WORD), np.empty(places, _WORD))
        return _extract(*sides, *chunk, max_length, pair, found)

    counts = in_parallel(lambda chunk: fill(chunk, np.empty(0, OCCURRENCE)), chunks, threads)
    occurrences = np.empty(sum(counts), OCCURRENCE)
    in_parallel(
        lambda job: fill(*job), zip(chunks, np.split(occurrences, np.cumsum(counts[:-1])), strict=True), threads
    )
    return occurrences


@kernel
def _extract(
    source_offsets: Array,
    target_offsets: Array,
    links: Array,
    link_offsets: Array,
    first_row: int,
    end_row: int,
    max_length: int,
    pair: _Pair,
    found: Array,
) -> int:
    """Returns how many there are. With an empty `found` they are only counted."""
    count = 0
    for row in range(first_row, end_row):
        width, height = source_offsets[row + 1] - source_offsets[row], target_offsets[row + 1] - target_offsets[row]
        _lay_out(pair, width, height, links[link_offsets[row] : link_offsets[row + 1]])
        if len(found):
            _mark_blocks(pair, width, height)
        for top in range(1, height + 1):
            first, last = width + 2, -1
            for bottom in range(top, min(top + max_length, height + 1)):
                first, last = min(first, pair.targets[bottom].first), max(last, pair.targets[bottom].last)
                if not _is_block(pair, top, bottom, first, last):
                    continue
                leftmost, rightmost = _widest(pair, first, last, width)
                for left in range(max(leftmost, last - max_length + 1), first + 1):
                    for right in range(last, min(rightmost + 1, left + max_length)):
                        if len(found):
                            new = found[count]
                            new.source_start, new.source_length = source_offsets[row] + left - 1, right - left + 1
                            new.target_start, new.target_length = target_offsets[row] + top - 1, bottom - top + 1
                            new.links = _links_within(pair, top, bottom, left)
                            new.orientations = _orientations(pair, top, bottom, left, right)
                        count += 1
    return count


@inlined
def _lay_out(pair: _Pair, width: int, height: int, links: Array) -> None:
    for place in range(max(width, height) + 3):
        for word in (pair.sources[place], pair.targets[place]):
            word.first, word.last, word.links_before, word.pattern = len(pair.sources), -1, 0, 0
    for target in range(height + 2):
        for source in range(width + 2):
            pair.grid[target, source] = 0
    _link(pair, 0, 0)
    _link(pair, width + 1, height + 1)
    for link in range(len(links)):
        _link(pair, links[link, 0] + 1, links[link, 1] + 1)
    for link in range(len(links)):
        word = pair.targets[links[link, 1] + 1]
        word.pattern |= 1 << min(links[link, 0] + 1 - word.first, MAX_PHRASE_LENGTH)
    for place in range(max(width, height) + 2):
        pair.sources[place + 1].links_before += pair.sources[place].links_before
        pair.targets[place + 1].links_before += pair.targets[place].links_before


@inlined
def _link(pair: _Pair, source: int, target: int) -> None:
    pair.grid[target, source] = _LINK
    for word, other in ((pair.sources[source], target), (pair.targets[target], source)):
        word.first, word.last = min(word.first, other), max(word.last, other)
    pair.sources[source + 1].links_before += 1
    pair.targets[target + 1].links_before += 1


@inlined
def _is_block(pair: _Pair, top: int, bottom: int, first: int, last: int) -> bool:
    """Whether the source words from `first` to `last`, which have all these target words' links, have no others."""
    own = pair.targets[bottom + 1].links_before - pair.targets[top].links_before
    return own > 0 and own == pair.sources[last + 1].links_before - pair.sources[first].links_before


@inlined
def _widest(pair: _Pair, first: int, last: int, width: int) -> tuple[int, int]:
    """The span with the unlinked words around it."""
    while first > 0 and pair.sources[first - 1].last < 0:
        first -= 1
    while last < width and pair.sources[last + 1].last < 0:
        last += 1
    return first, last


@inlined
def _mark_blocks(pair: _Pair, width: int, height: int) -> None:
    """The corners of every phrase pair of any length."""
    for top in range(height + 2):
        first, last = width + 2, -1
        for bottom in range(top, height + 2):
            first, last = min(first, pair.targets[bottom].first), max(last, pair.targets[bottom].last)
            if _is_block(pair, top, bottom, first, last):
                leftmost, rightmost = _widest(pair, first, last, width)
                for left in range(leftmost, first + 1):
                    pair.grid[top, left] |= _TOP_LEFT
                    pair.grid[bottom, left] |= _BOTTOM_LEFT
                for right in range(last, rightmost + 1):
                    pair.grid[top, right] |= _TOP_RIGHT
                    pair.grid[bottom, right] |= _BOTTOM_RIGHT


@inlined
def _links_within(pair: _Pair, top: int, bottom: int, left: int) -> np.uint64:
    bits = np.uint64(0)
    for place in range(top, bottom + 1):
        word = pair.targets[place]
        if word.pattern:
            bits |= np.uint64(word.pattern) << np.uint64(word.first - left + MAX_PHRASE_LENGTH * (place - top))
    return bits


@inlined
def _orientations(pair: _Pair, top: int, bottom: int, left: int, right: int) -> int:
    """Word-based ones look at the links that touch the corners, and hierarchical ones at the blocks that do."""
    above, below = top - 1, bottom + 1
    top_left, top_right = pair.grid[above, left - 1], pair.grid[above, right + 1]
    bottom_left, bottom_right = pair.grid[below, left - 1], pair.grid[below, right + 1]
    while pair.targets[above].last < 0:
        above -= 1
    while pair.targets[below].last < 0:
        below += 1
    jump_in = RIGHT if pair.targets[above].first < left else LEFT
    jump_out = RIGHT if pair.targets[below].last > right else LEFT
    return (
        _one_of(top_left & _LINK, top_right & _LINK, jump_in) << 2 * PREVIOUS
        | _one_of(bottom_right & _LINK, bottom_left & _LINK, jump_out) << 2 * NEXT
        | _one_of(top_left & _BOTTOM_RIGHT, top_right & _BOTTOM_LEFT, jump_in) << 2 * PREVIOUS_BLOCK
        | _one_of(bottom_right & _TOP_LEFT, bottom_left & _TOP_RIGHT, jump_out) << 2 * NEXT_BLOCK
    )


@inlined
def _one_of(monotone: int, swapped: int, otherwise: int) -> int:
    if bool(monotone) == bool(swapped):
        return otherwise
    return MONOTONE if monotone else SWAP
