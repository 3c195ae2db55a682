"""Tuning a reranker on fixed n-best lists, with a cross-validated estimate of what it will gain on other text.

The weights climb the expected score from zero. MERT needs a good point to start from, which a pool of two systems'
candidates does not offer, and it overfits a few hundred sentences.
"""

from typing import NamedTuple

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.threads import parallel_map
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu
from dragoman.tuning.expected_bleu import argmax_per_list
from dragoman.tuning.metric import Score
from dragoman.tuning.risk import maximize_expected_score

_FOLDS = 5
_STEPS = 100
_LEARNING_RATE = 0.4
_L2_PENALTY = 4.0  # in BLEU times sentences
_BOOTSTRAP_RESAMPLES = 500


class FittedWeights(NamedTuple):
    """These are a reranker's weights, with the metric's counts that they get under cross-validation."""

    weights: Array
    counts: Array
    """[sentences, counts]: the counts of each sentence's 1-best under the weights that were fitted without it."""


def fit_weights(lists: NBest, threads: int = 1, metric: Score = bleu) -> FittedWeights:
    """Fit weights by five-fold cross-validation, and return their mean. There must be five sentences or more."""
    folds = np.arange(lists.sentence_count) % _FOLDS
    zeros = np.zeros(len(lists.values))

    def fit_without(fold: int) -> Array:
        rest = lists.take(np.flatnonzero(folds != fold))
        precision = _L2_PENALTY / rest.sentence_count
        return maximize_expected_score(
            rest, metric, zeros, zeros == 0, precision=precision, steps=_STEPS, learning_rate=_LEARNING_RATE
        )

    weights_by_fold = parallel_map(fit_without, range(_FOLDS), threads)
    held_out_counts = np.choose(folds[:, None], [one_best_counts(lists, weights) for weights in weights_by_fold])
    return FittedWeights(np.mean(weights_by_fold, axis=0), held_out_counts)


def one_best_counts(lists: NBest, weights: Array) -> Array:
    """Return the counts of each sentence's 1-best under `weights`."""
    return lists.counts[argmax_per_list(weights @ lists.values, lists.offsets)]


def bootstrap_win_rate(counts: Array, baseline: Array, metric: Score = bleu) -> float:
    """Return the share of paired bootstrap resamples (Koehn 2004) in which `counts` beat `baseline`."""
    uniform = np.full(len(counts), 1 / len(counts))
    resamples = np.random.default_rng(0).multinomial(len(counts), uniform, _BOOTSTRAP_RESAMPLES)
    return float(np.mean(metric(resamples @ counts) > metric(resamples @ baseline)))
