"""Tuning a reranker on fixed n-best lists, with a cross-validated estimate of what it will gain on other text.

The weights climb expected BLEU from zero. MERT needs a good point to start from, which a pool of two systems'
candidates does not offer, and it overfits a few hundred sentences.
"""

from typing import NamedTuple

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.threads import parallel_map
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu
from dragoman.tuning.expected_bleu import argmax_per_list, expected_bleu, posteriors

_FOLDS = 5
_STEPS = 100
_LEARNING_RATE = 0.4
_ADAM_BETAS = (0.8, 0.95)
_L2_PENALTY = 4.0  # in BLEU times sentences
_BOOTSTRAP_RESAMPLES = 500


class FittedWeights(NamedTuple):
    """These are a reranker's weights, with the BLEU counts that they get under cross-validation."""

    weights: Array
    counts: Array
    """[sentences, counts]: the counts of each sentence's 1-best under the weights that were fitted without it."""


def fit_weights(lists: NBest, threads: int = 1) -> FittedWeights:
    """Fit weights by five-fold cross-validation, and return their mean. There must be five sentences or more."""
    folds = np.arange(lists.sentence_count) % _FOLDS
    weights_by_fold = parallel_map(
        lambda fold: _maximize_expected_bleu(lists.take(np.flatnonzero(folds != fold))), range(_FOLDS), threads
    )
    held_out_counts = np.choose(folds[:, None], [one_best_counts(lists, weights) for weights in weights_by_fold])
    return FittedWeights(np.mean(weights_by_fold, axis=0), held_out_counts)


def _maximize_expected_bleu(lists: NBest) -> Array:
    """Return weights that maximise the corpus BLEU of the expected counts, by Adam (Kingma and Ba 2015).

    A candidate's quality is what its counts add to that BLEU, to first order.
    """
    sizes = np.diff(lists.offsets)
    values = lists.values.astype(np.float64)
    values -= np.repeat(np.add.reduceat(values, lists.offsets[:-1], axis=1) / sizes, sizes, axis=1)
    deviations = np.sqrt((values**2).mean(axis=1))  # once standardised, weights of like size have like effect
    deviations[deviations < 1e-6] = np.inf
    values = values / deviations[:, None]
    counts = lists.counts.astype(np.float64)

    beta1, beta2 = _ADAM_BETAS
    weights, first_moment, second_moment = np.zeros((3, len(values)))
    for step in range(1, _STEPS + 1):
        scores = weights @ values
        expected_counts = posteriors(scores, lists.offsets) @ counts
        qualities = counts @ (bleu(expected_counts + np.eye(len(expected_counts))) - bleu(expected_counts))
        _, score_gradient = expected_bleu(scores, qualities, lists.offsets)
        gradient = values @ score_gradient - _L2_PENALTY / lists.sentence_count * weights
        first_moment = beta1 * first_moment + (1 - beta1) * gradient
        second_moment = beta2 * second_moment + (1 - beta2) * gradient**2
        update = first_moment / (1 - beta1**step) / (np.sqrt(second_moment / (1 - beta2**step)) + 1e-9)
        weights = weights + _LEARNING_RATE * (1 - step / (_STEPS + 1)) * update
    return weights / deviations


def one_best_counts(lists: NBest, weights: Array) -> Array:
    """Return the BLEU counts of each sentence's 1-best under `weights`."""
    return lists.counts[argmax_per_list(weights @ lists.values, lists.offsets)]


def bootstrap_win_rate(counts: Array, baseline: Array) -> float:
    """Return the share of paired bootstrap resamples (Koehn 2004) in which `counts` beat `baseline` in BLEU."""
    uniform = np.full(len(counts), 1 / len(counts))
    resamples = np.random.default_rng(0).multinomial(len(counts), uniform, _BOOTSTRAP_RESAMPLES)
    return float(np.mean(bleu(resamples @ counts) > bleu(resamples @ baseline)))
