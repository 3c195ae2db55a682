"""Word clustering by the predictive exchange algorithm (Uszkoreit and Brants 2008)."""

import numpy as np

from dragoman.core.kernels import Array, inlined, kernel
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import EOS

_ITERATIONS = 6


def induce_classes(texts: Ragged, vocabulary_size: int, num_classes: int) -> Array:
    """Return the class of each word, from 0, such that a word best predicts the class of the next.

    A word that `texts` lack has the class `num_classes`.
    """
    words = texts.to_stream(EOS).astype(np.int64)
    bigrams, bigram_counts = np.unique(words * vocabulary_size + np.roll(words, 1), return_counts=True)
    successors, predecessors = np.divmod(bigrams, vocabulary_size)
    bigram_offsets = np.searchsorted(successors, np.arange(vocabulary_size + 1))
    word_counts = np.bincount(words, minlength=vocabulary_size)
    by_frequency = np.argsort(-word_counts, kind="stable")[: np.count_nonzero(word_counts)]
    classes = np.full(vocabulary_size, num_classes, np.int32)
    classes[by_frequency] = np.arange(len(by_frequency)) % num_classes
    # How often each word stands before each class. The last row has each class's total.
    class_counts = np.zeros((vocabulary_size + 1, num_classes), np.int32)
    np.add.at(class_counts, (predecessors, classes[successors]), bigram_counts)
    class_counts[-1] = class_counts.sum(axis=0)
    n = np.arange(len(words) + 1.0)
    n_log_n = n * np.log(np.maximum(n, 1))
    gains = np.empty(num_classes)
    for _ in range(_ITERATIONS):
        _exchange(
            by_frequency,
            bigram_offsets,
            predecessors,
            bigram_counts,
            word_counts,
            n_log_n,
            gains,
            classes,
            class_counts,
        )
    return classes


@kernel
def _exchange(
    words: Array,
    bigram_offsets: Array,
    predecessors: Array,
    bigram_counts: Array,
    word_counts: Array,
    n_log_n: Array,
    gains: Array,
    classes: Array,
    class_counts: Array,
) -> None:
    """Move each of `words` in turn to the class c where the text's log-likelihood is highest.

    Up to a constant, that is the sum of N(v, c) log N(v, c) over the preceding words v, less that of N(c) log N(c).
    """
    for word in words:
        bigrams = slice(bigram_offsets[word], bigram_offsets[word + 1])
        _update_counts(predecessors[bigrams], bigram_counts[bigrams], classes[word], -1, class_counts)
        for c in range(len(gains)):
            gains[c] = n_log_n[class_counts[-1, c]] - n_log_n[class_counts[-1, c] + word_counts[word]]
        for bigram in range(bigram_offsets[word], bigram_offsets[word + 1]):
            v = predecessors[bigram]
            for c in range(len(gains)):
                gains[c] += n_log_n[class_counts[v, c] + bigram_counts[bigram]] - n_log_n[class_counts[v, c]]
        for c in range(len(gains)):
            if gains[c] > gains[classes[word]]:
                classes[word] = c
        _update_counts(predecessors[bigrams], bigram_counts[bigrams], classes[word], 1, class_counts)


@inlined
def _update_counts(predecessors: Array, bigram_counts: Array, word_class: int, sign: int, class_counts: Array) -> None:
    """Add a word's bigrams to the counts of `word_class`, or with a `sign` of -1 remove them."""
    for i in range(len(predecessors)):
        class_counts[predecessors[i], word_class] += sign * bigram_counts[i]
        class_counts[-1, word_class] += sign * bigram_counts[i]
