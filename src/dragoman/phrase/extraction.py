"""Phrase extraction (Koehn et al. 2003): every phrase pair that is consistent with the word alignment.

In the alignment matrix, source words run from left to right and target words from top to bottom.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dragoman.core.kernels import Array, inlined, kernel, record
from dragoman.core.threads import parallel_map
from dragoman.phrase.lexicon import AlignedCorpus
from dragoman.phrase.reordering import LEFT, MONOTONE, NEXT, NEXT_BLOCK, PREVIOUS, PREVIOUS_BLOCK, RIGHT, SWAP

MAX_PHRASE_LENGTH = 8
"""The longest phrase for which a pair's links fit in 64 bits."""

# Starts count through all the tokens of a side. `links` has the bit 8 × target position + source position for each
# link. `orientations` has two bits for each kind of neighbour.
OCCURRENCE = record(
    links=np.uint64,
    source_start=np.int32,
    target_start=np.int32,
    source_length=np.uint8,
    target_length=np.uint8,
    orientations=np.uint8,
)

# The first and the last position that a word is linked to, the number of links of all the words before it, and a bit
# for each of its own links, counted from the first.
_WORD = record(first=np.int32, last=np.int32, links_before=np.int32, link_bits=np.int64)
# The flags of a cell of the matrix: a link, and each corner of a block that it is.
_LINK, _TOP_LEFT, _TOP_RIGHT, _BOTTOM_LEFT, _BOTTOM_RIGHT = (1 << bit for bit in range(5))
_PAIRS_PER_JOB = 2000


class _Alignment(NamedTuple):
    """The word alignment of a sentence pair. Each side has a boundary word at each end, linked to its counterpart."""

    matrix: Array
    """The flags of each cell, as [target position, source position]."""
    sources: Array
    targets: Array
    """A _WORD for each position."""


def extract_phrase_pairs(
    corpus: AlignedCorpus, max_length: int, threads: int, length_bits: Array | None = None
) -> Array:
    """Return an OCCURRENCE for each consistent phrase pair, in the order of the corpus.

    With the `length_bits` of a `SpanSample`, only its source spans count.
    """
    if length_bits is None:
        length_bits = np.full(len(corpus.sources.values), 0xFF, np.uint8)
    positions = int(max(side.lengths.max() for side in corpus.sides)) + 3
    chunks = list(pairwise([*range(0, len(corpus.links), _PAIRS_PER_JOB), len(corpus.links)]))
    arrays = corpus.sources.offsets, corpus.targets.offsets, corpus.links.values.astype(np.int16), corpus.links.offsets

    def extract_chunk(chunk: tuple[int, int], output: Array) -> int:
        matrix = np.empty((positions, positions), np.uint8)
        alignment = _Alignment(matrix, np.empty(positions, _WORD), np.empty(positions, _WORD))
        return _extract(*arrays, *chunk, max_length, length_bits, alignment, output)

    # A kernel cannot allocate, so a first pass counts the occurrences.
    counts = parallel_map(lambda chunk: extract_chunk(chunk, np.empty(0, OCCURRENCE)), chunks, threads)
    occurrences = np.empty(sum(counts), OCCURRENCE)
    outputs = np.split(occurrences, np.cumsum(counts[:-1]))
    parallel_map(lambda job: extract_chunk(*job), zip(chunks, outputs, strict=True), threads)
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
    length_bits: Array,
    alignment: _Alignment,
    output: Array,
) -> int:
    """Write the phrase pairs of some sentence pairs to `output`, unless it is empty, and return how many there are."""
    count = 0
    for row in range(first_row, end_row):
        source_length = source_offsets[row + 1] - source_offsets[row]
        target_length = target_offsets[row + 1] - target_offsets[row]
        _load_links(alignment, source_length, target_length, links[link_offsets[row] : link_offsets[row + 1]])
        if len(output):
            _mark_block_corners(alignment, source_length, target_length)
        for top in range(1, target_length + 1):
            first = source_length + 2
            last = -1
            for bottom in range(top, min(top + max_length, target_length + 1)):
                first = min(first, alignment.targets[bottom].first)
                last = max(last, alignment.targets[bottom].last)
                if not _is_consistent(alignment, top, bottom, first, last):
                    continue
                leftmost, rightmost = _extend_over_unaligned(alignment, first, last, source_length)
                for left in range(max(leftmost, last - max_length + 1), first + 1):
                    for right in range(last, min(rightmost + 1, left + max_length)):
                        if not length_bits[source_offsets[row] + left - 1] >> right - left & 1:
                            continue
                        if len(output):
                            occurrence = output[count]
                            occurrence.source_start = source_offsets[row] + left - 1
                            occurrence.source_length = right - left + 1
                            occurrence.target_start = target_offsets[row] + top - 1
                            occurrence.target_length = bottom - top + 1
                            occurrence.links = _link_pattern(alignment, top, bottom, left)
                            occurrence.orientations = _orientation_code(alignment, top, bottom, left, right)
                        count += 1
    return count


