"""What a partial translation has covered of its source, and how the next phrase stands to that."""

import numpy as np

from dragoman.core.kernels import Array, inlined, lowest_bit, mix, record
from dragoman.phrase.reordering import LEFT, MONOTONE, RIGHT, SWAP, orientation

MAX_JUMP = 62
"""The most that a distortion limit can be, and the longest source phrase."""

# The words before `gap` are covered and that one is not. `window` has a bit for each word from there on, and the
# distortion limit keeps all its ones within 64 bits, however long the sentence is. `start` and `end` are the latest
# phrase's. That phrase, merged with all before it that it can be, is a block (Galley and Manning 2008). `below` is
# the hypothesis whose block comes before that one, and `blocks` is a digest of them all.
HYPOTHESIS = record(
    score=np.float64,
    window=np.int64,
    blocks=np.int64,
    signature=np.int64,
    future=np.float32,
    option=np.int32,
    context=np.int32,
    below=np.int32,
    last_arc=np.int32,
    gap=np.int16,
    start=np.int16,
    end=np.int16,
    block_start=np.int16,
    block_end=np.int16,
)
NOTHING_BELOW = -1


@inlined
def cover_nothing(empty: np.record) -> None:
    empty.window = empty.blocks = empty.gap = empty.start = empty.end = empty.block_start = empty.block_end = 0
    empty.below = NOTHING_BELOW


@inlined
def covering(parent: np.record, start: int, end: int) -> tuple[int, int]:
    """The gap and the window after a further phrase."""
    window = int(parent.window) | ((1 << (end - start)) - 1) << (start - int(parent.gap))
    closed = lowest_bit(~window)
    return parent.gap + closed, window >> closed


@inlined
def cover(hypotheses: Array, parent: int, start: int, end: int, child: np.record) -> None:
    child.gap, child.window = covering(hypotheses[parent], start, end)
    child.start, child.end, below = start, end, parent
    while below != NOTHING_BELOW and (hypotheses[below].block_end == start or hypotheses[below].block_start == end):
        start, end = min(start, hypotheses[below].block_start), max(end, hypotheses[below].block_end)
        below = hypotheses[below].below
    child.block_start, child.block_end, child.below = start, end, below
    child.blocks = mix(0 if below == NOTHING_BELOW else hypotheses[below].blocks, int(start) << 16 | int(end))


@inlined
def orientations(parent: np.record, start: int, end: int) -> tuple[int, int, int]:
    """Of a further phrase: to the latest one; to the latest block; and of the block that it may grow into.

    That last is not known yet, so it counts as adjacent for as long as it could still become so.
    """
    if start >= parent.end:
        growing = RIGHT if _is_covered(parent, parent.end) else MONOTONE
    else:
        growing = LEFT if _is_covered(parent, parent.start - 1) else SWAP
    to_phrase = orientation(parent.start, parent.end, start, end)
    return to_phrase, orientation(parent.block_start, parent.block_end, start, end), growing


@inlined
def _is_covered(hypothesis: np.record, place: int) -> bool:
    return place < hypothesis.gap or hypothesis.window >> (place - hypothesis.gap) & 1 != 0
