"""Minimum error rate training, MERT (Och 2003): translate, merge the n-best lists, find their best weights, repeat."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from dragoman.core.budget import UNLIMITED, Budget
from dragoman.core.kernels import Array
from dragoman.core.settings import SettingsGroup
from dragoman.core.threads import parallel_map
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu
from dragoman.tuning.line_search import LineSearch

MIN_TUNING_PAIRS = 50
"""The fewest pairs to tune on. With fewer, tuning would fit the pairs and not the language."""
_MIN_PASS_GAIN = 0.01  # in BLEU, for another pass over the directions
_MIN_ROUND_GAIN = 0.02  # in BLEU, for another round of translating
_MIN_NEW_SHARE = 0.03  # of a round's candidates must be new, for another round to be worth its time


class TuningSettings(SettingsGroup):
    """These settings control minimum error rate training."""

    tuning_rounds: int = Field(default=15, ge=0)
    """The most times that the development set is translated for tuning, unless `--steps` says. 0 is no tuning."""
    tuning_nbest: int = Field(default=100, ge=2, le=1000)
    """Different translations of each sentence that a round adds."""
    restarts: int = Field(default=7, ge=0, le=1000)
    """Random points that each round climbs from, besides the latest weights."""
    random_directions: int = Field(default=10, ge=0, le=1000)
    """Directions that are searched in each pass, besides one for each weight."""
    caution: float = Field(default=1.0, ge=0)
    """The BLEU that a round must gain to turn the weights by a right angle. Far from them, its lists mislead."""


@dataclass(frozen=True)
class TuningRound:
    """A round of MERT translates the development set with one set of weights."""

    weights: Array
    bleu: float
    """The BLEU of the translations that those weights gave."""
    candidates: int
    """The number of candidates in the merged n-best lists."""


def run_mert(
    translate: Callable[[Array], NBest],
    history: Sequence[Array],
    free: Array,
    settings: TuningSettings,
    *,
    rounds: int,
    seed: int,
    threads: int,
    budget: Budget = UNLIMITED,
    positive: bool = False,
) -> Iterator[TuningRound]:
    """Run up to `rounds` of minimum error rate training (Och 2003), until convergence or the end of the `budget`.

    Only the `free` weights change, and they stay `positive` if that is asked for.
    `translate` lists the best candidate first.
    `history` has the weights to begin with, and any that an earlier call went on to. Those are translated again,
    which brings back its lists, so that the later rounds are what they would have been.
    """
    weights_by_round = list(history)
    merged = None
    for number, weights in enumerate(weights_by_round):
        stopwatch = Budget()
        lists = translate(weights)
        round_bleu = float(bleu(lists.counts[lists.offsets[:-1]].sum(0)))
        previous_size = len(merged or ())
        merged = NBest.merge([merged, lists] if merged else [lists])
        search_budget = budget.less(stopwatch.elapsed())  # which leaves time for one more translation
        yield TuningRound(weights, round_bleu, len(merged))
        needs_new_weights = number + 1 == len(weights_by_round) < rounds
        has_new_candidates = len(merged) - previous_size > _MIN_NEW_SHARE * len(lists)
        if needs_new_weights and has_new_candidates and not search_budget.is_spent():
            rng = np.random.default_rng([seed, number])
            new_weights, objective = optimize(
                merged, weights, free, settings, rng, threads, search_budget, positive=positive
            )
            if objective > round_bleu + _MIN_ROUND_GAIN:
                weights_by_round.append(new_weights)


def optimize(
    lists: NBest,
    weights: Array,
    free: Array,
    settings: TuningSettings,
    rng: np.random.Generator,
    threads: int,
    budget: Budget = UNLIMITED,
    *,
    positive: bool = False,
) -> tuple[Array, float]:
    """Search for the best weights for `lists` by line searches, from `weights` and from random restarts.

    Return them with their objective, which is their BLEU less a penalty for their angle to `weights`.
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
        search = LineSearch(lists, _l1_normalize(start, free))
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
