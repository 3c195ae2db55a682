"""Fitting the weights of guidance by maximum likelihood. The problem is convex, and needs no search."""

import numpy as np
import torch

from dragoman.core.kernels import Array
from dragoman.search.guidance import ForcedChoices

_MAX_ITERATIONS = 60


def maximize_likelihood(forced: ForcedChoices, prior: Array, precision: float, is_tunable: Array) -> Array:
    """Return the weights that are likeliest given the labels and a Gaussian around `prior`, by L-BFGS."""
    features = forced.choices.features
    label_features = features[forced.is_label].sum(axis=0, dtype=np.float64)
    weights = torch.tensor(prior, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=_MAX_ITERATIONS, line_search_fn="strong_wolfe")

    def evaluate() -> float:
        current = weights.detach().numpy()
        bonuses, log_sums = forced.choices.rescore(current)
        probabilities = np.exp(forced.choices.log_probabilities + bonuses - log_sums[:, None])
        expected_features = probabilities.reshape(-1) @ features.reshape(-1, len(prior))
        shift = current - prior
        gradient = (expected_features - label_features + precision * shift) * is_tunable
        weights.grad = torch.from_numpy(gradient / len(features))
        loss = log_sums.sum(dtype=np.float64) - label_features @ current + precision / 2 * shift @ shift
        return float(loss) / len(features)

    optimizer.step(evaluate)
    return weights.detach().numpy()
