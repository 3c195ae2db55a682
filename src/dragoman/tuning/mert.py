"""Minimum error rate training (Och 2003): translate, merge the n-best lists, find their best weights, repeat."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from dragoman.core.budget import UNLIMITED, Budget
from dragoman.core.kernels import Array
from dragoman.core.settings import SettingsGroup
from dragoman.core.threads import in_parallel
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu
from dragoman.tuning.line_search import LineSearch

FEWEST_PAIRS = 50
"""With fewer, tuning would fit the pairs and not the language."""
_LEAST_STEP_GAIN, _LEAST_ROUND_GAIN = 0.01, 0.02  # BLEU
_LEAST_NEWS = 0.03  # the share of a round's candidates that must be new for another round to be worth its time


class TuningSettings(SettingsGroup):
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
class Round:
    weights: Array
    bleu: float
    """Of the translations that those weights gave."""
    candidates: int
    """In the merged lists."""


def tune(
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
) -> Iterator[Round]:
    """Run up to `rounds` of minimum error rate training (Och 2003), until convergence or the end of the `budget`.

    Only the `free` weights change, and they stay `positive` if that is asked for.
    `translate` lists the best candidate first.
    `history` has the weights to begin with, and any that an earlier call went on to. Those are translated again,
    which brings back its lists, so that the later rounds are what they would have been.
    """
    tried, lists = list(history), None
    for number, weights in enumerate(tried):
        stopwatch = Budget()
        fresh = translate(weights)
        quality = float(bleu(fresh.counts[fresh.offsets[:-1]].sum(0)))
        known, lists = len(lists or ()), NBest.merge([lists, fresh] if lists else [fresh])
        optimizing = budget.less(stopwatch.elapsed())  # which leaves time for one more translation
        yield Round(weights, quality, len(lists))
        is_news = len(lists) - known > _LEAST_NEWS * len(fresh)
        if number + 1 == len(tried) < rounds and is_news and not optimizing.is_spent():
            rng = np.random.default_rng([seed, number])
            better, promised = optimize(lists, weights, free, settings, rng, threads, optimizing, positive=positive)
            if promised > quality + _LEAST_ROUND_GAIN:
                tried.append(better)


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
    """The best weights for `lists` that could be found, and their BLEU less the cost of straying from `weights`."""
    movable = np.flatnonzero(free & (lists.values.min(1) < lists.values.max(1)))
    anchor = weights[free] / (np.linalg.norm(weights[free]) or 1)

    def climb(job: tuple[int, np.random.Generator]) -> tuple[Array, float]:
        restart, rng = job
        start = weights.copy()
        if restart:
            start[movable] += (abs(weights[free]).mean() or 1) * rng.normal(size=len(movable))
        start = abs(start) if positive else start
        search, merit, earlier = LineSearch(lists, _normalized(start, free)), -math.inf, -math.inf
        while merit >= earlier + _LEAST_STEP_GAIN and not budget.is_spent():
            earlier = merit
            for direction in _directions(len(weights), movable, settings.random_directions, rng):
                steps, merits = search.survey(direction)
                merits -= settings.caution * (1 - _cosines(anchor, search.weights[free], direction[free], steps))
                if positive:
                    merits[(search.weights + steps[:, None] * direction <= 0).any(axis=1)] = -math.inf
                if merits.max() > merit:
                    search.move(direction, steps[merits.argmax()])
                    merit = float(merits.max())
                if budget.is_spent():
                    break
        return _normalized(search.weights, free), merit

    climbs = enumerate(rng.spawn(1 + settings.restarts) if len(movable) else [])
    return max(in_parallel(climb, climbs, threads), key=lambda summit: summit[1], default=(weights, -math.inf))


def _cosines(anchor: Array, point: Array, direction: Array, steps: Array) -> Array:
    """Of the angle between the unit vector `anchor` and each point that `steps` lead to."""
    squares = point @ point + steps * (2 * point @ direction + steps * (direction @ direction))
    return (point @ anchor + steps * (direction @ anchor)) / np.sqrt(np.maximum(squares, 1e-18))


def _directions(size: int, movable: Array, random: int, rng: np.random.Generator) -> Array:
    directions = np.zeros((len(movable) + random, size))
    directions[:, movable] = np.vstack([np.eye(len(movable)), rng.normal(size=(random, len(movable))) / size**0.5])
    return rng.permutation(directions)


def _normalized(weights: Array, free: Array) -> Array:
    """Scaling changes no ranking, but for how much the fixed weights count."""
    return np.where(free, weights / (abs(weights[free]).sum() or 1), weights)
