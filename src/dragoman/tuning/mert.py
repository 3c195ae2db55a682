"""The optimiser of minimum error rate training, MERT (Och 2003), which finds the best weights for n-best lists."""

import math

import numpy as np

from dragoman.core.budget import UNLIMITED, Budget
from dragoman.core.kernels import Array
from dragoman.core.threads import parallel_map
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu
from dragoman.tuning.line_search import LineSearch
from dragoman.tuning.metric import Score
from dragoman.tuning.settings import TuningSettings

_MIN_PASS_GAIN = 0.01  # in points of the metric, for another pass over the directions


def optimize(
    lists: NBest,
    weights: Array,
    free: Array,
    settings: TuningSettings,
    rng: np.random.Generator,
    threads: int,
    budget: Budget = UNLIMITED,
    *,
    metric: Score = bleu,
    positive: bool = False,
) -> tuple[Array, float]:
    """Search for the best weights for `lists` by line searches, from `weights` and from random restarts.

    Return them with their objective, which is their score less a penalty for their angle to `weights`.
    """
    movable = np.flatnonzero(free & (lists.values.min(1) < lists.values.max(1)))
    anchor = weights[free] / (np.linalg.norm(weights[free]) or 1)

    def climb(job: tuple[int, np.random.Generator]) -> tuple[Array, float]:
        restart, rng = job
        start = weights.copy()
        if restart:
            start[movable] += (abs(weights[free]).mean() or 1) * rng.normal(size=len(movable))
        if positive:
            start = abs(start)
        search = LineSearch(lists, _l1_normalize(start, free), metric)
        objective = -math.inf
        previous_objective = -math.inf
        while objective >= previous_objective + _MIN_PASS_GAIN and not budget.is_spent():
            previous_objective = objective
            for direction in _search_directions(len(weights), movable, settings.random_directions, rng):
                steps, objectives = search.error_surface(direction)
                objectives -= settings.caution * (1 - _cosines(anchor, search.weights[free], direction[free], steps))
                if positive:
                    objectives[(search.weights + steps[:, None] * direction <= 0).any(axis=1)] = -math.inf
                if objectives.max() > objective:
                    search.move(direction, steps[objectives.argmax()])
                    objective = float(objectives.max())
                if budget.is_spent():
                    break
        return _l1_normalize(search.weights, free), objective

    if not len(movable):
        return weights, -math.inf
    local_optima = parallel_map(climb, enumerate(rng.spawn(1 + settings.restarts)), threads)
    return max(local_optima, key=lambda optimum: optimum[1])


def _cosines(anchor: Array, point: Array, direction: Array, steps: Array) -> Array:
    """Return the cosine between the unit vector `anchor` and `point + step * direction`, for each of `steps`."""
    squared_norms = point @ point + steps * (2 * point @ direction + steps * (direction @ direction))
    return (point @ anchor + steps * (direction @ anchor)) / np.sqrt(np.maximum(squared_norms, 1e-18))


def _search_directions(size: int, movable: Array, num_random: int, rng: np.random.Generator) -> Array:
    """Return the axis of each `movable` weight and some random directions (Cer et al. 2008), shuffled."""
    random_directions = rng.normal(size=(num_random, len(movable))) / size**0.5
    directions = np.zeros((len(movable) + num_random, size))
    directions[:, movable] = np.vstack([np.eye(len(movable)), random_directions])
    return rng.permutation(directions)


def _l1_normalize(weights: Array, free: Array) -> Array:
    """Scale the `free` weights to an L1 norm of one. That changes no ranking, but for how much the fixed ones count."""
    return np.where(free, weights / (abs(weights[free]).sum() or 1), weights)
