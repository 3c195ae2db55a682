"""The reordering context of an appended phrase: its orientation, and the words that may explain that.

Orientations are hierarchical (Galley and Manning 2008): they are against the previous block, which is the longest
run of the latest phrases that covers a contiguous span of the source.
"""

import numpy as np

from dragoman.core.kernels import Array, hash_combine, hash_rows, inlined, kernel
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, PAD
from dragoman.features.key_index import ensure_capacity
from dragoman.phrase.coverage import HYPOTHESIS, NOTHING_BELOW, extend_coverage, orientations
from dragoman.phrase.derivations import Derivations
from dragoman.phrase.features import Phrases
from dragoman.phrase.reordering import LEFT

NUM_ORIENTATIONS = 3
"""The number of orientations: monotone, swap and discontinuous."""

# A context is a row of integers. These are the columns where its parts begin.
SOURCE_WORDS = 0  # the first and the last word of the phrase, then those of the previous block
JUMPED_WORDS = 4  # the first of the source words between the two, filled up with PAD
TARGET_WORDS = 10  # laid out as the source words are
DIGESTS = 14  # of the source phrase and of the target phrase
ORIENTATION = 16
_CONTEXT_WIDTH = 17


class ReorderingStates:
    """The reordering states of the hypotheses of a batch of sentences. State 0 is the one before any phrase."""

    def __init__(self, sources: Ragged) -> None:
        self._sources = sources
        self._count = 1
        self._coverage = np.zeros(1, HYPOTHESIS)
        self._coverage["below"] = NOTHING_BELOW
        self._block_edges = np.full((1, 2), BOS, np.int32)  # the first and the last target word of each state's block

    def extend(self, states: Array, phrases: Phrases) -> tuple[Array, Array]:
        """Append each phrase to its state. Return the contexts [phrases, columns] and the new states."""
        first_state = self._count
        self._count += len(phrases)
        self._coverage = ensure_capacity(self._coverage, self._count, first_state)
        self._block_edges = ensure_capacity(self._block_edges, self._count, first_state)
        contexts = np.zeros((len(phrases), _CONTEXT_WIDTH), np.int32)
        _fill_contexts(
            self._sources.values,
            self._sources.offsets[phrases.sentences],
            phrases.starts,
            phrases.ends,
            phrases.words.values,
            phrases.words.offsets,
            states,
            self._coverage,
            self._block_edges,
            first_state,
            contexts,
        )
        return contexts, np.arange(first_state, self._count)


def distinct_contexts(derivations: Derivations) -> tuple[Array, Ragged]:
    """Return the distinct reordering contexts of `derivations`, and for each derivation the ids of its own.

    The derivations of one sentence share most of their contexts.
    """
    memory = ReorderingStates(derivations.sources)
    steps = derivations.steps
    states = np.zeros(len(steps), np.int64)
    contexts = np.empty((len(steps.values), _CONTEXT_WIDTH), np.int32)
    for step, (active, phrases, _) in enumerate(derivations.iter_steps()):
        contexts[steps.offsets[active] + step], states[active] = memory.extend(states[active], phrases)
    digests = hash_rows(np.zeros(len(contexts), np.int64), contexts.T)
    _, first_rows, context_ids = np.unique(digests, return_index=True, return_inverse=True)
    return contexts[first_rows], Ragged(context_ids.astype(np.int32), steps.offsets)


@kernel
def _fill_contexts(
    source_words: Array,
    sentence_starts: Array,
    starts: Array,
    ends: Array,
    target_words: Array,
    target_offsets: Array,
    states: Array,
    coverage: Array,
    block_edges: Array,
    first_state: int,
    contexts: Array,
) -> None:
    """Write each phrase's context, and its new state from `first_state` on."""
    for row in range(len(states)):
        source = source_words[sentence_starts[row] :]
        target = target_words[target_offsets[row] : target_offsets[row + 1]]
        context = contexts[row]
        state = states[row]
        start = int(starts[row])
        end = int(ends[row])
        block_start = int(coverage[state].block_start)
        block_end = int(coverage[state].block_end)

        context[ORIENTATION] = min(orientations(coverage[state], start, end)[1], LEFT)
        context[SOURCE_WORDS] = source[start]
        context[SOURCE_WORDS + 1] = source[end - 1]
        context[SOURCE_WORDS + 2] = source[block_start] if state else BOS
        context[SOURCE_WORDS + 3] = source[block_end - 1] if state else BOS
        jumped = source[block_end:start] if start >= block_end else source[end:block_start]
        for i in range(TARGET_WORDS - JUMPED_WORDS):
            context[JUMPED_WORDS + i] = jumped[i] if i < len(jumped) else PAD
        context[TARGET_WORDS] = target[0] if len(target) else PAD
        context[TARGET_WORDS + 1] = target[-1] if len(target) else PAD
        context[TARGET_WORDS + 2] = block_edges[state, 0]
        context[TARGET_WORDS + 3] = block_edges[state, 1]
        context[DIGESTS] = _digest(source[start:end])
        context[DIGESTS + 1] = _digest(target)

        new_state = first_state + row
        extend_coverage(coverage, state, start, end, coverage[new_state])
        block_edges[new_state, 0] = context[TARGET_WORDS]
        block_edges[new_state, 1] = context[TARGET_WORDS + 1]
        while state and state != coverage[new_state].below:  # the blocks that the phrase has merged with
            block_edges[new_state, 0] = block_edges[state, 0]
            state = coverage[state].below


@inlined
def _digest(words: Array) -> int:
    digest = np.int64(0)
    for word in words:
        digest = hash_combine(digest, word)
    return int(digest & 0x7FFFFFFF)