@inlined
def _load_links(alignment: _Alignment, source_length: int, target_length: int, links: Array) -> None:
    """Reset `alignment` to the `links` of one sentence pair."""
    for position in range(max(source_length, target_length) + 3):
        for word in (alignment.sources[position], alignment.targets[position]):
            word.first = len(alignment.sources)
            word.last = -1
            word.links_before = 0
            word.link_bits = 0
    for target in range(target_length + 2):
        for source in range(source_length + 2):
            alignment.matrix[target, source] = 0
    _add_link(alignment, 0, 0)
    _add_link(alignment, source_length + 1, target_length + 1)
    for link in range(len(links)):
        _add_link(alignment, links[link, 0] + 1, links[link, 1] + 1)
    for link in range(len(links)):
        word = alignment.targets[links[link, 1] + 1]
        word.link_bits |= 1 << min(links[link, 0] + 1 - word.first, MAX_PHRASE_LENGTH)
    for position in range(max(source_length, target_length) + 2):
        alignment.sources[position + 1].links_before += alignment.sources[position].links_before
        alignment.targets[position + 1].links_before += alignment.targets[position].links_before


@inlined
def _add_link(alignment: _Alignment, source: int, target: int) -> None:
    alignment.matrix[target, source] = _LINK
    for word, linked in ((alignment.sources[source], target), (alignment.targets[target], source)):
        word.first = min(word.first, linked)
        word.last = max(word.last, linked)
    alignment.sources[source + 1].links_before += 1
    alignment.targets[target + 1].links_before += 1


@inlined
def _is_consistent(alignment: _Alignment, top: int, bottom: int, first: int, last: int) -> bool:
    """Return whether the source words `first` to `last`, which have all these target words' links, have no others."""
    links = alignment.targets[bottom + 1].links_before - alignment.targets[top].links_before
    return links > 0 and links == alignment.sources[last + 1].links_before - alignment.sources[first].links_before


@inlined
def _extend_over_unaligned(alignment: _Alignment, first: int, last: int, source_length: int) -> tuple[int, int]:
    """Return a source span widened by the unaligned words around it."""
    while first > 0 and alignment.sources[first - 1].last < 0:
        first -= 1
    while last < source_length and alignment.sources[last + 1].last < 0:
        last += 1
    return first, last


@inlined
def _mark_block_corners(alignment: _Alignment, source_length: int, target_length: int) -> None:
    """Flag the corners of every consistent phrase pair of any length, for hierarchical orientations."""
    for top in range(target_length + 2):
        first = source_length + 2
        last = -1
        for bottom in range(top, target_length + 2):
            first = min(first, alignment.targets[bottom].first)
            last = max(last, alignment.targets[bottom].last)
            if _is_consistent(alignment, top, bottom, first, last):
                leftmost, rightmost = _extend_over_unaligned(alignment, first, last, source_length)
                for left in range(leftmost, first + 1):
                    alignment.matrix[top, left] |= _TOP_LEFT
                    alignment.matrix[bottom, left] |= _BOTTOM_LEFT
                for right in range(last, rightmost + 1):
                    alignment.matrix[top, right] |= _TOP_RIGHT
                    alignment.matrix[bottom, right] |= _BOTTOM_RIGHT


@inlined
def _link_pattern(alignment: _Alignment, top: int, bottom: int, left: int) -> np.uint64:
    """Return the links within a phrase pair, packed as in an OCCURRENCE."""
    bits = np.uint64(0)
    for position in range(top, bottom + 1):
        word = alignment.targets[position]
        if word.link_bits:
            bits |= np.uint64(word.link_bits) << np.uint64(word.first - left + MAX_PHRASE_LENGTH * (position - top))
    return bits


@inlined
def _orientation_code(alignment: _Alignment, top: int, bottom: int, left: int, right: int) -> int:
    """Return the four orientations of a phrase pair, packed as in an OCCURRENCE.

    Word-based ones look at the links that touch its corners, and hierarchical ones at the blocks that do.
    """
    above = top - 1
    below = bottom + 1
    top_left = alignment.matrix[above, left - 1]
    top_right = alignment.matrix[above, right + 1]
    bottom_left = alignment.matrix[below, left - 1]
    bottom_right = alignment.matrix[below, right + 1]
    while alignment.targets[above].last < 0:
        above -= 1
    while alignment.targets[below].last < 0:
        below += 1
    jump_in = RIGHT if alignment.targets[above].first < left else LEFT
    jump_out = RIGHT if alignment.targets[below].last > right else LEFT
    return (
        _classify(top_left & _LINK, top_right & _LINK, jump_in) << 2 * PREVIOUS
        | _classify(bottom_right & _LINK, bottom_left & _LINK, jump_out) << 2 * NEXT
        | _classify(top_left & _BOTTOM_RIGHT, top_right & _BOTTOM_LEFT, jump_in) << 2 * PREVIOUS_BLOCK
        | _classify(bottom_right & _TOP_LEFT, bottom_left & _TOP_RIGHT, jump_out) << 2 * NEXT_BLOCK
    )


@inlined
def _classify(is_monotone: int, is_swap: int, discontinuous: int) -> int:
    """Return the orientation that has the only evidence, or else `discontinuous`."""
    if bool(is_monotone) == bool(is_swap):
        return discontinuous
    return MONOTONE if is_monotone else SWAP
