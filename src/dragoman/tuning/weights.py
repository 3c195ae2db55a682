"""The weights of a log-linear model, by the names of its features and as one vector."""

from itertools import islice

import numpy as np
from pydantic import FiniteFloat

from dragoman.core.kernels import Array

NamedWeights = dict[str, list[FiniteFloat]]
"""The weights of each feature, in the order in which the model has the features' values."""


def flatten(weights: NamedWeights) -> Array:
    """Return all the weights as one vector."""
    return np.concatenate(list(weights.values()))


def unflatten(like: NamedWeights, vector: Array) -> NamedWeights:
    """Split a vector of weights among the features of `like`."""
    return {name: list(values) for name, values in name_values(like, vector).items()}


def name_values(like: NamedWeights, vector: Array) -> dict[str, tuple[float, ...]]:
    """Split a vector of a translation's values among the features of `like`."""
    remaining = iter(vector.tolist())
    return {name: tuple(islice(remaining, len(weights))) for name, weights in like.items()}


def feature_names(weights: NamedWeights) -> list[str]:
    """Return the name of the feature at each position of the vector."""
    return [name for name, values in weights.items() for _ in values]


def feature_widths(weights: NamedWeights) -> list[tuple[str, int]]:
    """Return each feature's name and number of weights, which two models must share to share weights."""
    return [(name, len(values)) for name, values in weights.items()]


def weigh(values: Array, weights: NamedWeights) -> Array:
    """Return the total of each row of `values`. A matmul would round it differently from batch to batch."""
    return (values * flatten(weights)).sum(axis=1)
