"""Sparse reordering (Auli et al. 2014): a linear model of each orientation, over millions of hashed indicators."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from dragoman.core.arrays import require_dtype_and_shape
from dragoman.core.kernels import Array, hash_capacity, hash_combine, inlined, kernel
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import PAD, UNK
from dragoman.features.orientations import (
    DIGESTS,
    JUMPED_WORDS,
    NUM_ORIENTATIONS,
    ORIENTATION,
    TARGET_WORDS,
    ReorderingStates,
)
from dragoman.features.word_classes import induce_classes
from dragoman.phrase.features import Extended, Phrases

_CLUSTERING_SIZES = (20, 50, 80)  # word classes
_PHRASE_INDICATORS = 3  # the source phrase, the target phrase and the pair
_MAX_INDICATORS = DIGESTS * (1 + len(_CLUSTERING_SIZES)) + _PHRASE_INDICATORS  # of one context
_ROWS_PER_CORPUS_WORD = 2
_MAX_ROWS = 2**22
_INITIAL_ACCUMULATOR = 1.0  # AdaGrad would otherwise take a full step on the faintest evidence


@dataclass(frozen=True, eq=False)
class SparseReordering:
    """A `PhraseFeature` that shows the sparse model to the decoder as one dense value for each orientation."""

    classes: Array
    """The class of each word: [source and target, words, clusterings]."""
    weights: Array
    """The weights of the hashed indicators: [a power of two, orientations]."""
    width = NUM_ORIENTATIONS

    @classmethod
    def untrained(cls, sources: Ragged, targets: Ragged, vocabulary_size: int) -> Self:
        """Return a model with the word classes of this corpus, and weights of zero."""
        classes = [
            [induce_classes(side, vocabulary_size, num_classes) for num_classes in _CLUSTERING_SIZES]
            for side in (sources, targets)
        ]
        rows = min(hash_capacity(_ROWS_PER_CORPUS_WORD * len(sources.values)), _MAX_ROWS)
        return cls(np.array(classes).transpose(0, 2, 1).copy(), np.zeros((rows, NUM_ORIENTATIONS), np.float32))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], vocabulary_size: int) -> Self:
        """Return the model that is stored in `arrays`, after checking them."""
        model = cls(arrays["classes"], arrays["weights"])
        power_of_two = 1 << (len(model.weights) - 1).bit_length()
        require_dtype_and_shape(model.classes, np.int32, 2, vocabulary_size, len(_CLUSTERING_SIZES))
        require_dtype_and_shape(model.weights, np.float32, power_of_two, NUM_ORIENTATIONS)
        return model

    def start(self, sources: Ragged) -> tuple[ReorderingStates, Array]:
        return ReorderingStates(sources), np.zeros(len(sources), np.int64)

    def estimate(self, memory: ReorderingStates, phrases: Phrases) -> Array:
        return np.zeros((len(phrases), NUM_ORIENTATIONS))

    def extend(self, memory: ReorderingStates, states: Array, phrases: Phrases, closing: Array) -> Extended:
        contexts, states = memory.extend(states, phrases)
        one_hot = np.eye(NUM_ORIENTATIONS)[contexts[:, ORIENTATION]]
        return Extended(one_hot * self.score(contexts)[:, None], states, np.zeros_like(states))

    def score(self, contexts: Array) -> Array:
        """Return the score of each reordering context, for the orientation that it has."""
        scores = np.zeros(len(contexts))
        _score(contexts, self.classes, self.weights, np.empty(_MAX_INDICATORS, np.int64), scores)
        return scores

    def adagrad_step(self, contexts: Array, gradients: Array, learning_rate: float, accumulators: Array) -> None:
        """Ascend the objective, given its gradient for each context's score. `accumulators` begin as zeros."""
        rows = np.empty(_MAX_INDICATORS, np.int64)
        _adagrad_step(contexts, self.classes, self.weights, rows, gradients, learning_rate, accumulators)


@inlined
def _hash_indicators(context: Array, classes: Array, mask: int, rows: Array) -> int:
    """Fill in the `rows` of the weights whose indicators fire for a context, and return how many there are."""
    source_digest = int(context[DIGESTS])
    target_digest = int(context[DIGESTS + 1])
    rows[0] = hash_combine(-1, source_digest) & mask
    rows[1] = hash_combine(-1, ~target_digest) & mask
    rows[2] = hash_combine(source_digest << 32, target_digest) & mask
    count = _PHRASE_INDICATORS
    for column in range(DIGESTS):
        if context[column] != PAD:
            word = context[column] if context[column] < classes.shape[1] else UNK
            # The jumped words are a bag, so they share one template.
            template = (JUMPED_WORDS if JUMPED_WORDS <= column < TARGET_WORDS else column) << 40
            rows[count] = hash_combine(template, word) & mask
            for clustering in range(classes.shape[2]):
                word_class = classes[int(column >= TARGET_WORDS), word, clustering]
                rows[count + 1 + clustering] = hash_combine(template | (clustering + 1) << 32, word_class) & mask
            count += 1 + classes.shape[2]
    return count


@kernel
def _score(contexts: Array, classes: Array, weights: Array, rows: Array, scores: Array) -> None:
    for i in range(len(contexts)):
        count = _hash_indicators(contexts[i], classes, len(weights) - 1, rows)
        for row in rows[:count]:
            scores[i] += weights[row, contexts[i, ORIENTATION]]


@kernel
def _adagrad_step(
    contexts: Array, classes: Array, weights: Array, rows: Array, gradients: Array, rate: float, accumulators: Array
) -> None:
    for i in range(len(contexts)):
        orientation = contexts[i, ORIENTATION]
        gradient = gradients[i]
        count = _hash_indicators(contexts[i], classes, len(weights) - 1, rows)
        for row in rows[:count]:
            accumulators[row, orientation] += gradient * gradient
            scale = np.sqrt(_INITIAL_ACCUMULATOR + accumulators[row, orientation])
            weights[row, orientation] += rate * gradient / scale
