"""The coverage vector of a hypothesis, and the orientation of the next phrase towards what it has covered."""

import numpy as np

from dragoman.core.kernels import Array, hash_combine, inlined, lowest_bit, record
from dragoman.phrase.reordering import LEFT, MONOTONE, RIGHT, SWAP, orientation

MAX_DISTORTION = 62
"""The highest distortion limit, and the longest source phrase."""

# The coverage vector is `first_gap`, the first word that is not covered, and `window`, with a bit for each word from
# there on. The distortion limit keeps all its ones within 64 bits, however long the sentence is.
# `start` and `end` are the latest phrase's. That phrase, merged with all before it that it can be, is a block on the
# shift-reduce stack of Galley and Manning (2008). `below` is the hypothesis whose block is next on that stack, and
# `block_digest` is a hash of the whole stack.
HYPOTHESIS = record(
    score=np.float64,
    window=np.int64,
    block_digest=np.int64,
    signature=np.int64,
    future_cost=np.float32,
    option=np.int32,
    lm_state=np.int32,
    below=np.int32,
    last_arc=np.int32,
    first_gap=np.int16,
    start=np.int16,
    end=np.int16,
    block_start=np.int16,
    block_end=np.int16,
)
NOTHING_BELOW = -1


@inlined
def clear_coverage(hypothesis: np.record) -> None:
    """Make `hypothesis` one that covers no word."""
    hypothesis.first_gap = 0
    hypothesis.window = 0
    hypothesis.start = 0
    hypothesis.end = 0
    hypothesis.block_start = 0
    hypothesis.block_end = 0
    hypothesis.block_digest = 0
    hypothesis.below = NOTHING_BELOW


@inlined
def coverage_after(parent: np.record, start: int, end: int) -> tuple[int, int]:
    """Return the first gap and the window once `parent` has covered the span too."""
    window = int(parent.window) | ((1 << (end - start)) - 1) << (start - int(parent.first_gap))
    advance = lowest_bit(~window)
    return parent.first_gap + advance, window >> advance


@inlined
def extend_coverage(hypotheses: Array, parent: int, start: int, end: int, child: np.record) -> None:
    """Give `child` the coverage and the blocks of the hypothesis `parent`, extended by the span."""
    child.first_gap, child.window = coverage_after(hypotheses[parent], start, end)
    child.start = start
    child.end = end
    below = parent
    while below != NOTHING_BELOW and (hypotheses[below].block_end == start or hypotheses[below].block_start == end):
        start = min(start, hypotheses[below].block_start)
        end = max(end, hypotheses[below].block_end)
        below = hypotheses[below].below
    child.block_start = start
    child.block_end = end
    child.below = below
    digest_below = 0 if below == NOTHING_BELOW else hypotheses[below].block_digest
    child.block_digest = hash_combine(digest_below, int(start) << 16 | int(end))


@inlined
def orientations(parent: np.record, start: int, end: int) -> tuple[int, int, int]:
    """Return the span's orientation to the latest phrase, that to the latest block, and that of its own block.

    The block that the span will grow into is not known yet, so it counts as adjacent for as long as it could
    still become so.
    """
    if start >= parent.end:
        of_next_block = RIGHT if _is_covered(parent, parent.end) else MONOTONE
    else:
        of_next_block = LEFT if _is_covered(parent, parent.start - 1) else SWAP
    to_phrase = orientation(parent.start, parent.end, start, end)
    to_block = orientation(parent.block_start, parent.block_end, start, end)
    return to_phrase, to_block, of_next_block


@inlined
def _is_covered(hypothesis: np.record, position: int) -> bool:
    return position < hypothesis.first_gap or hypothesis.window >> (position - hypothesis.first_gap) & 1 != 0
