"""Minimum risk training of a few dense weights: gradient ascent on the score of the expected counts (Smith and Eisner
2006; Rosti et al. 2010). Its cost hardly grows with their number, and a smooth objective overfits less than MERT's.
"""

import numpy as np

from dragoman.core.kernels import Array
from dragoman.lattice.nbest import NBest
from dragoman.tuning.expected_bleu import expected_bleu, posteriors
from dragoman.tuning.metric import Score

_ADAM_BETAS = (0.8, 0.95)
_MIN_DEVIATION = 1e-6


def maximize_expected_score(
    lists: NBest, metric: Score, prior: Array, is_free: Array, *, precision: float, steps: int, learning_rate: float
) -> Array:
    """Return the weights whose softmax has the best expected counts, by Adam (Kingma and Ba 2015) from `prior`.

    A Gaussian with this `precision` holds them near the prior, in units of each feature's deviation within the lists.
    Weights that begin at zero find their own scale. Any others keep theirs, or they would only grow surer.
    """
    sizes = np.diff(lists.offsets)
    means = np.add.reduceat(lists.values, lists.offsets[:-1], axis=1, dtype=np.float64) / sizes
    values = lists.values - np.repeat(means, sizes, axis=1)  # [features, candidates]
    deviations = np.sqrt((values**2).mean(axis=1))
    is_free = is_free & (deviations > _MIN_DEVIATION)
    fixed_scores = prior[~is_free] @ values[~is_free]
    values = (values[is_free] / deviations[is_free, None]).astype(np.float32)
    counts = lists.counts.astype(np.float32)
    start = prior[is_free] * deviations[is_free]
    norm = np.linalg.norm(start)

    beta1, beta2 = _ADAM_BETAS
    weights = start
    first_moment, second_moment = np.zeros((2, len(values)))
    for step in range(1, steps + 1):
        scores = weights.astype(np.float32) @ values + fixed_scores
        expected_counts = (posteriors(scores, lists.offsets).astype(np.float32) @ counts).astype(np.float64)
        # A candidate's quality is what its counts add to the score, to first order.
        slopes = metric(expected_counts + np.eye(len(expected_counts))) - metric(expected_counts)
        _, score_gradient = expected_bleu(scores, counts @ slopes.astype(np.float32), lists.offsets)
        gradient = values @ score_gradient.astype(np.float32) - precision * (weights - start)
        if norm:
            gradient -= weights * (gradient @ weights) / norm**2
        first_moment = beta1 * first_moment + (1 - beta1) * gradient
        second_moment = beta2 * second_moment + (1 - beta2) * gradient**2
        update = first_moment / (1 - beta1**step) / (np.sqrt(second_moment / (1 - beta2**step)) + 1e-9)
        weights = weights + learning_rate * (1 - step / (steps + 1)) * update
        if norm:
            weights *= norm / np.linalg.norm(weights)
    tuned = prior.astype(np.float64)
    tuned[is_free] = weights / deviations[is_free]
    return tuned
