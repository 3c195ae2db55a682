"""What sparse reordering sees when a phrase is appended: its orientation, and the words that may explain that."""

import numpy as np

from dragoman.core.kernels import Array, digest_columns, inlined, kernel, mix
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, PAD
from dragoman.features.numbering import with_room
from dragoman.phrase.coverage import HYPOTHESIS, NOTHING_BELOW, cover, orientations
from dragoman.phrase.derivations import Derivations
from dragoman.phrase.features import Phrases
from dragoman.phrase.reordering import LEFT

ORIENTATIONS = 3
"""Monotone, swap and discontinuous, against the previous block."""
# A turn is a row of numbers. Each side has the first and the last word of the phrase, then those of the block.
SOURCE_WORDS, JUMPED_WORDS, TARGET_WORDS, DIGESTS, ORIENTATION, COLUMNS = 0, 4, 10, 14, 16, 17


class Turns:
    """The states of a batch of sentences. Zero is the one before any phrase."""

    def __init__(self, sources: Ragged) -> None:
        self._sources, self._count = sources, 1
        self._coverage, self._edges = np.zeros(1, HYPOTHESIS), np.full((1, 2), BOS, np.int32)
        self._coverage["below"] = NOTHING_BELOW

    def extend(self, states: Array, phrases: Phrases) -> tuple[Array, Array]:
        """The turns [phrases, COLUMNS], and the states after them."""
        first, self._count = self._count, self._count + len(phrases)
        self._coverage, self._edges = (with_room(own, self._count, first) for own in (self._coverage, self._edges))
        turns, firsts = np.zeros((len(phrases), COLUMNS), np.int32), self._sources.offsets[phrases.sentences]
        spans, words = (firsts, phrases.starts, phrases.ends), (phrases.words.values, phrases.words.offsets)
        _describe(self._sources.values, *spans, *words, states, self._coverage, self._edges, first, turns)
        return turns, np.arange(first, self._count)


def distinct_turns(found: Derivations) -> tuple[Array, Ragged]:
    """Those of `found`, and for each derivation which of them it takes. A sentence's derivations share most."""
    memory, states = Turns(found.sources), np.zeros(len(found.steps), np.int64)
    turns = np.empty((len(found.steps.values), COLUMNS), np.int32)
    for place, (going, phrases, _) in enumerate(found.walk()):
        turns[found.steps.offsets[going] + place], states[going] = memory.extend(states[going], phrases)
    digests = digest_columns(np.zeros(len(turns), np.int64), turns.T)
    _, firsts, numbers = np.unique(digests, return_index=True, return_inverse=True)
    return turns[firsts], Ragged(numbers.astype(np.int32), found.steps.offsets)


@kernel
def _describe(
    sources: Array,
    firsts: Array,
    starts: Array,
    ends: Array,
    words: Array,
    offsets: Array,
    states: Array,
    coverage: Array,
    edges: Array,
    first_state: int,
    turns: Array,
) -> None:
    """`edges` has the first and the last target word of each state's block."""
    for row in range(len(states)):
        source, target, turn = sources[firsts[row] :], words[offsets[row] : offsets[row + 1]], turns[row]
        state, start, end, made = states[row], int(starts[row]), int(ends[row]), first_state + row
        block_start, block_end = int(coverage[state].block_start), int(coverage[state].block_end)
        turn[ORIENTATION] = min(orientations(coverage[state], start, end)[1], LEFT)
        turn[SOURCE_WORDS], turn[SOURCE_WORDS + 1] = source[start], source[end - 1]
        turn[SOURCE_WORDS + 2] = source[block_start] if state else BOS
        turn[SOURCE_WORDS + 3] = source[block_end - 1] if state else BOS
        jumped = source[block_end:start] if start >= block_end else source[end:block_start]
        for at in range(TARGET_WORDS - JUMPED_WORDS):
            turn[JUMPED_WORDS + at] = jumped[at] if at < len(jumped) else PAD
        turn[TARGET_WORDS], turn[TARGET_WORDS + 1] = target[0], target[-1]
        turn[TARGET_WORDS + 2], turn[TARGET_WORDS + 3] = edges[state, 0], edges[state, 1]
        turn[DIGESTS], turn[DIGESTS + 1] = _digest(source[start:end]), _digest(target)

        cover(coverage, state, start, end, coverage[made])
        edges[made, 0], edges[made, 1] = turn[TARGET_WORDS], turn[TARGET_WORDS + 1]
        while state and state != coverage[made].below:  # the blocks that the phrase has merged with
            edges[made, 0], state = edges[state, 0], coverage[state].below


@inlined
def _digest(words: Array) -> int:
    digest = np.int64(0)
    for word in words:
        digest = mix(digest, word)
    return int(digest & 0x7FFFFFFF)
