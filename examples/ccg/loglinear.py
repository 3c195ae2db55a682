"""A log-linear model over forests, trained by conditional likelihood or by softmax-margin (Gimpel and Smith 2010)."""

import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from forest import Forest

from dragoman.core.arrays import load_arrays, save_arrays
from dragoman.core.kernels import Array, kernel
from dragoman.core.ragged import Ragged

FEATURE_COUNT = 2**22
"""Features are hashed to so many weights."""


def hash_features(names: Iterable[str]) -> list[int]:
    """Return the index of each feature's weight."""
    return [zlib.crc32(name.encode()) % FEATURE_COUNT for name in names]


def score_edges(features: Ragged, weights: Array) -> Array:
    """Return for each row of `features` the sum of their weights."""
    scores = np.zeros(len(features))
    _sum_weights(features.values, features.offsets, weights, scores)
    return scores


def save_weights(path: Path, weights: Array) -> None:
    """Store the weights that are not zero."""
    indices = np.flatnonzero(weights)
    save_arrays(path, {"indices": indices, "values": weights[indices]})


def load_weights(path: Path) -> Array:
    """Read what `save_weights` wrote."""
    stored = load_arrays(path)
    return np.bincount(stored["indices"], stored["values"], FEATURE_COUNT)


class Example(NamedTuple):
    """A forest to learn from. Each other field has a value or a row for each of its edges."""

    forest: Forest
    features: Ragged
    priors: Array
    """The part of an edge's score that is not learnt."""
    penalties: Array
    """What is added to leave only the correct derivations. Those may be many, and which is right stays hidden."""
    costs: Array
    """An edge's share of the loss of a derivation. With all at zero, softmax-margin is likelihood."""

    @classmethod
    def concatenate(cls, examples: Sequence["Example"]) -> Self:
        """Return several examples as one."""
        forests, features, *scores = zip(*examples, strict=True)
        return cls(Forest.concatenate(forests), Ragged.concatenate(features), *map(np.concatenate, scores))

    def loss(self, weights: Array) -> tuple[float, Array]:
        """Return the loss and its gradient: log Σ exp(score + cost) less, over the correct, log Σ exp(score)."""
        scores = self.priors + score_edges(self.features, weights)
        log_totals, expected = self.forest.inside_outside(scores + self.costs)
        log_correct, observed = self.forest.inside_outside(scores + self.penalties)
        gradient = np.zeros(len(weights))
        _add_counts(self.features.values, self.features.offsets, expected - observed, gradient)
        return float((log_totals - log_correct).sum()), gradient


def fit_weights(examples: Sequence[Example], variance: float, iterations: int) -> Array:
    """Return the weights that minimise the loss under a Gaussian prior of this `variance`, by L-BFGS."""
    joined = Example.concatenate(examples)
    is_used = np.bincount(joined.features.values, minlength=FEATURE_COUNT) > 0
    places = np.cumsum(is_used, dtype=np.int32) - 1
    joined = joined._replace(features=Ragged(places[joined.features.values], joined.features.offsets))
    used = torch.zeros(int(is_used.sum()), dtype=torch.float64)

    def objective() -> float:
        loss, gradient = joined.loss(used.numpy())
        used.grad = torch.from_numpy(gradient) + used / variance
        return loss + float(used @ used) / (2 * variance)

    torch.optim.LBFGS([used], max_iter=iterations, history_size=8, line_search_fn="strong_wolfe").step(objective)
    weights = np.zeros(FEATURE_COUNT)
    weights[is_used] = used.numpy()
    return weights


@kernel
def _sum_weights(features: Array, offsets: Array, weights: Array, scores: Array) -> None:
    for edge in range(len(scores)):
        for feature in features[offsets[edge] : offsets[edge + 1]]:
            scores[edge] += weights[feature]


@kernel
def _add_counts(features: Array, offsets: Array, counts: Array, totals: Array) -> None:
    for edge in range(len(counts)):
        for feature in features[offsets[edge] : offsets[edge + 1]]:
            totals[feature] += counts[edge]
