"""Expected BLEU: a smooth stand-in for BLEU, by which millions of weights can be trained (Auli and Gao 2014)."""

import numpy as np

from dragoman.core.kernels import Array


def expected_bleu(scores: Array, qualities: Array, offsets: Array, sharpness: float = 1.0) -> tuple[Array, Array]:
    """Return the expected BLEU of each n-best list, and its gradient with respect to each candidate's score.

    A list's candidates begin at its offset. Their probabilities are the softmax of `sharpness` times `scores`,
    and `qualities` is the sentence BLEU of each.
    """
    probabilities = posteriors(sharpness * scores, offsets)
    expected = np.add.reduceat(probabilities * qualities, offsets[:-1])
    return expected, sharpness * probabilities * (qualities - np.repeat(expected, np.diff(offsets)))


def oracle_log_likelihood(
    scores: Array, qualities: Array, offsets: Array, sharpness: float = 1.0
) -> tuple[Array, Array]:
    """Return the log-probability of each list's oracle, the candidate with the best BLEU, and its gradient.

    The arguments are those of `expected_bleu`.
    """
    probabilities = posteriors(sharpness * scores, offsets)
    oracles = argmax_per_list(qualities, offsets)
    gradient = -probabilities
    gradient[oracles] += 1
    return np.log(np.maximum(probabilities[oracles], np.finfo(float).tiny)), sharpness * gradient


def posteriors(scores: Array, offsets: Array) -> Array:
    """Return the softmax of `scores` within each n-best list."""
    starts = offsets[:-1]
    sizes = np.diff(offsets)
    weights = np.exp(scores.astype(np.float64) - np.repeat(np.maximum.reduceat(scores, starts), sizes))
    return weights / np.repeat(np.add.reduceat(weights, starts), sizes)


def argmax_per_list(values: Array, offsets: Array) -> Array:
    """Return the index of the highest of `values` in each n-best list, and of equals the first."""
    maxima = np.maximum.reduceat(values, offsets[:-1])
    best = np.flatnonzero(values == np.repeat(maxima, np.diff(offsets)))
    return best[np.searchsorted(best, offsets[:-1])]
